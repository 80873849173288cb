package devicetest

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/baton-serving/baton/internal/device"
)

// RunRecurrent checks dev's recurrent layers and gates. The device may be made of two ranks.
func RunRecurrent(t *testing.T, dev device.Device, limits Limits) {
	runEach(t, dev, limits, []namedTest{
		{"Gate", testGate},
		{"Recur", testRecur},
		{"ExtremeRates", testExtremeRates},
		{"StatesMoveBetweenCaches", testStatesMove},
		{"BadRecurrentStepsFail", testBadRecurrentSteps},
	})
	if !limits.VariesWithBatch {
		t.Run("BatchInvariance", func(t *testing.T) { SameRecurrentBits(t, dev, dev, limits.DTypes) })
	}
}

func testGate(f *fixture) {
	const rows = 19
	for _, widths := range [][2]int{{1, 1}, {37, 37}, {37, 1}, {520, 520}, {520, 1}} {
		x, gates := f.exact(rows*widths[0]), f.exact(rows*widths[1])
		for i := range gates {
			gates[i] *= 8
		}
		gates[0], gates[1] = 1024, -1024
		want := widen(x)
		for i := range want {
			want[i] *= sigmoid(float64(gates[i/widths[0]*widths[1]+i%widths[1]]))
		}
		f.beginRows(rows)
		gated := f.filled(x, widths[0])
		f.queue.Gate(gated, f.filled(gates, widths[1]))
		f.near(fmt.Sprint("widths ", widths), f.read(gated, rows), want, f.tolerance)
	}
}

// randomDeltaNet forgets slowly, so that a wrong state shows for many tokens. Its layer is one of [recurrentLayers].
func (f *fixture) randomDeltaNet(layer, heads int, shape device.DeltaShape) deltaNet {
	convolution, decay, bias, norm := f.exact(heads*shape.Taps*shape.Channels()), f.exact(heads*shape.Values), f.exact(heads*shape.Values), f.exact(shape.ValueSize)
	for i, x := range decay {
		decay[i] = -0.01 - x*x/4
	}
	return deltaNet{
		DeltaNet: device.DeltaNet{
			Layer: layer, DeltaShape: shape, Epsilon: 1e-4,
			Convolution: f.vector(convolution), Decay: f.vector(decay), DecayBias: f.vector(bias), Norm: f.vector(norm),
		},
		heads: heads, convolution: widen(convolution), decay: widen(decay), decayBias: widen(bias), norm: widen(norm),
	}
}

// recurrentLayers are those of a [statePool]. They fill two pages, with two layers in each.
var recurrentLayers = []int{0, 2, 3, 5}

// A statePool is a cache full of NaN, whose blocks are dealt out in random order.
type statePool struct {
	device.KVCache
	// table serves every sequence, since no test here stores a key.
	table, free []device.BlockID
}

// statePool has room for so many states. Their pieces grow with attention's headSize and with blockSize.
func (f *fixture) statePool(d deltaNet, states, headSize, blockSize int) *statePool {
	const longest = 256
	r, a := device.KVLayer{Heads: d.heads, State: d.State()}, device.KVLayer{Heads: 2, HeadSize: headSize}
	shape := device.KVShape{Layers: []device.KVLayer{r, a, r, r, a, r}, Blocks: 1, BlockSize: blockSize, DType: f.dtype}
	layout, err := shape.Layout()
	f.check(err)
	shape.Blocks = states * layout.State.Blocks
	return &statePool{f.cache(shape), make([]device.BlockID, longest/blockSize), f.shuffledBlocks(shape.Blocks)}
}

func (p *statePool) take() []device.BlockID {
	taken := p.free[:p.Layout().State.Blocks]
	p.free = p.free[len(taken):]
	return taken
}

// readLayer returns a layer's part of a state, as [piece][head].
func (f *fixture) readLayer(p *statePool, layer int, state []device.BlockID) []byte {
	place := p.Layout().Places[layer]
	return f.readBlocks(p, place.Page, state[place.FirstBlock:][:p.Layout().State.Pieces], 0)
}

