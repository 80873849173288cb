package devicetest

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/baton-serving/baton/internal/device"
)

const attentionScale = 0.5

// plain is attention of layer 0 with no options.
func plain(shape attentionShape) attention {
	return attention{Attention: device.Attention{Scale: attentionScale}, attentionShape: shape}
}

// attend runs one step of one sequence through a layer.
func (f *fixture) attend(kv device.KVCache, a attention, blocks []device.BlockID, start int, qkv []float32) []float32 {
	f.Helper()
	rows := len(qkv) / a.qkvWidth()
	f.queue.Begin(kv, []device.Sequence{{Tokens: make([]int32, rows), Start: start, Blocks: inWindows(kv.Layout(), blocks, start)}})
	in, out := f.filled(qkv, a.qkvWidth()), f.buffer(rows, a.queryWidth())
	f.queue.StoreKV(in, a.Attention)
	f.queue.Attend(out, in, a.Attention)
	return f.read(out, rows)
}

// inWindows returns a block table without the blocks that a step from start on may not need.
func inWindows(layout *device.KVLayout, blocks []device.BlockID, start int) []device.BlockID {
	blocks = slices.Clone(blocks)
	for i := range blocks {
		if i/len(layout.Groups) < layout.Groups[i%len(layout.Groups)].FirstSeen(start)/layout.BlockSize {
			blocks[i] = device.NoBlock
		}
	}
	return blocks
}

// turn gives the attention so many random frequencies. It returns what that adds to the
// tolerance, since rotated keys are no longer exact in the cache.
func (f *fixture) turn(a *attention, count int) float64 {
	frequencies := f.exact(count)
	a.Rotary.Frequencies, a.frequencies = f.vector(frequencies), widen(frequencies)
	return map[device.DType]float64{device.BFloat16: 0x1p-7, device.Float16: 0x1p-10}[f.dtype]
}

type attentionCase struct {
	attentionShape
	blockSize   int
	steps       []int
	window      int
	frequencies int
	options     device.Attention
	sinks       bool
	float8      bool
}

func testAttention(f *fixture) {
	growing := device.Rotary{Magnitude: 1.25, QueryPeriod: 8, QueryGrowth: 0.25}
	for _, c := range []attentionCase{
		{attentionShape: attentionShape{1, 1, 7}, blockSize: 8, steps: []int{1, 1, 30}},
		{attentionShape: attentionShape{3, 1, 64}, blockSize: 16, steps: []int{17, 1, 1, 14}, frequencies: 32},
		{attentionShape: attentionShape{4, 2, 18}, blockSize: 32, steps: []int{40, 1}, frequencies: 9},
		{attentionShape: attentionShape{2, 2, 80}, blockSize: 64, steps: []int{13}},
		{attentionShape: attentionShape{1, 1, 8}, blockSize: 128, steps: []int{140, 1}},
		{attentionShape: attentionShape{2, 1, 32}, blockSize: 16, steps: []int{30, 1}, frequencies: 8, options: device.Attention{Rotary: growing}},
		{attentionShape: attentionShape{2, 1, 13}, blockSize: 16, steps: []int{9, 1}, frequencies: 3},
		{attentionShape: attentionShape{4, 2, 16}, blockSize: 8, steps: []int{33, 1, 1, 20, 1}, window: 5, sinks: true},
		{attentionShape: attentionShape{1, 1, 8}, blockSize: 8, steps: []int{15, 2, 1}, window: 1},
		{attentionShape: attentionShape{2, 1, 8}, blockSize: 32, steps: []int{300, 1, 30, 1}, window: 150, sinks: true, options: device.Attention{SoftCap: 1.5}},
		{attentionShape: attentionShape{2, 1, 256}, blockSize: 16, steps: []int{37, 1}, window: 20, frequencies: 128, options: device.Attention{Scale: 0.125}},
		{attentionShape: attentionShape{2, 1, 512}, blockSize: 16, steps: []int{35, 1}, options: device.Attention{Scale: 0.125}},
		{attentionShape: attentionShape{1, 1, 130}, blockSize: 8, steps: []int{10, 1}, options: device.Attention{Scale: 0.125}},
		{attentionShape: attentionShape{4, 2, 64}, blockSize: 16, steps: []int{40, 1, 3}, float8: true},
		{attentionShape: attentionShape{2, 1, 18}, blockSize: 8, steps: []int{21, 1}, window: 9, float8: true, options: device.Attention{KeyScale: 0x1p-9, ValueScale: 16}},
	} {
		a := attention{Attention: c.options, attentionShape: c.attentionShape, window: c.window, float8: c.float8}
		a.Scale = cmp.Or(a.Scale, attentionScale)
		tolerance := f.tolerance
		if c.frequencies > 0 {
			tolerance += f.turn(&a, c.frequencies)
		}
		if c.sinks {
			sinks := f.exact(c.heads)
			sinks[0] = 12 // above every score
			a.Sinks, a.sinks = f.vector(sinks), widen(sinks)
		}
		length := 0
		for _, rows := range c.steps {
			length += rows
		}
		blocks := f.shuffledBlocks(length/c.blockSize + 2)
		kv := f.cache(device.KVShape{Layers: []device.KVLayer{a.kvLayer()}, Blocks: len(blocks), BlockSize: c.blockSize, Float8: c.float8})
		qkv := f.exact(length * c.qkvWidth())

		var got []float32
		start := 0
		for _, rows := range c.steps {
			got = append(got, f.attend(kv, a, blocks, start, qkv[start*c.qkvWidth():][:rows*c.qkvWidth()])...)
			start += rows
		}
		f.near(fmt.Sprintf("%+v", c), got, a.apply(widen(qkv)), tolerance)
	}
}

