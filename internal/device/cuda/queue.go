package cuda

// #include "arguments.h"
import "C"

import (
	"cmp"
	"fmt"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/nvidia/driver"
)

// A queue notes one rank's work in a step, for the submitter that it shares with the other ranks.
type queue struct {
	*submitter
	rank   int
	gpu    *gpu
	stream *driver.Stream

	step    step
	kernels *typedKernels // for the format of the step's cache
	// noted is the work that the submitter has not collected yet.
	noted []work

	// queryHeads is the number that attention is planned for. With any other it is still right, and may be slower.
	queryHeads int

	// A step's rows are described twice, before and after KeepLogitRows.
	allRows, keptRows table
	// sums holds what one kernel leaves for the next: splits, partial attention and the vectors of a recurrent layer.
	sums    scratch
	experts expertMemory

	library libraryProducts
}

func (g *gpu) NewQueue() (device.Queue, error) {
	s, err := newSubmitter([]*gpu{g})
	if err != nil {
		return nil, err
	}
	return s.ranks[0], nil
}

// addRank makes the next rank's queue, which is closed with the submitter.
func (s *submitter) addRank(g *gpu) error {
	stream, err := g.context.NewStream(driver.NormalPriority)
	if err != nil {
		return err
	}
	q := &queue{submitter: s, rank: len(s.ranks), gpu: g, stream: stream, experts: expertMemory{inner: map[int]*scratch{}}}
	s.ranks = append(s.ranks, q)
	s.owned.add(stream, &q.allRows, &q.keptRows, &q.sums, &q.experts, &q.library)
	return cmp.Or(q.allRows.open(g), q.keptRows.open(g))
}

func (q *queue) Reserve(w device.Workload) error {
	q.submit()
	g := q.gpu
	var weights []*matrix
	for _, handle := range w.Weights {
		m, ok := handle.(*matrix)
		if !ok || !m.openOn(g) {
			return errNotAMatrix
		}
		weights = append(weights, m)
	}
	sumBytes, tableBytes, err := q.reserveCache(w)
	if err != nil {
		return err
	}
	for _, m := range weights {
		sumBytes = max(sumBytes, g.maxSumBytes(m, w.Rows))
	}
	for _, layer := range w.Experts {
		routerBytes, err := q.reserveExperts(layer, w.Rows)
		if err != nil {
			return err
		}
		sumBytes = max(sumBytes, routerBytes)
	}
	if err := cmp.Or(
		q.sums.fit(g, sumBytes), q.allRows.fit(g, tableBytes), q.keptRows.fit(g, tableBytes), q.drawing.fit(q.ranks[0].gpu, w.LogitRows),
	); err != nil {
		return err
	}
	if g.library != nil {
		if err := q.prepareLibrary(weights, w.Rows); err != nil {
			q.library.plans = nil
			g.fallbacks.cuBLASLt.Add(1)
			g.Log.Warn("cuBLASLt failed its check; long prompts use Baton's own, slower, matrix kernel", "library", g.library.Path, "cause", err)
		}
	}
	return await(q.stream)
}

// reserveCache loads the kernels of the layers that use the cache, and returns the room that they need in q.sums and in a table.
func (q *queue) reserveCache(w device.Workload) (sumBytes, tableBytes int, err error) {
	// The smallest blocks make the longest tables.
	w.KV.Blocks, w.KV.BlockSize = 1, device.MinBlockSize
	layout, err := w.KV.Layout()
	if err != nil {
		return 0, 0, err
	}
	sumBytes, tableBytes, err = q.reserveAttention(w, layout)
	preparedBytes, stateBytes, recurrenceErr := q.reserveRecurrence(w, layout)
	return max(sumBytes, preparedBytes), tableBytes + stateBytes, cmp.Or(err, recurrenceErr)
}

func (q *queue) Begin(kv device.KVCache, sequences []device.Sequence) {
	if q.rank == 0 {
		q.submit()
		q.Err = nil
	}
	cache, ok := kv.(*kvCache)
	switch {
	case q.owned == nil:
		q.Err = errQueueClosed
	case !ok || !cache.openOn(q.gpu):
		q.Check(fmt.Errorf("%T is not an open KV cache of this device", kv))
	default:
		q.kernels = q.gpu.kernels.of[cache.layout.DType]
		q.Check(q.step.plan(cache, sequences))
		q.step.launchFor(!q.graphs.disabled && q.step.fitsGraph())
	}
}

// ready reports whether the step is sound and has rows, and sees that the device knows them.
func (q *queue) ready() bool {
	s := &q.step
	if q.Err != nil || len(s.rows) == 0 {
		return false
	}
	if !s.sent {
		to := &q.allRows
		if s.dropped {
			to = &q.keptRows
		}
		for i := range s.attention {
			q.gpu.planAttention(s, i, q.queryHeads)
		}
		s.planStates()
		s.sent = q.Check(to.send(q.gpu, q.stream, s.sections()...))
	}
	return s.sent
}

func (q *queue) note(w ...work) { q.noted = append(q.noted, w...) }

func (q *queue) Write(out device.Buffer, src []float32) {
	b, rows := q.buffer(out), len(q.step.rows)
	if q.Require(len(src) == rows*b.width, "Write needs one row of values for each row of the step") && q.Sync() == nil {
		q.Check(b.asMatrix(rows, q.step.kv.layout.DType).WriteRows(0, bytesOf(src), device.Float32))
	}
}

func (q *queue) Read(dst []float32, x device.Buffer) error {
	b := q.bufferOrLogits(x)
	q.Require(len(dst) == len(q.step.rows)*b.width, "Read needs room for exactly the rows of the step")
	if q.Sync() == nil {
		q.Check(b.read(dst, 0, q.step.kv.layout.DType))
	}
	return q.Err
}
