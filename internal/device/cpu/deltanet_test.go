package cpu

import (
	"math/rand/v2"
	"testing"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/device/devicetest"
)

// The dtype decides only the size of a state's pieces, so one is enough.
func TestRecurrentContract(t *testing.T) {
	for _, set := range allKernels() {
		t.Run(set.name, func(t *testing.T) {
			// The comparison with the plain kernels shows batch invariance too.
			devicetest.RunRecurrent(t, openWith(t, set, 2), devicetest.Limits{DTypes: dtypes[:1], Tolerance: 2e-6, VariesWithBatch: true})
			devicetest.SameRecurrentBits(t, openWith(t, plainKernels(), 1), openWith(t, set, 3), dtypes)
		})
	}
}

func TestAStateDoesNotDecayIntoSubnormals(t *testing.T) {
	const tokens = 256
	dev, shape := openWith(t, allKernels()[0], 1), device.DeltaShape{KeySize: 4, ValueSize: 4, Values: 1, Taps: 1}
	p := &probe{device: dev, random: rand.New(rand.NewPCG(1, 2))}
	// Each token leaves about two thirds, so the smallest subnormal would stay for ever.
	decay, err := dev.NewVector([]float32{-0.35})
	p.keep(decay, err)
	layer := device.DeltaNet{DeltaShape: shape, Convolution: p.vector(shape.Channels()), Decay: decay, DecayBias: p.vector(1), Norm: p.vector(4), Epsilon: 1e-6}
	kv, err := dev.NewKVCache(device.KVShape{
		Layers: []device.KVLayer{{Heads: 1, State: shape.State()}, {Heads: 1, HeadSize: 1}}, Blocks: 1, BlockSize: 128, DType: device.BFloat16,
	})
	p.keep(kv, err)
	q, err := dev.NewQueue()
	p.keep(q, err)
	in, rates, out := p.buffer(tokens, shape.Inputs()), p.buffer(tokens, shape.Rates()), p.buffer(tokens, shape.Outputs())
	check(t, p.err)
	defer func() {
		for _, handle := range p.handles {
			check(t, handle.Close())
		}
	}()

	state := []device.BlockID{0}
	q.Begin(kv, []device.Sequence{device.Sequence{Tokens: make([]int32, tokens), Blocks: make([]device.BlockID, 2), State: state}.SavingInPlace()})
	q.Write(in, append(p.noise(shape.Inputs()), make([]float32, (tokens-1)*shape.Inputs())...))
	q.Write(rates, make([]float32, tokens*shape.Rates()))
	q.Recur(out, in, rates, layer)
	check(t, q.Sync())
	page := make([]byte, kv.Layout().PageBytes)
	check(t, kv.ReadBlocks(kv.Layout().Places[0].Page, state, 0, page))
	for _, x := range device.Float32.Decode(page)[:shape.State()] {
		if x < 0x1p-126 || x > 0x1p-50 {
			t.Fatalf("the state holds %g, want a normal number that is next to nothing", x)
		}
	}
}
