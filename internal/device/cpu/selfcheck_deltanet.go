package cpu

import (
	"slices"

	"github.com/baton-serving/baton/internal/device"
)

// runRecurrent takes a sequence through a small recurrent layer and a gate, as a prompt and then as output.
func (p *probe) runRecurrent(q device.Queue) (outputs []float32) {
	const maxRows = 3
	shape := device.DeltaShape{KeySize: 5, ValueSize: 64, Values: 1, Taps: 4}
	decay, err := p.device.NewVector([]float32{-0.1})
	p.keep(decay, err)
	layer := device.DeltaNet{
		DeltaShape: shape, Convolution: p.vector(shape.Taps * shape.Channels()), Decay: decay, DecayBias: p.vector(1), Norm: p.vector(shape.ValueSize), Epsilon: 1e-5,
	}
	in, rates := p.buffer(maxRows, shape.Inputs()), p.buffer(maxRows, shape.Rates())
	out, gates := p.buffer(maxRows, shape.Outputs()), p.buffer(maxRows, shape.Outputs())
	// A page of this cache holds the whole state.
	kv, err := p.device.NewKVCache(device.KVShape{
		Layers: []device.KVLayer{{Heads: 1, State: shape.State()}, {Heads: 1, HeadSize: 64}}, Blocks: 1, BlockSize: 16, DType: device.BFloat16,
	})
	p.keep(kv, err)
	start, blocks := 0, []device.BlockID{0}
	for _, rows := range []int{maxRows, 1, 1} {
		if p.err != nil {
			break
		}
		q.Begin(kv, []device.Sequence{device.Sequence{Tokens: make([]int32, rows), Start: start, Blocks: blocks, State: blocks}.SavingInPlace()})
		for _, b := range []device.Buffer{in, rates, gates} {
			q.Write(b, p.noise(rows*b.Width()))
		}
		q.Recur(out, in, rates, layer)
		q.Gate(out, gates)
		result := make([]float32, rows*out.Width())
		p.err = q.Read(result, out)
		outputs, start = slices.Concat(outputs, result), start+rows
	}
	return outputs
}
