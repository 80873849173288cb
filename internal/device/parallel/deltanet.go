package parallel

import "github.com/baton-serving/baton/internal/device"

// keyHeadsUse is the use of a vector that has as many values for each key head of a recurrent layer.
type keyHeadsUse struct{}

// Recur gives each rank a run of key heads, which need nothing of each other.
func (q *queue) Recur(out, projected, rates device.Buffer, layer device.DeltaNet) {
	o, in, r := q.buffer(out), q.buffer(projected), q.buffer(rates)
	if !q.Require(o != in && o != r, "a recurrent layer cannot work in place") {
		return
	}
	if _, err := layer.KeyHeads(q.layout, o.width, in.width, r.width); !q.Check(err) {
		return
	}
	byHeads := func(v device.Vector) []device.Vector {
		return q.vectors(v, keyHeadsUse{}, func(rank int) []device.Run { return []device.Run{device.HeadsOf(v.Len(), rank, len(q.ranks))} })
	}
	convolutions, decays, biases, norms := byHeads(layer.Convolution), byHeads(layer.Decay), byHeads(layer.DecayBias), q.replicas(layer.Norm)
	inputs, ownRates := q.split(in, layer.Split(layer.Inputs()), reads), q.split(r, layer.Split(layer.Rates()), reads)
	outputs := q.split(o, layer.Split(layer.Outputs()), writes)
	for rank, own := range q.activeRanks() {
		layer.Convolution, layer.Decay, layer.DecayBias, layer.Norm = convolutions[rank], decays[rank], biases[rank], norms[rank]
		own.Recur(outputs[rank], inputs[rank], ownRates[rank], layer)
	}
}
