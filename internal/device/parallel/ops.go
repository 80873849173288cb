package parallel

import (
	"slices"

	"github.com/baton-serving/baton/internal/device"
)

// Products and attention are shared out. Norms and other cheap operations on whole rows
// are repeated on every rank, which costs less than to exchange their results.

func (q *queue) Embed(out device.Buffer, table device.Matrix) {
	m, o := q.matrix(table), q.activations(q.buffer(out), writes)
	if q.Require(m.shape.Split.Kind == device.ByOutputs, "an embedding table must be split by its rows") {
		q.group.Embed(o, m.ranks)
	}
}

func (q *queue) AddPositions(x device.Buffer, table device.Matrix, offset int) {
	m, o := q.matrix(table), q.activations(q.buffer(x), reads|writes)
	q.Require(m.shape.Split.Kind == device.Replicated, "a table of positions must be replicated")
	for rank, own := range q.activeRanks() {
		own.AddPositions(o[rank], m.ranks[rank], offset)
	}
}

func (q *queue) Scale(x device.Buffer, factor float32) {
	o := q.inPlace(q.buffer(x))
	for rank, own := range q.activeRanks() {
		own.Scale(o[rank], factor)
	}
}

// Gate leaves x split if it is.
func (q *queue) Gate(x, gates device.Buffer) {
	o, by := q.buffer(x), q.buffer(gates)
	if !q.Require(o != by && (by.width == o.width || by.width == 1), "gates must be another buffer, as wide as their rows or of width 1") {
		return
	}
	gated, split := q.inPlace(o), device.Split{Kind: device.Replicated}
	if o.current != nil && by.width > 1 {
		split = o.current.split
	}
	in := q.split(by, split, reads)
	for rank, own := range q.activeRanks() {
		own.Gate(gated[rank], in[rank])
	}
}

func (q *queue) Norm(out, x device.Buffer, norm device.Norm) { q.norm(out, x, norm, false) }

func (q *queue) AddNorm(out, x device.Buffer, norm device.Norm) { q.norm(out, x, norm, true) }

func (q *queue) norm(out, x device.Buffer, norm device.Norm, add bool) {
	in := q.activations(q.buffer(x), reads)
	o, weights, biases := q.activations(q.buffer(out), writesOrAdds(add)), q.replicas(norm.Weight), q.replicas(norm.Bias)
	for rank, own := range q.activeRanks() {
		norm.Weight, norm.Bias = weights[rank], biases[rank]
		if add {
			own.AddNorm(o[rank], in[rank], norm)
		} else {
			own.Norm(o[rank], in[rank], norm)
		}
	}
}

// headNormUse decides which of a head norm's weights each rank needs.
type headNormUse struct {
	split device.Split
	width int
}

func (q *queue) NormHeads(x device.Buffer, norm device.HeadNorm) {
	b := q.buffer(x)
	if !q.Require(norm.Heads(b.width) > 0, "a norm of heads needs weights for whole heads of its buffer") {
		return
	}
	// A norm of single heads that starts with all the queries needs no exchange. One across heads needs whole rows.
	if s := b.current; s != nil && s.split.Kind == device.ByHeads && s.split.HeadSize == norm.HeadSize && norm.First == 0 &&
		norm.Weight.Len() >= b.width-2*s.split.KVHeads*norm.HeadSize {
		covered := device.Run{Count: norm.Weight.Len()}
		weights := q.vectors(norm.Weight, headNormUse{s.split, b.width}, func(rank int) []device.Run {
			runs := s.split.Outputs(b.width, rank, len(q.ranks))
			for i, run := range runs {
				runs[i] = run.Overlap(covered)
			}
			return slices.DeleteFunc(runs, func(run device.Run) bool { return run.Count == 0 })
		})
		q.normHeads(q.split(b, s.split, reads|writes), norm, weights)
		return
	}
	q.normHeads(q.activations(b, reads|writes), norm, q.replicas(norm.Weight))
}

func (q *queue) normHeads(x []device.Buffer, norm device.HeadNorm, weights []device.Vector) {
	for rank, own := range q.activeRanks() {
		norm.Weight = weights[rank]
		own.NormHeads(x[rank], norm)
	}
}

func (q *queue) Linear(out, x device.Buffer, layer device.Linear) { q.linear(out, x, layer, false) }

func (q *queue) AddLinear(out, x device.Buffer, layer device.Linear) { q.linear(out, x, layer, true) }

func (q *queue) linear(out, x device.Buffer, layer device.Linear, add bool) {
	o, in := q.buffer(out), q.buffer(x)
	if !q.Require(o != in, "a linear layer cannot work in place") || !q.Check(layer.Check(in.width, o.width, 0)) {
		return
	}
	shards, inputs := q.linearShards(layer), q.activations(in, reads)
	outputs := q.split(o, layer.Weight.Shape().Split, writesOrAdds(add))
	for rank, own := range q.activeRanks() {
		if add {
			own.AddLinear(outputs[rank], inputs[rank], shards[rank])
		} else {
			own.Linear(outputs[rank], inputs[rank], shards[rank])
		}
	}
}

func (q *queue) Experts(out, x, routed device.Buffer, layer device.Experts) {
	q.experts(out, x, routed, layer, false)
}

func (q *queue) AddExperts(out, x, routed device.Buffer, layer device.Experts) {
	q.experts(out, x, routed, layer, true)
}

func (q *queue) experts(out, x, routed device.Buffer, layer device.Experts, add bool) {
	o, in, by := q.buffer(out), q.buffer(x), q.buffer(routed)
	if !q.Require(o != in && o != by, "experts cannot work in place") || !q.Check(layer.Check(o.width, in.width, by.width)) {
		return
	}
	shards, inputs, routedInputs := q.expertShards(layer), q.activations(in, reads), q.activations(by, reads)
	if outputs := q.split(o, device.Split{}, writesOrAdds(add)); q.Err == nil {
		q.group.Experts(outputs, inputs, routedInputs, shards, add)
	}
}

func (q *queue) StoreKV(qkv device.Buffer, attention device.Attention) {
	b := q.buffer(qkv)
	split, shards := q.attentionShards(attention, b.width)
	heads := q.split(b, split, reads|writes)
	for rank, own := range q.activeRanks() {
		own.StoreKV(heads[rank], shards[rank])
	}
}

func (q *queue) Attend(out, qkv device.Buffer, attention device.Attention) {
	b := q.buffer(qkv)
	split, shards := q.attentionShards(attention, b.width)
	heads := q.split(b, split, reads)
	if q.Err != nil {
		return
	}
	attended := q.split(q.buffer(out), device.Split{Kind: device.ByHeads, HeadSize: q.layout.Layers[attention.Layer].ValueSize()}, writes)
	for rank, own := range q.activeRanks() {
		own.Attend(attended[rank], heads[rank], shards[rank])
	}
}
