package cpu

// #include "ops.h"
import "C"

import (
	"errors"
	"fmt"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/host/hugepages"
	"github.com/baton-serving/baton/internal/sampler"
)

// A queue collects operations and runs them when their results are needed, so
// that a whole step usually takes two calls into C.
type queue struct {
	device.StepStatus
	all    *groupQueue
	device device.Device
	step   step
	ops    []C.struct_op

	scratch      region // an equal part for each thread
	scratchBytes int    // what the queued operations need of each part
	quantized    region // the inputs of the latest product with int8 or int4 weights
	partials     region // of the latest latent attention
	expertRoom   expertRoom

	samplers sampler.Pool
	everyRow []int // 0, 1, 2, ...
}

func (p *processor) NewQueue() (device.Queue, error) {
	if len(p.group.processors) > 1 {
		return nil, errors.New("a rank's queue comes from its group")
	}
	all, err := p.group.NewQueue()
	return all.Ranks()[0], err
}

func newQueue(all *groupQueue, rank device.Device) *queue {
	// Only one rank samples, and it may use the cores of all.
	samplers := make(sampler.Pool, all.group.threads*len(all.jobs))
	return &queue{all: all, device: rank, samplers: samplers, StepStatus: device.StepStatus{Err: device.ErrNoStep}}
}

func (q *queue) Begin(kv device.KVCache, sequences []device.Sequence) {
	q.flush()
	cache, ok := kv.(*kvCache)
	if !ok {
		q.Err = fmt.Errorf("%T is not a KV cache of this device", kv)
		return
	}
	q.Err = q.step.plan(cache, sequences)
}

// fit returns room, grown to at least size bytes unless the step fails.
func (q *queue) fit(room *region, size int) region {
	if size > len(room.data) {
		q.flush() // queued work still needs the old room
		if q.Check(room.growTo(size)) {
			hugepages.Advise(room.data)
		}
	}
	return *room
}

func (q *queue) KeepLogitRows(buffers ...device.Buffer) {
	q.flush()
	kept := make([]*buffer, len(buffers))
	for i, b := range buffers {
		kept[i] = q.buffer(b)
	}
	if q.Err != nil {
		return
	}
	q.step.keepLogitRows(func(to, from int) {
		for _, b := range kept {
			copy(b.row(to), b.row(from))
		}
	})
}

func (q *queue) Notify(done func()) {
	if q.Sync() == nil {
		done()
	}
}

func (q *queue) Write(out device.Buffer, src []float32) {
	q.flush()
	b := q.buffer(out)
	if q.Require(len(src) == len(q.step.rows)*b.width, "Write needs one row of values for each row of the step") {
		for i := range q.step.rows {
			copy(b.row(i), src[i*b.width:])
		}
	}
}

func (q *queue) Read(dst []float32, x device.Buffer) error {
	q.flush()
	b := q.buffer(x)
	if q.Require(len(dst) == len(q.step.rows)*b.width, "Read needs room for exactly the rows of the step") {
		for i := range q.step.rows {
			copy(dst[i*b.width:], b.row(i))
		}
	}
	return q.all.err()
}

func (q *queue) Sync() error {
	q.flush()
	return q.all.err()
}

func (q *queue) flush() { q.all.flush() }

func (q *queue) Close() error {
	q.ops, q.Err = nil, errors.New("the queue is closed")
	room := &q.expertRoom
	return errors.Join(q.scratch.Close(), q.quantized.Close(), q.partials.Close(), room.logits.Close(), room.routes.Close(), room.inner.Close(), room.wholeInner.Close(), room.results.Close())
}
