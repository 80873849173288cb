package cuda

import (
	"slices"
	"testing"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/testkit/standin"
)

// A hybridShape is recurrent layers, with a third as many layers of attention, whose KV heads decide the size of a page.
type hybridShape struct {
	name string
	device.DeltaShape
	layers, heads, kvHeads int
}

func hybridShapes() []hybridShape {
	if !standin.Real() {
		return []hybridShape{{"small-recurrent", smallDelta, 3, 1, 1}}
	}
	large := qwenDelta
	large.Values = 4
	return []hybridShape{{"qwen3.5-9b", qwenDelta, 24, 16, 4}, {"qwen3.5-397b-rank-of-8", large, 45, 2, 1}}
}

// newHybridStack has a state for each sequence of the largest step, and returns the most rows that a step has.
func newHybridStack(t testing.TB, g *gpu, h hybridShape, steps []stepShape) (s *layerStack, rows int) {
	s = &layerStack{bench: newBench(t, g, device.BFloat16), layerShape: layerShape{layers: h.layers}}
	s.q = s.queue.(*queue)
	sequences, entries := 0, 0
	for _, step := range steps {
		rows, sequences = max(rows, step.sequences*step.tokens), max(sequences, step.sequences)
		entries = max(entries, step.sequences*(step.cached+step.tokens))
	}
	layers := append(slices.Repeat([]device.KVLayer{{Heads: h.heads, State: h.State()}}, h.layers), device.FullLayers(h.layers/3, h.kvHeads, 256)...)
	s.kv, s.states = s.cacheOfStates(layers, sequences)
	// No attention runs, so every entry of the block tables may name one block.
	s.blocks = make([]device.BlockID, entries)
	s.randomize(s.kv.(*kvCache).pool, 1)
	return s, rows
}

func benchmarkRecurrent(b *testing.B, g *gpu, steps []stepShape) {
	// An element of a state takes 7 operations in float32. An H100 does those at 60 TFLOP/s, so each counts as many of the roofline's.
	const flopsPerElement = 7 * 798 / 60.0
	for _, h := range hybridShapes() {
		b.Run(h.name, func(b *testing.B) {
			s, rows := newHybridStack(b, g, h, steps)
			layer := s.deltaNet(h.DeltaShape, h.heads, 0)
			var projected, rates device.Buffer
			s.makeBuffers(rows, map[*device.Buffer]int{
				&projected: h.heads * h.Inputs(), &rates: h.heads * h.Rates(), &s.attended: h.heads * h.Outputs(), &s.inner: h.heads * h.Outputs(),
			})
			for _, step := range steps {
				recurrence := step.moved(projected, rates, s.attended)
				recurrence.bytes += float64(2 * step.sequences * h.heads * h.State() * floatBytes)
				recurrence.flops = flopsPerElement * float64(step.sequences*step.tokens*h.heads*h.KeySize*h.Outputs())
				s.reportEach(b, step, []operation{
					{"gate", step.moved(s.attended, s.attended, s.inner), func(int) { s.q.Gate(s.attended, s.inner) }},
					{"recurrence", recurrence, func(i int) {
						layer.Layer = i
						s.q.Recur(s.attended, projected, rates, layer)
					}},
				})
			}
		})
	}
}
