package cuda

import (
	"cmp"
	"errors"

	"github.com/baton-serving/baton/internal/nvidia/driver"
)

// A stagingBuffer carries copies between host and device: pinned memory, and as much device
// memory for a kernel to rearrange.
type stagingBuffer struct {
	stream *driver.Stream
	done   *driver.Event
	host   pinned
	device scratch
}

// A stagingPool lets several goroutines copy at once. They share one stream, since the
// hardware has few queues and the bus is one anyway.
type stagingPool struct {
	bytes int // of each
	idle  chan *stagingBuffer
	owned closers
}

func (g *gpu) newStagingPool(count, bytes int, priority driver.Priority) (*stagingPool, error) {
	stream, err := g.context.NewStream(priority)
	if err != nil {
		return nil, err
	}
	pool := &stagingPool{bytes: bytes, idle: make(chan *stagingBuffer, count), owned: closers{stream}}
	for range count {
		b := &stagingBuffer{stream: stream}
		if b.done, err = g.context.NewEvent(); err == nil {
			pool.owned.add(b.done, &b.host, &b.device)
			err = b.fit(g, bytes)
		}
		if err != nil {
			return nil, errors.Join(err, pool.Close())
		}
		pool.idle <- b
	}
	return pool, nil
}

// use lends a staging buffer to queue, and waits for the work that it queues.
func (pool *stagingPool) use(queue func(*stagingBuffer) error) error {
	b := <-pool.idle
	defer func() { pool.idle <- b }()
	defer copies.begin()()
	return cmp.Or(queue(b), b.finish())
}

// upload copies data to the device.
func (pool *stagingPool) upload(to address, data []byte) error {
	return pool.inPieces(len(data), func(b *stagingBuffer, start, end int) error {
		return b.send(to+address(start), data[start:end])
	})
}

// download fills data from the device.
func (pool *stagingPool) download(data []byte, from address) error {
	return pool.inPieces(len(data), func(b *stagingBuffer, start, end int) error {
		return b.receive(data[start:end], from+address(start))
	})
}

// inPieces calls use for each piece of size bytes that a staging buffer can hold.
func (pool *stagingPool) inPieces(size int, queue func(b *stagingBuffer, start, end int) error) error {
	for start := 0; start < size; start += pool.bytes {
		if err := pool.use(func(b *stagingBuffer) error { return queue(b, start, min(start+pool.bytes, size)) }); err != nil {
			return err
		}
	}
	return nil
}

func (pool *stagingPool) Close() error { return pool.owned.Close() }

func (b *stagingBuffer) fit(g *gpu, size int) error {
	return cmp.Or(b.host.fit(g, size), b.device.fit(g, size))
}

// send queues a copy of the parts, end to end. The pinned buffer must be idle.
func (b *stagingBuffer) send(to address, parts ...[]byte) error {
	size := 0
	for _, part := range parts {
		size += copy(b.host.bytes[size:], part)
	}
	return b.flush(to, size)
}

// flush queues a copy of the pinned buffer's first size bytes.
func (b *stagingBuffer) flush(to address, size int) error {
	return b.stream.CopyToDevice(driver.Pointer(to), b.host.bytes[:size])
}

// fetch fills the pinned buffer's first size bytes from the device, after the work queued so far.
func (b *stagingBuffer) fetch(from address, size int) error {
	return cmp.Or(b.stream.CopyToHost(b.host.bytes[:size], driver.Pointer(from)), b.finish())
}

// receive is fetch into data.
func (b *stagingBuffer) receive(data []byte, from address) error {
	if err := b.fetch(from, len(data)); err != nil {
		return err
	}
	copy(data, b.host.bytes)
	return nil
}

func (b *stagingBuffer) finish() error {
	if err := b.stream.Record(b.done); err != nil {
		return err
	}
	return await(b.done)
}
