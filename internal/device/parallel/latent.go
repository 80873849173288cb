package parallel

import "github.com/baton-serving/baton/internal/device"

// Ranks share latent attention by query heads. Each stores the same latent, so nothing is exchanged.

func (q *queue) StoreLatent(queries, key device.Buffer, attention device.Attention) {
	b := q.buffer(queries)
	split, shards := q.attentionShards(attention, b.width)
	keys, heads := q.activations(q.buffer(key), reads), q.split(b, split, reads|writes)
	for rank, own := range q.activeRanks() {
		own.StoreLatent(heads[rank], keys[rank], shards[rank])
	}
}

func (q *queue) LinearHeads(out, x device.Buffer, layer device.HeadLinear) {
	o, in := q.buffer(out), q.buffer(x)
	if !q.Require(o != in, "a product of heads cannot work in place") || !q.Check(layer.Check(in.width, o.width)) {
		return
	}
	m, heads := q.matrix(layer.Weight), layer.Weight.Shape().Experts
	inputs := q.split(in, device.Split{Kind: device.ByHeads, HeadSize: in.width / heads}, reads)
	outputs := q.split(o, device.Split{Kind: device.ByHeads, HeadSize: o.width / heads}, writes)
	for rank, own := range q.activeRanks() {
		own.LinearHeads(outputs[rank], inputs[rank], device.HeadLinear{Weight: m.ranks[rank], Kept: layer.Kept})
	}
}