// readState returns the layer's part of a state, as [head][State]. It checks that zeros
// pad that part, and that the other layers' parts have never been written.
func (f *fixture) readState(p *statePool, d deltaNet, state []device.BlockID) (values []float32) {
	f.Helper()
	layout, pages := p.Layout(), f.readLayer(p, d.Layer, state)
	for head := range d.heads {
		var own []byte
		for page := range slices.Chunk(pages, layout.PageBytes) {
			own = append(own, page[head*layout.State.PieceBytes:][:layout.State.PieceBytes]...)
		}
		size := d.State() * device.Float32.Size()
		if slices.ContainsFunc(own[size:], func(b byte) bool { return b != 0 }) {
			f.Fatalf("the padding of head %d is not zero", head)
		}
		values = append(values, device.Float32.Decode(own[:size])...)
	}
	for _, other := range recurrentLayers {
		poisoned := layout.State.Pieces * d.heads * layout.State.PieceBytes
		if other != d.Layer && bytes.Count(f.readLayer(p, other, state), []byte{0xff}) != poisoned {
			f.Fatalf("layer %d wrote to the state of layer %d", d.Layer, other)
		}
	}
	f.lastRead = Origin{width: d.State()}
	return values
}

// deltaRows are the inputs and rates of consecutive tokens.
type deltaRows struct {
	tokens        int
	inputs, rates []float32
}

func (f *fixture) deltaRows(d deltaNet, tokens int) deltaRows {
	rows := deltaRows{tokens, f.exact(tokens * d.heads * d.Inputs()), f.exact(tokens * d.heads * d.Rates())}
	for i := range rows.rates {
		rows.rates[i] *= 4
	}
	return rows
}

func (r deltaRows) slice(start, end int) deltaRows {
	inputs, rates := len(r.inputs)/r.tokens, len(r.rates)/r.tokens
	return deltaRows{end - start, r.inputs[start*inputs : end*inputs], r.rates[start*rates : end*rates]}
}

// expect returns the definition's outputs, and its state after each number of tokens.
func (d deltaNet) expect(rows deltaRows) (outputs []float64, states [][]float64) {
	states = [][]float64{make([]float64, d.heads*d.State())}
	for token := range rows.tokens {
		state, row := slices.Clone(states[token]), rows.slice(token, token+1)
		outputs, states = append(outputs, d.advance(state, widen(row.inputs), widen(row.rates))...), append(states, state)
	}
	return outputs, states
}

// A deltaChunk is one sequence's share of a step.
type deltaChunk struct {
	rows  deltaRows
	start int
	state []device.BlockID
	saves []device.StateSave
}

// recur runs one step, and returns its outputs.
func (f *fixture) recur(p *statePool, d deltaNet, chunks ...deltaChunk) []float32 {
	f.Helper()
	var sequences []device.Sequence
	var all deltaRows
	for _, c := range chunks {
		sequences = append(sequences, device.Sequence{Tokens: make([]int32, c.rows.tokens), Start: c.start, Blocks: p.table, State: c.state, Saves: c.saves})
		all = deltaRows{all.tokens + c.rows.tokens, append(all.inputs, c.rows.inputs...), append(all.rates, c.rows.rates...)}
	}
	f.queue.Begin(p.KVCache, sequences)
	out := f.buffer(all.tokens, d.heads*d.Outputs())
	f.queue.Recur(out, f.filled(all.inputs, d.heads*d.Inputs()), f.filled(all.rates, d.heads*d.Rates()), d.DeltaNet)
	return f.read(out, all.tokens)
}

// stateTolerance is for what every device computes in float32.
const stateTolerance = 2e-5

var (
	oddDeltaShape  = device.DeltaShape{KeySize: 13, ValueSize: 11, Values: 3, Taps: 4}
	realDeltaShape = device.DeltaShape{KeySize: 128, ValueSize: 128, Values: 2, Taps: 4}
)

