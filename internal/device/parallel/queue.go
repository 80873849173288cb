package parallel

import (
	"cmp"
	"errors"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/sampler"
)

// A queue gives each operation to every rank, with the copies between ranks that it needs.
type queue struct {
	// StepStatus leaves out the errors that a rank's queue has.
	device.StepStatus
	group   device.GroupQueue
	ranks   []device.Queue
	devices []device.Device

	layout   *device.KVLayout // of the step's cache
	barriers int64
}

func (p *parallel) NewQueue() (device.Queue, error) {
	group, err := p.group.NewQueue()
	if err != nil {
		return nil, err
	}
	q := &queue{group: group, ranks: group.Ranks(), devices: p.ranks, StepStatus: device.StepStatus{Err: device.ErrNoStep}}
	if _, runsAhead := q.ranks[0].(device.AsyncQueue); runsAhead {
		return asyncQueue{q}, nil
	}
	return q, nil
}

func (q *queue) Begin(kv device.KVCache, sequences []device.Sequence) {
	q.Err = nil
	cache, ok := kv.(*kvCache)
	if !q.Require(ok && len(cache.ranks) == len(q.ranks), "not a KV cache of this device") {
		return
	}
	q.layout = cache.Layout()
	for rank, own := range q.ranks {
		own.Begin(cache.ranks[rank], sequences)
	}
}

// activeRanks returns the ranks' queues, or none if the step has failed.
func (q *queue) activeRanks() []device.Queue {
	if q.Err != nil {
		return nil
	}
	return q.ranks
}

func (q *queue) barrier() {
	q.group.Barrier()
	q.barriers++
}

func (q *queue) KeepLogitRows(buffers ...device.Buffer) {
	forms := make([][]device.Buffer, len(buffers))
	for i, b := range buffers {
		forms[i] = q.inPlace(q.buffer(b))
	}
	for rank, own := range q.activeRanks() {
		kept := make([]device.Buffer, len(forms))
		for i, form := range forms {
			kept[i] = form[rank]
		}
		own.KeepLogitRows(kept...)
	}
}

func (q *queue) Notify(done func()) {
	if q.Err == nil {
		q.barrier()
		q.ranks[0].Notify(done)
	}
}

func (q *queue) Sample(logits device.Buffer, draws []sampler.Input) (device.Pending, error) {
	before := q.barriers
	whole := q.whole(q.buffer(logits), reads)
	if q.Err != nil {
		return nil, q.Sync()
	}
	if q.barriers == before {
		q.barrier()
	}
	return q.ranks[0].Sample(whole[0], draws)
}

func (q *queue) Write(out device.Buffer, src []float32) {
	whole := q.activations(q.buffer(out), writes)
	for rank, own := range q.activeRanks() {
		own.Write(whole[rank], src)
	}
}

func (q *queue) Read(dst []float32, x device.Buffer) error {
	whole := q.whole(q.buffer(x), reads)
	if err := q.Sync(); err != nil {
		return err
	}
	return q.ranks[0].Read(dst, whole[0])
}

func (q *queue) Sync() error {
	q.barrier()
	return cmp.Or(q.Err, q.ranks[0].Sync())
}

func (q *queue) Close() error {
	q.Err = errors.New("the queue is closed")
	return q.group.Close()
}

// asyncQueue is the queue of ranks that run ahead.
type asyncQueue struct{ *queue }

func (q asyncQueue) Carry(rows []int) {
	for _, own := range q.activeRanks() {
		own.(device.AsyncQueue).Carry(rows)
	}
}

func (q asyncQueue) Reserve(w device.Workload) error {
	defer func(err error) { q.Err = err }(q.Err)
	q.Err = nil
	shares := make([]device.Workload, len(q.ranks))
	for rank := range shares {
		shares[rank] = device.Workload{Rows: w.Rows, LogitRows: w.LogitRows, Length: w.Length, Heads: w.Heads / len(shares), KV: w.KV, Recurrent: w.Recurrent}
		shares[rank].KV.Rank, shares[rank].KV.Ranks = rank, len(shares)
	}
	for _, weights := range w.Weights {
		for rank, shard := range q.matrix(weights).ranks {
			shares[rank].Weights = append(shares[rank].Weights, shard)
		}
	}
	for _, layer := range w.Experts {
		for rank, shard := range q.expertShards(layer) {
			shares[rank].Experts = append(shares[rank].Experts, shard)
		}
	}
	for rank, own := range q.activeRanks() {
		if err := own.(device.AsyncQueue).Reserve(shares[rank]); err != nil {
			return err
		}
	}
	return q.Err
}
