package cuda

import (
	"cmp"
	"errors"

	"github.com/baton-serving/baton/internal/nvidia/driver"
)

// A lane is a way between host and device: a pinned buffer, and as much device
// memory for a kernel to rearrange.
type lane struct {
	stream *driver.Stream
	done   *driver.Event
	host   pinned
	device scratch
}

// lanes lets several goroutines copy at once. They share one stream, since the
// hardware has few queues and the bus is one anyway.
type lanes struct {
	bytes int // of each
	idle  chan *lane
	owned closers
}

func (g *gpu) newLanes(count, bytes int, priority driver.Priority) (*lanes, error) {
	stream, err := g.context.NewStream(priority)
	if err != nil {
		return nil, err
	}
	all := &lanes{bytes: bytes, idle: make(chan *lane, count), owned: closers{stream}}
	for range count {
		l := &lane{stream: stream}
		if l.done, err = g.context.NewEvent(); err == nil {
			all.owned.add(l.done, &l.host, &l.device)
			err = cmp.Or(l.host.fit(g, bytes), l.device.fit(g, bytes))
		}
		if err != nil {
			return nil, errors.Join(err, all.Close())
		}
		all.idle <- l
	}
	return all, nil
}

// use lends a lane to queue, and waits for the work that it queues.
func (all *lanes) use(queue func(*lane) error) error {
	l := <-all.idle
	defer func() { all.idle <- l }()
	return cmp.Or(queue(l), l.finish())
}

// upload copies data to the device.
func (all *lanes) upload(to address, data []byte) error {
	return all.inPieces(len(data), func(l *lane, start, end int) error {
		return l.send(to+address(start), data[start:end])
	})
}

// download fills data from the device.
func (all *lanes) download(data []byte, from address) error {
	return all.inPieces(len(data), func(l *lane, start, end int) error {
		return l.receive(data[start:end], from+address(start))
	})
}

// inPieces calls use for each piece of size bytes that a lane can hold.
func (all *lanes) inPieces(size int, queue func(l *lane, start, end int) error) error {
	for start := 0; start < size; start += all.bytes {
		if err := all.use(func(l *lane) error { return queue(l, start, min(start+all.bytes, size)) }); err != nil {
			return err
		}
	}
	return nil
}

func (all *lanes) Close() error { return all.owned.Close() }

// send queues a copy of the parts, end to end. The pinned buffer must be idle.
func (l *lane) send(to address, parts ...[]byte) error {
	size := 0
	for _, part := range parts {
		size += copy(l.host.bytes[size:], part)
	}
	return l.stream.CopyToDevice(driver.Pointer(to), l.host.bytes[:size])
}

// receive fills data from the device, after the work queued so far.
func (l *lane) receive(data []byte, from address) error {
	landing := l.host.bytes[:len(data)]
	if err := cmp.Or(l.stream.CopyToHost(landing, driver.Pointer(from)), l.finish()); err != nil {
		return err
	}
	copy(data, landing)
	return nil
}

func (l *lane) finish() error {
	if err := l.stream.Record(l.done); err != nil {
		return err
	}
	return await(l.done)
}