func testRecur(f *fixture) {
	for i, c := range []struct {
		device.DeltaShape
		heads, headSize, blockSize int
		steps                      []int
	}{
		{device.DeltaShape{KeySize: 1, ValueSize: 1, Values: 1, Taps: 1}, 2, 8, 8, []int{1, 5}},
		{oddDeltaShape, 6, 8, 8, []int{1, 1, 70, 2}},
		{device.DeltaShape{KeySize: 8, ValueSize: 80, Values: 1, Taps: 8}, 2, 8, 128, []int{3, 9, 1}},
		{device.DeltaShape{KeySize: 3, ValueSize: 16, Values: 16, Taps: 2}, 2, 10, 8, []int{4, 1}},
		{device.DeltaShape{KeySize: 256, ValueSize: 5, Values: 1, Taps: 3}, 2, 64, 16, []int{2, 1}},
		{device.DeltaShape{KeySize: 5, ValueSize: 256, Values: 1, Taps: 3}, 2, 64, 16, []int{2, 1}},
		{realDeltaShape, 2, 32, 16, []int{5, 1}},
	} {
		d, length := f.randomDeltaNet(recurrentLayers[i%len(recurrentLayers)], c.heads, c.DeltaShape), 0
		for _, tokens := range c.steps {
			length += tokens
		}
		p, rows := f.statePool(d, 4, c.headSize, c.blockSize), f.deltaRows(d, length)
		want, wantStates := d.expect(rows)
		working, atStart, midway, atEnd, start := p.take(), p.take(), p.take(), p.take(), 0
		for _, tokens := range c.steps {
			what, end, width := fmt.Sprintf("%+v from %d", c, start), start+tokens, d.heads*d.Outputs()
			chunk := deltaChunk{rows: rows.slice(start, end), start: start, state: working}
			// A step that saves nothing leaves the state for the next.
			unsaved := f.recur(p, d, chunk)
			f.near(what, unsaved, want[start*width:end*width], f.tolerance+stateTolerance)

			chunk.saves = []device.StateSave{{Tokens: start, Blocks: atStart}, {Tokens: start + (tokens+1)/2, Blocks: midway}, {Tokens: end, Blocks: atEnd}}
			f.identical(what+" with saves", f.recur(p, d, chunk), unsaved)
			for _, save := range chunk.saves {
				f.near(fmt.Sprintf("%s, the state after %d", what, save.Tokens), f.readState(p, d, save.Blocks), wantStates[save.Tokens], stateTolerance)
			}

			// A device may have a path of its own for a step that only moves its state on.
			for _, blocks := range [][]device.BlockID{midway, working} {
				chunk.saves = []device.StateSave{{Tokens: end, Blocks: blocks}}
				f.identical(what+" with one save", f.recur(p, d, chunk), unsaved)
				f.identical(what+", the only save", f.readState(p, d, blocks), f.readState(p, d, atEnd))
			}
			start = end
		}
	}
}

// Released models have heads that forget at once, and channels that are always zero.
func testExtremeRates(f *fixture) {
	const tokens = 8
	d := f.randomDeltaNet(0, 2, oddDeltaShape)
	rows := f.deltaRows(d, tokens)
	for i := range rows.rates {
		rows.rates[i] = []float32{512, -512, 24, -24, 0}[f.random.IntN(5)]
	}
	clear(rows.slice(0, 2).inputs)
	want, wantStates := d.expect(rows)
	p := f.statePool(d, 1, 8, 16)
	state := p.take()
	f.near("outputs", f.recur(p, d, deltaChunk{rows: rows, saves: []device.StateSave{{Tokens: tokens, Blocks: state}}}), want, f.tolerance+stateTolerance)
	f.near("the state", f.readState(p, d, state), wantStates[tokens], stateTolerance)
}

