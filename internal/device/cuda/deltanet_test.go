package cuda

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/device/devicetest"
)

// A recurrentCase is a layer, and the length of a prompt.
type recurrentCase struct {
	device.DeltaShape
	heads, tokens int
}

var (
	qwenDelta  = device.DeltaShape{KeySize: 128, ValueSize: 128, Values: 2, Taps: 4}
	smallDelta = device.DeltaShape{KeySize: 8, ValueSize: 20, Values: 1, Taps: 4}
)

// A recurrence is a recurrent layer with random weights, in a cache of random bits.
type recurrence struct {
	*bench
	recurrentCase
	layer device.DeltaNet
	kv    device.KVCache
	// states lists the blocks of each state that the cache has room for.
	states [][]device.BlockID
}

func (b *bench) deltaNet(shape device.DeltaShape, heads, layer int) device.DeltaNet {
	decay := b.values(heads*shape.Values, 0.25)
	for i := range decay {
		decay[i] -= 0.25
	}
	return device.DeltaNet{
		Layer: layer, DeltaShape: shape, Convolution: b.vector(b.values(heads*shape.Taps*shape.Channels(), 1)),
		Decay: b.vector(decay), DecayBias: b.vector(b.values(len(decay), 1)), Norm: b.vector(b.values(shape.ValueSize, 1)), Epsilon: 1e-6,
	}
}

// cacheOfStates has room for so many states, and returns their scattered blocks.
func (b *bench) cacheOfStates(layers []device.KVLayer, states int) (device.KVCache, [][]device.BlockID) {
	shape := device.KVShape{Layers: layers, DType: b.dtype, Blocks: 1, BlockSize: 16}
	layout, err := shape.Layout()
	check(b, err)
	blocks := b.shuffledBlocks(states * layout.State.Blocks)
	return b.cacheOf(shape, len(blocks), shape.BlockSize), slices.Collect(slices.Chunk(blocks, layout.State.Blocks))
}

func (b *bench) recurrence(c recurrentCase, states int) *recurrence {
	r := &recurrence{bench: b, recurrentCase: c, layer: b.deltaNet(c.DeltaShape, c.heads, 1)}
	r.kv, r.states = b.cacheOfStates([]device.KVLayer{{Heads: c.heads, HeadSize: 64}, {Heads: c.heads, State: c.State()}}, states)
	blocks := slices.Concat(r.states...)
	check(b, r.kv.WriteBlocks(1, blocks, bytesOf(b.values(len(blocks)*r.kv.Layout().PageBytes/floatBytes, 1))))
	return r
}

// inPlace takes so many tokens from a state, and saves over it.
func (r *recurrence) inPlace(state, start, tokens int) device.Sequence {
	return device.Sequence{
		Tokens: make([]int32, tokens), Start: start, Blocks: make([]device.BlockID, start+tokens),
		State: r.states[state], Saves: []device.StateSave{{Tokens: start + tokens, Blocks: r.states[state]}},
	}
}

// buffers returns the output, the projected rows and the rates.
func (r *recurrence) buffers(rows int) [3]device.Buffer {
	return [3]device.Buffer{r.buffer(rows, r.heads*r.Outputs()), r.buffer(rows, r.heads*r.Inputs()), r.buffer(rows, r.heads*r.Rates())}
}

// step runs the layer on random rows.
func (r *recurrence) step(buffers [3]device.Buffer, sequences ...device.Sequence) []float32 {
	rows := 0
	for _, s := range sequences {
		rows += len(s.Tokens)
	}
	r.queue.Begin(r.kv, sequences)
	for _, in := range buffers[1:] {
		r.queue.Write(in, r.values(rows*in.Width(), 2))
	}
	r.queue.Recur(buffers[0], buffers[1], buffers[2], r.layer)
	return r.read(buffers[0], rows)
}

func (r *recurrence) saved(state int) []byte {
	data := make([]byte, len(r.states[state])*r.kv.Layout().PageBytes)
	check(r, r.kv.ReadBlocks(1, r.states[state], 0, data))
	return data
}

// A state is float32 on both devices, so it must agree far better than the 16-bit outputs.
func (r *recurrence) wantStatesOf(reference *recurrence) {
	r.Helper()
	for state := range r.states {
		r.wantNear(device.Float32.Decode(r.saved(state)), device.Float32.Decode(reference.saved(state)), 1e-4)
	}
}

// Recurrent layers are batch-invariant in either mode. For time, that is checked in one format.
func TestRecurrentContract(t *testing.T) {
	for dtype, tolerance := range tolerances {
		devicetest.RunRecurrent(t, openGPU(t, Options{}), devicetest.Limits{DTypes: []device.DType{dtype}, Tolerance: tolerance, VariesWithBatch: dtype == device.Float16})
	}
}

func TestRecurrenceAgreesWithTheCPU(t *testing.T) {
	cases := onHardware([]recurrentCase{
		{device.DeltaShape{KeySize: 128, ValueSize: 36, Values: 1, Taps: 4}, 1, 19},
		{device.DeltaShape{KeySize: 255, ValueSize: 5, Values: 2, Taps: 8}, 1, 19},
	}, recurrentCase{qwenDelta, 16, 2048}, recurrentCase{qwenDelta, 2, 500}, recurrentCase{device.DeltaShape{KeySize: 256, ValueSize: 256, Values: 3, Taps: 5}, 4, 100})
	for c, dtype := range inBothFormats(cases) {
		t.Run(fmt.Sprint(c, dtype), func(t *testing.T) {
			run := func(dev device.Device) (*recurrence, []float32) {
				r := newBench(t, dev, dtype).recurrence(c, 4)
				// The save in place comes first, so the later ones must have read the old tail before it.
				prompt := r.inPlace(0, 5, c.tokens)
				prompt.Saves = []device.StateSave{{Tokens: 6, Blocks: r.states[0]}, {Tokens: 7, Blocks: r.states[1]}, {Tokens: 5 + c.tokens, Blocks: r.states[2]}}
				return r, r.step(r.buffers(c.tokens+1), r.inPlace(3, 0, 1), prompt)
			}
			reference, want := run(openCPU(t))
			r, got := run(openGPU(t, Options{}))
			r.wantNear(got, want, tolerances[dtype])
			r.wantStatesOf(reference)
		})
	}
}

