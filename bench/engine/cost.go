package main

import (
	"slices"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/model"
)

// cost is the least that a workload needs, for a model whose layers are about alike and whose experts are equally popular.
type cost struct {
	// Flops counts the products' multiplications and additions.
	Flops float64 `json:"flops"`
	// Bytes counts the weights, KV and state that each step must read.
	Bytes float64 `json:"bytes"`
}

func costOf(m *model.Model, work workload) (total cost) {
	d := m.Description()
	c := d.Config
	perToken := 2 * (float64(d.Layers.Weights) + float64(d.Experts.Weights)*d.ExpertsInUse(1))
	// Past its KV, the last layer serves only the last token.
	projected := (c.Heads + 2*c.KVHeads) * c.HeadSize
	if d.KV.Layers[c.Layers-1].IsLatent() {
		projected = c.HeadSize
	}
	skipped := perToken/float64(c.Layers) - 2*float64(c.HiddenSize*projected)
	// Each value of a recurrent state decays, and takes a multiply-add for the key, the update and the query.
	perState := 7 * float64(d.KV.StateBytes()) / float64(device.Float32.Size())
	attending := float64(len(slices.DeleteFunc(slices.Clone(d.KV.Layers), device.KVLayer.Recurrent)))
	weightBytes := float64(d.Layers.Bytes+d.Head.Bytes) + float64(d.Experts.Bytes)*d.ExpertsInUse(float64(work.Streams*work.Tokens))

	for step := range work.Steps {
		start := work.Context + step*work.Tokens
		end := start + work.Tokens
		flops := perToken + perState*float64(work.Tokens) + d.AttentionFLOPs(end) + 2*float64(d.Head.Weights)
		for seen := start + 1; seen < end; seen++ {
			flops += perToken - skipped + d.AttentionFLOPs(seen)*(attending-1)/attending
		}
		total.Flops += float64(work.Streams) * flops
		total.Bytes += weightBytes + float64(work.Streams)*float64(d.KVBytes(end)+d.KV.StateBytes())
	}
	return total
}