// Layers of three kinds share a pool, and a sequence goes on in another pool from the
// pages that its windows still need.
func testGroups(f *fixture) {
	const prompt, blockSize = 29, 8
	full, sliding, small := plain(attentionShape{2, 1, 16}), plain(attentionShape{2, 2, 16}), plain(attentionShape{2, 1, 6})
	sliding.window = 10
	layers := []attention{sliding, sliding, full, sliding, full, small, full}
	shape := device.KVShape{Blocks: 32, BlockSize: blockSize}
	for i := range layers {
		layers[i].Layer, shape.Layers = i, append(shape.Layers, layers[i].kvLayer())
	}
	from, to := f.cache(shape), f.cache(shape)
	layout, here, there := from.Layout(), f.shuffledBlocks(shape.Blocks), f.shuffledBlocks(shape.Blocks)

	inputs, outputs := make([][]float32, len(layers)), make([][]float32, len(layers))
	for i, a := range layers {
		inputs[i] = f.exact((prompt + 1) * a.qkvWidth())
		outputs[i] = f.attend(from, a, here, 0, inputs[i][:prompt*a.qkvWidth()])
	}
	for page, p := range layout.Pages {
		for run := layout.Groups[p.Group].FirstSeen(prompt) / blockSize; run*blockSize < prompt; run++ {
			at := run*len(layout.Groups) + p.Group
			data := f.readBlocks(from, page, here[at:][:1], min(prompt-run*blockSize, blockSize))
			if slices.ContainsFunc(f.dtype.Decode(data), func(x float32) bool { return math.IsNaN(float64(x)) }) {
				f.Errorf("page %d shows what was in the pool before", page)
			}
			f.check(to.WriteBlocks(page, there[at:][:1], data))
		}
	}
	for i, a := range layers {
		got := append(outputs[i], f.attend(to, a, there, prompt, inputs[i][prompt*a.qkvWidth():])...)
		f.near(fmt.Sprint("layer ", i), got, a.apply(widen(inputs[i])), f.tolerance)
	}
}

func testFloat8Rounding(f *fixture) {
	// Each is exact in every type. There are ties, subnormals and values beyond the range.
	values := []float32{0, 1, 1.0625, 1.1875, -1.0703125, 0x1p-10, 0x1.8p-10, 0x1.8p-9, -0x1.ep-7, 0x1p-6, 15.5, 432, 448, 464, -1024, 0x1p-13}
	a := plain(attentionShape{1, 1, len(values)})
	a.ValueScale = 0.5
	shape := a.cache(1, 1, 8)
	shape.Float8 = true
	kv := f.cache(shape)
	f.attend(kv, a, firstBlocks(1), 0, slices.Concat(make([]float32, len(values)), values, values))

	stored, keys := device.Float8.Decode(f.readBlocks(kv, 0, firstBlocks(1), 1)), []float32{}
	for lanes := range slices.Chunk(stored[:len(stored)/2], 8) {
		keys = append(keys, lanes[0])
	}
	want := widen(values)
	roundToFloat8(want, 1)
	f.near("keys", keys, want, 0)
	want = widen(values)
	addTo(want, want, 1)
	roundToFloat8(want, 1)
	f.near("values", stored[len(stored)/2:][:len(values)], want, 0)
}

