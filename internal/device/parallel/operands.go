package parallel

import "github.com/baton-serving/baton/internal/device"

// This file turns an operation's operands into each rank's. What it returns means
// nothing once the step has failed.

func (q *queue) buffer(handle device.Buffer) *buffer {
	b, ok := handle.(*buffer)
	if !q.Require(ok && !b.closed, "not an open buffer of this device") {
		return &buffer{}
	}
	return b
}

func (q *queue) matrix(handle device.Matrix) *matrix {
	m, ok := handle.(*matrix)
	if !q.Require(ok && !m.closed && len(m.ranks) == len(q.ranks), "not an open matrix of this device") {
		return &matrix{}
	}
	return m
}

var noVectors [device.MaxRanks]device.Vector

// vectors gives each rank some runs of a vector, or nil if that is nil. The runs depend on use alone.
func (q *queue) vectors(handle device.Vector, use any, runs func(rank int) []device.Run) []device.Vector {
	v, ok := handle.(*vector)
	if handle == nil || !q.Require(ok && !v.closed, "not an open vector of this device") {
		return noVectors[:]
	}
	if made := v.byUse[use]; made != nil {
		return made
	}
	made, err := hold(&v.holdings, len(q.ranks), func(rank int) (device.Vector, error) {
		return q.devices[rank].NewVector(device.Pick(v.values, runs(rank)))
	})
	if !q.Check(err) {
		return noVectors[:]
	}
	v.byUse[use] = made
	return made
}

func (q *queue) replicas(handle device.Vector) []device.Vector {
	return q.vectors(handle, nil, func(int) []device.Run { return []device.Run{{Count: handle.Len()}} })
}

// linearShards takes a layer that has been checked.
func (q *queue) linearShards(layer device.Linear) (shards [device.MaxRanks]device.Linear) {
	m := q.matrix(layer.Weight)
	biases := q.vectors(layer.Bias, m, m.heldRows)
	for rank, weight := range m.ranks {
		shards[rank] = layer
		shards[rank].Weight, shards[rank].Bias = weight, biases[rank]
	}
	return shards
}

func (q *queue) expertShards(layer device.Experts) device.ExpertShards {
	logits, up, down := q.linearShards(layer.Router.Logits), q.linearShards(layer.Up), q.linearShards(layer.Down)
	biases, factors := q.replicas(layer.Router.Bias), q.replicas(layer.Router.Factors)
	shards := make(device.ExpertShards, len(q.ranks))
	for rank := range shards {
		router := layer.Router
		router.Logits, router.Bias, router.Factors = logits[rank], biases[rank], factors[rank]
		shards[rank] = device.Experts{Router: router, Up: up[rank], Down: down[rank]}
	}
	return shards
}

// sinksUse is the use of a vector that has a value for each query head.
type sinksUse struct{}

// attentionShards also returns the split of the queries, keys and values.
func (q *queue) attentionShards(a device.Attention, qkvWidth int) (split device.Split, shards [device.MaxRanks]device.Attention) {
	if q.Err != nil {
		return split, shards
	}
	heads, err := a.QueryHeads(q.layout, qkvWidth)
	if !q.Check(err) {
		return split, shards
	}
	frequencies := q.replicas(a.Rotary.Frequencies)
	sinks := q.vectors(a.Sinks, sinksUse{}, func(rank int) []device.Run { return []device.Run{device.HeadsOf(heads, rank, len(q.ranks))} })
	for rank := range q.ranks {
		shards[rank] = a
		shards[rank].Rotary.Frequencies, shards[rank].Sinks = frequencies[rank], sinks[rank]
	}
	layer := q.layout.Layers[a.Layer]
	if layer.IsLatent() {
		return device.Split{Kind: device.ByHeads, HeadSize: layer.HeadSize}, shards
	}
	return device.Split{Kind: device.ByHeads, KVHeads: layer.Heads, HeadSize: layer.HeadSize}, shards
}
