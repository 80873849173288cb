package cuda

import (
	"testing"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/testkit/standin"
)

// A latentStack has what sets DeepSeek's layers apart from Llama's. Its headSize is that of a value.
type latentStack struct {
	*layerStack
	layer                              device.KVLayer
	absorbs, expands                   []device.HeadLinear
	queries, absorbed, key, sums, outs device.Buffer
}

func newLatentStack(t testing.TB, g *gpu, shape layerShape, layer device.KVLayer, steps []stepShape) *latentStack {
	s := &latentStack{layerStack: &layerStack{bench: newBench(t, g, device.BFloat16), layerShape: shape}, layer: layer}
	rows, rotated := s.makeCache(layer, steps), layer.HeadSize-layer.Latent
	stack := func(rows, columns int) device.Matrix {
		return s.linear(device.MatrixShape{Rows: rows, Columns: columns, Experts: s.heads, Split: device.Split{Kind: device.ByExperts}}).Weight
	}
	for range s.layers {
		s.absorbs = append(s.absorbs, device.HeadLinear{Weight: stack(layer.Latent, s.headSize), Kept: rotated})
		s.expands = append(s.expands, device.HeadLinear{Weight: stack(s.headSize, layer.Latent)})
	}
	s.frequencies = s.vector(s.values(rotated/2, 1))
	s.makeBuffers(rows, map[*device.Buffer]int{
		&s.queries: s.heads * (s.headSize + rotated), &s.absorbed: s.heads * layer.HeadSize, &s.key: layer.HeadSize,
		&s.sums: s.heads * layer.Latent, &s.outs: s.heads * s.headSize,
	})
	check(t, s.q.Reserve(device.Workload{Rows: rows, LogitRows: 1, Length: 1, Heads: s.heads, KV: s.kv.Layout().KVShape}))
	return s
}

func (s *latentStack) operations(step stepShape) []operation {
	q, rows := s.q, step.sequences*step.tokens
	product := func(name string, out, x device.Buffer, layers []device.HeadLinear) operation {
		shape := layers[0].Weight.Shape()
		c := cost{float64(shape.Bytes()) + step.moved(out, x).bytes, float64(2 * rows * shape.AllRows() * shape.Columns)}
		return operation{name, c, func(i int) { q.LinearHeads(out, x, layers[i]) }}
	}
	store := step.moved(s.key, s.key)
	store.bytes += float64(2 * rows * s.heads * (s.layer.HeadSize - s.layer.Latent) * halfBytes)
	return []operation{
		product("absorb-queries", s.absorbed, s.queries, s.absorbs),
		{"store-latent", store, func(i int) { q.StoreLatent(s.absorbed, s.key, s.attention(i)) }},
		{"attention", s.attentionCost(step), func(i int) { q.Attend(s.sums, s.absorbed, s.attention(i)) }},
		product("expand-values", s.outs, s.sums, s.expands),
	}
}

func benchmarkLatent(b *testing.B, g *gpu, steps []stepShape) {
	layer, shapes := deepSeekLayer, []layerShape{
		{name: "deepseek-v3", layers: 4, heads: 128, headSize: 128},
		{name: "deepseek-v3-rank-of-8", layers: 16, heads: 16, headSize: 128},
	}
	if !standin.Real() {
		layer, shapes = device.KVLayer{Heads: 1, HeadSize: 32, Latent: 16}, []layerShape{{name: "small-latent", layers: 1, heads: 2, headSize: 8}}
	}
	for _, shape := range shapes {
		b.Run(shape.name, func(b *testing.B) {
			s := newLatentStack(b, g, shape, layer, steps)
			for _, step := range steps {
				s.reportEach(b, step, s.operations(step))
			}
		})
	}
}