func testStatesMove(f *fixture) {
	const before, tokens = 6, 9
	d := f.randomDeltaNet(2, 2, oddDeltaShape)
	rows, here, there := f.deltaRows(d, tokens), f.statePool(d, 1, 10, 16), f.statePool(d, 2, 10, 16)
	sent, received := here.take(), there.take()
	want := f.recur(here, d, deltaChunk{rows: rows, saves: []device.StateSave{{Tokens: before, Blocks: sent}}})
	page := here.Layout().Places[d.Layer].Page
	f.check(there.WriteBlocks(page, received, f.readBlocks(here, page, sent, 0)))
	f.identical("outputs", f.recur(there, d, deltaChunk{rows: rows.slice(before, tokens), start: before, state: received}), want[before*d.heads*d.Outputs():])
}

func testBadRecurrentSteps(f *fixture) {
	d := f.randomDeltaNet(0, 2, oddDeltaShape)
	q, p := f.queue, f.statePool(d, 1, 8, 16)
	state := p.take()
	out, in, rates := f.buffer(2, d.heads*d.Outputs()), f.buffer(2, d.heads*d.Inputs()), f.buffer(2, d.heads*d.Rates())
	begin := func(change func(*device.Sequence)) {
		s := device.Sequence{Tokens: make([]int32, 2), Start: 3, Blocks: p.table, State: state, LogitRows: 1}
		change(&s)
		q.Begin(p.KVCache, []device.Sequence{s})
	}
	saving := func(after ...int) func(*device.Sequence) {
		return func(s *device.Sequence) {
			for _, tokens := range after {
				s.Saves = append(s.Saves, device.StateSave{Tokens: tokens, Blocks: state})
			}
		}
	}
	recur := func(change func(*device.DeltaNet)) {
		layer := d.DeltaNet
		change(&layer)
		q.Recur(out, in, rates, layer)
	}
	for name, mistake := range map[string]func(){
		"no state":                func() { begin(func(s *device.Sequence) { s.State = nil }) },
		"a state beyond the pool": func() { begin(func(s *device.Sequence) { s.State = append(slices.Clone(state[1:]), 1<<20) }) },
		"a save before the step":  func() { begin(saving(2)) },
		"a save after the step":   func() { begin(saving(6)) },
		"saves out of order":      func() { begin(saving(5, 4)) },
		"too many saves":          func() { begin(saving(slices.Repeat([]int{4}, device.MaxStateSaves+1)...)) },
		"a save with no token":    func() { begin(func(s *device.Sequence) { saving(3)(s); s.Tokens, s.LogitRows = nil, 0 }) },
		"a save too short": func() {
			begin(func(s *device.Sequence) { s.Saves = []device.StateSave{{Tokens: 4, Blocks: state[1:]}} })
		},
		"a state with no layer":  func() { f.begin(device.Sequence{Tokens: make([]int32, 2), State: state}) },
		"a layer of attention":   func() { recur(func(l *device.DeltaNet) { l.Layer = 1 }) },
		"another shape":          func() { recur(func(l *device.DeltaNet) { l.Taps-- }) },
		"no convolution":         func() { recur(func(l *device.DeltaNet) { l.Convolution = nil }) },
		"a norm too short":       func() { recur(func(l *device.DeltaNet) { l.Norm = l.Decay }) },
		"rates of another width": func() { q.Recur(out, in, in, d.DeltaNet) },
		"dropped rows":           func() { q.KeepLogitRows(in, rates); q.Recur(out, in, rates, d.DeltaNet) },
		"keys in a state":        func() { q.StoreKV(f.buffer(2, 48), device.Attention{Scale: 1}) },
		"gates of another width": func() { q.Gate(out, rates) },
		"gates in place":         func() { q.Gate(out, out) },
	} {
		begin(saving())
		mistake()
		if q.Sync() == nil {
			f.Errorf("%s: the step succeeded", name)
		}
	}
	begin(saving(5))
	q.Recur(out, in, rates, d.DeltaNet)
	f.check(q.Sync())
}