func TestOneGraphServesAnyStatesAndItsPaddingWritesNone(t *testing.T) {
	run := func(dev device.Device) (r *recurrence, outputs []float32) {
		r = newBench(t, dev, device.Float16).recurrence(recurrentCase{smallDelta, 1, 1}, 6)
		buffers, snapshot := r.buffers(4), r.inPlace(1, 8, 1)
		snapshot.Saves = append(snapshot.Saves, device.StateSave{Tokens: 9, Blocks: r.states[4]})
		outputs = r.step(buffers, r.inPlace(0, 3, 1), r.inPlace(1, 7, 1), r.inPlace(2, 0, 1), r.inPlace(3, 1, 1))
		return r, append(outputs, r.step(buffers, r.inPlace(2, 1, 1), snapshot, r.inPlace(0, 0, 1))...)
	}
	reference, want := run(openCPU(t))
	r, got := run(openGPU(t, Options{}))
	r.wantNear(got, want, tolerances[r.dtype])
	r.wantStatesOf(reference)
	if graphs := len(r.queue.(*queue).graphs.known); graphs != 1 {
		t.Errorf("got %d graphs, want 1", graphs)
	}
}

func TestOneGraphServesRunsOfTokensAndTheirSaves(t *testing.T) {
	run := func(opts Options) (r *recurrence, outputs []float32, states []byte) {
		r = newBench(t, openGPU(t, opts), device.Float16).recurrence(recurrentCase{smallDelta, 1, 1}, 6)
		check(t, r.queue.(*queue).Reserve(device.Workload{Rows: 16, LogitRows: 16, Length: 32, Heads: 1, KV: r.kv.Layout().KVShape, Recurrent: smallDelta}))
		buffers, drafted := r.buffers(16), r.inPlace(1, 8, 3)
		drafted.Saves = []device.StateSave{{Tokens: 9, Blocks: r.states[1]}, {Tokens: 10, Blocks: r.states[4]}, {Tokens: 11, Blocks: r.states[5]}}
		outputs = slices.Concat(
			r.step(buffers, r.inPlace(0, 3, 1), r.inPlace(2, 0, 2), drafted, r.inPlace(3, 1, 4)),
			r.step(buffers, r.inPlace(4, 10, device.MaxGraphTokens)),
			r.step(buffers, r.inPlace(5, 11, 2), r.inPlace(0, 4, 7)),
		)
		for state := range r.states {
			states = append(states, r.saved(state)...)
		}
		return r, outputs, states
	}
	_, want, wantStates := run(Options{EnforceEager: true})
	r, got, states := run(Options{})
	r.wantNear(got, want, 0)
	if graphs := len(r.queue.(*queue).graphs.known); graphs != 1 || !bytes.Equal(states, wantStates) {
		t.Errorf("got %d graphs, want 1; the states are the same: %v", graphs, bytes.Equal(states, wantStates))
	}
}

func TestTheSizeOfARecurrenceBlockChangesNoBit(t *testing.T) {
	c, g := recurrentCase{smallDelta, 1, 18}, openOwnGPU(t, Options{})
	var states [][]byte
	var outputs [][]float32
	for i, multiprocessors := range []int{h100SMs, 3, 1} {
		if _, warps := deltaSets[0].planRecurrence(c.ValueSize, 1, 1, multiprocessors); warps != 1<<i {
			t.Fatalf("with %d multiprocessors a block has %d warps, want %d", multiprocessors, warps, 1<<i)
		}
		r := newBench(t, g, device.Float16).recurrence(c, 1)
		g.hardware.Multiprocessors = multiprocessors
		outputs, states = append(outputs, r.step(r.buffers(c.tokens), r.inPlace(0, 2, c.tokens))), append(states, r.saved(0))
		if !slices.Equal(outputs[i], outputs[0]) || !bytes.Equal(states[i], states[0]) {
			t.Errorf("blocks of %d warps give other bits than blocks of one", 1<<i)
		}
	}
}

func TestAReservedRecurrenceAllocatesNothing(t *testing.T) {
	g := openGPU(t, Options{})
	r := newBench(t, g, device.Float16).recurrence(recurrentCase{smallDelta, 1, 1}, 1)
	// So many rows need more room here than attention's spans do.
	workload := device.Workload{Rows: 1 << 14, LogitRows: 1, Length: 1, Heads: 1, KV: r.kv.Layout().KVShape}
	q := r.queue.(*queue)
	wantError(t, q.Reserve(workload), "recurrent layers do not match")
	workload.Recurrent = smallDelta
	check(t, q.Reserve(workload))
	buffers := r.buffers(workload.Rows)
	before := g.allocated.Load()
	q.Begin(r.kv, []device.Sequence{{Tokens: make([]int32, workload.Rows), Blocks: make([]device.BlockID, workload.Rows/16)}})
	q.Recur(buffers[0], buffers[1], buffers[2], r.layer)
	check(t, q.Err)
	q.noted = nil
	if g.allocated.Load() != before {
		t.Errorf("the step allocated %d bytes", g.allocated.Load()-before)
	}
}
