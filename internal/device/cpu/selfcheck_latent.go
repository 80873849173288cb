package cpu

// #include "ops.h"
import "C"

import "github.com/baton-serving/baton/internal/device"

// runLatent takes a few tokens across the end of a span of latent attention, and returns their outputs.
// The positions before them hold the zeros of a new cache.
func (p *probe) runLatent(q device.Queue) []float32 {
	const heads, still, latent, rotated, rows = 2, 5, 18, 4, 9
	if p.format.Code != device.Unquantized && p.format.Code != device.E4M3 {
		return nil // nothing here depends on the format of weights, and these have each format of KV
	}
	absorb := device.HeadLinear{Kept: rotated, Weight: p.floats(device.MatrixShape{
		Experts: heads, Rows: latent, Columns: still, DType: p.format.DType, Split: device.Split{Kind: device.ByExperts},
	})}
	attention := device.Attention{Rotary: device.Rotary{Frequencies: p.vector(rotated / 2)}, Scale: 4}
	queries, key := p.buffer(rows, heads*(still+rotated)), p.buffer(rows, latent+rotated)
	absorbed, sums := p.buffer(rows, heads*(latent+rotated)), p.buffer(rows, heads*latent)
	kv, err := p.device.NewKVCache(device.KVShape{
		Layers: []device.KVLayer{{Heads: 1, HeadSize: latent + rotated, Latent: latent}}, Blocks: 2, BlockSize: 128,
		DType: p.format.DType, Float8: p.format.Code == device.E4M3,
	})
	p.keep(kv, err)
	if p.err != nil {
		return nil
	}
	q.Begin(kv, []device.Sequence{{Tokens: make([]int32, rows), Start: C.LATENT_SPAN - rows/2, Blocks: []device.BlockID{1, 0}}})
	q.Write(queries, p.noise(rows*queries.Width()))
	q.Write(key, p.noise(rows*key.Width()))
	q.LinearHeads(absorbed, queries, absorb)
	q.StoreLatent(absorbed, key, attention)
	q.Attend(sums, absorbed, attention)
	outputs := make([]float32, rows*sums.Width())
	p.err = q.Read(outputs, sums)
	return outputs
}