func testCausality(f *fixture) {
	const rows = 10
	shape := attentionShape{2, 1, 16}
	kv, qkv := f.cache(shape.cache(1, 1, 16)), f.exact(rows*shape.qkvWidth())
	want := f.attend(kv, plain(shape), firstBlocks(1), 0, qkv)
	for i := (rows - 1) * shape.qkvWidth(); i < len(qkv); i++ {
		qkv[i] = float32(math.Inf(1))
	}
	earlier := (rows - 1) * shape.queryWidth()
	f.identical("earlier rows", f.attend(kv, plain(shape), firstBlocks(1), 0, qkv)[:earlier], want[:earlier])
}

func testBlocksMove(f *fixture) {
	const prompt = 37
	shape := attentionShape{4, 2, 12}
	from, to := f.cache(shape.cache(1, 4, 16)), f.cache(shape.cache(1, 9, 16))
	here, there := []device.BlockID{3, 0, 2}, []device.BlockID{8, 1, 5}
	if from.Layout().String() != to.Layout().String() || from.Layout().String() == f.cache(shape.cache(1, 4, 32)).Layout().String() {
		f.Errorf("the layout %q must depend on the block size, and not on the pool size", from.Layout())
	}

	f.attend(from, plain(shape), here, 0, f.exact(prompt*shape.qkvWidth()))
	f.check(to.WriteBlocks(0, there, f.readBlocks(from, 0, here, prompt)))
	next := f.exact(shape.qkvWidth())
	f.identical("the next token", f.attend(to, plain(shape), there, prompt, next), f.attend(from, plain(shape), here, prompt, next))
}

func testDeadSlots(f *fixture) {
	shape := attentionShape{2, 2, 6}
	for _, blockSize := range []int{8, 16, 64} {
		kv, blocks := f.cache(shape.cache(1, 2, blockSize)), []device.BlockID{1, 0}
		for _, live := range []int{1, 5, blockSize, blockSize + 1, 2*blockSize - 5} {
			f.attend(kv, plain(shape), blocks, 0, slices.Repeat([]float32{1}, live*shape.qkvWidth()))
			data := f.readBlocks(kv, 0, blocks, live)
			values := f.dtype.Decode(data)
			stored := slices.DeleteFunc(values, func(x float32) bool { return x == 0 })
			f.identical(fmt.Sprintf("%d live slots in blocks of %d", live, blockSize),
				stored, slices.Repeat([]float32{1}, live*2*shape.kvHeads*shape.headSize))
			if bytes.Equal(data, f.readBlocks(kv, 0, blocks, live-1)) {
				f.Errorf("slot %d is read although it is not live", live-1)
			}
		}
	}
}

func testBadCopies(f *fixture) {
	kv := f.cache(attentionShape{1, 1, 8}.cache(2, 3, 16))
	data, one := make([]byte, kv.Layout().PageBytes), []device.BlockID{2}
	for name, err := range map[string]error{
		"reading a page beyond the last":   kv.ReadBlocks(2, one, 16, data),
		"reading a block beyond the pool":  kv.ReadBlocks(0, []device.BlockID{3}, 16, data),
		"reading more tokens than slots":   kv.ReadBlocks(0, one, 17, data),
		"reading into too little room":     kv.ReadBlocks(0, one, 16, data[1:]),
		"writing a negative page":          kv.WriteBlocks(-1, one, data),
		"writing a negative block":         kv.WriteBlocks(0, []device.BlockID{-1}, data),
		"writing bytes for too few blocks": kv.WriteBlocks(0, firstBlocks(2), data),
	} {
		if err == nil {
			f.Errorf("%s succeeded", name)
		}
	}
}
