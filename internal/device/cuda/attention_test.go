package cuda

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/nvidia/driver"
)

type attentionCase struct {
	heads, keyHeads, headSize, blockSize, length int
}

func (c attentionCase) qkvWidth() int { return (c.heads + 2*c.keyHeads) * c.headSize }

func (c attentionCase) outWidth() int { return c.heads * c.headSize }

func (c attentionCase) scale() float32 { return float32(2 / math.Sqrt(float64(c.headSize))) }

// The small cases cross tiles and spans with each size of kernel, and one has
// more heads to a key head than an mma has rows. The large ones are Llama 3's and OPT's.
func attentionCases() []attentionCase {
	return onHardware(
		[]attentionCase{{2, 1, 32, 16, 600}, {1, 1, 128, 8, 270}, {2, 2, 56, 128, 262}, {3, 1, 64, 16, 75}, {18, 1, 10, 32, 70}, {1, 1, 60, 8, 70}, {1, 1, 100, 8, 70}},
		attentionCase{32, 8, 128, 16, 4100}, attentionCase{32, 8, 64, 16, 2051}, attentionCase{32, 32, 80, 64, 700},
	)
}

// attentionOptions are what sets a model's attention apart from Llama's.
type attentionOptions struct {
	window              int
	sinks, softCap, fp8 bool
	// latent, if not 0, is the part of the one key that is its value.
	latent int
}

type optionsCase struct {
	attentionCase
	attentionOptions
}

// The small cases give each size of kernel each option, with windows that cross spans and
// end inside blocks. The large ones are gpt-oss's, Gemma 2's, both of Gemma 4's, and Qwen3's.
func optionsCases() []optionsCase {
	return onHardware([]optionsCase{
		{attentionCase{2, 1, 32, 8, 600}, attentionOptions{window: 270, sinks: true, softCap: true, fp8: true}},
		{attentionCase{2, 1, 64, 16, 300}, attentionOptions{window: 45, sinks: true, softCap: true, fp8: true}},
		{attentionCase{1, 1, 128, 32, 270}, attentionOptions{window: 70, sinks: true, softCap: true, fp8: true}},
		{attentionCase{1, 1, 256, 16, 270}, attentionOptions{window: 40, softCap: true}},
		{attentionCase{1, 1, 512, 8, 270}, attentionOptions{window: 30, sinks: true, fp8: true}},
		{attentionCase{2, 1, 256, 16, 70}, attentionOptions{fp8: true}},
		{attentionCase{1, 1, 300, 16, 70}, attentionOptions{softCap: true}},
		{attentionCase{1, 1, 131, 16, 70}, attentionOptions{sinks: true}},
	},
		optionsCase{attentionCase{64, 8, 64, 16, 2051}, attentionOptions{window: 128, sinks: true}},
		optionsCase{attentionCase{16, 8, 256, 16, 4500}, attentionOptions{window: 4096, softCap: true}},
		optionsCase{attentionCase{32, 16, 256, 16, 2051}, attentionOptions{window: 1024}},
		optionsCase{attentionCase{32, 4, 512, 16, 2051}, attentionOptions{}},
		optionsCase{attentionCase{32, 4, 128, 16, 4100}, attentionOptions{fp8: true}},
	)
}

// A history is one sequence's queries, keys and values, and a cache with room for them.
type history struct {
	*bench
	attentionCase
	attention device.Attention
	kv        device.KVCache
	blocks    []device.BlockID
	// A latent layer has no use for a row's value head.
	qkv []float32
}

func (h *history) layer() device.KVLayer { return h.kv.Layout().Layers[0] }

func (h *history) outWidth() int { return h.heads * h.layer().ValueSize() }

func (b *bench) history(c attentionCase) *history { return b.historyWith(c, attentionOptions{}) }

func (b *bench) historyWith(c attentionCase, o attentionOptions) *history {
	a, shape := device.Attention{Scale: c.scale(), KeyScale: 0.03, ValueScale: 0.7}, b.kvShape(c.keyHeads, c.headSize)
	shape.Layers[0].Window, shape.Float8 = o.window, o.fp8
	if o.latent > 0 {
		shape.Layers[0].Latent, a.ValueScale = o.latent, 0
	}
	if o.sinks {
		a.Sinks = b.vector(b.values(c.heads, 8))
	}
	if o.softCap {
		a.SoftCap = 5
	}
	blocks := b.shuffledBlocks(divideUp(c.length, c.blockSize))
	return &history{b, c, a, b.cacheOf(shape, len(blocks), c.blockSize), blocks, b.values(c.length*c.qkvWidth(), 2)}
}

// sequence has the tokens from start to end, and none of the blocks before its window.
func (h *history) sequence(start, end int) device.Sequence {
	blocks := slices.Clone(h.blocks)
	for i := range h.layer().FirstSeen(start) / h.blockSize {
		blocks[i] = device.NoBlock
	}
	return device.Sequence{Tokens: make([]int32, end-start), Start: start, Blocks: blocks}
}

// storeRows notes the KV write of a step's rows, and returns the buffer of their queries.
func (h *history) storeRows(qkv []float32) device.Buffer {
	if !h.layer().IsLatent() {
		in := h.filled(qkv, h.qkvWidth())
		h.queue.StoreKV(in, h.attention)
		return in
	}
	var queries, keys []float32
	width := h.heads * h.headSize
	for row := range slices.Chunk(qkv, h.qkvWidth()) {
		queries, keys = append(queries, row[:width]...), append(keys, row[width:][:h.headSize]...)
	}
	in := h.filled(queries, width)
	h.queue.StoreLatent(in, h.filled(keys, h.headSize), h.attention)
	return in
}

// store caches the whole history, and computes no attention.
func (h *history) store() {
	h.queue.Begin(h.kv, []device.Sequence{{Tokens: make([]int32, h.length), Blocks: h.blocks}})
	h.storeRows(h.qkv)
	check(h, h.queue.Sync())
}

// attend computes, in one step, a sequence for each pair of first and end positions.
func (h *history) attend(ranges ...[2]int) []float32 {
	var sequences []device.Sequence
	var qkv []float32
	for _, r := range ranges {
		sequences = append(sequences, h.sequence(r[0], r[1]))
		qkv = append(qkv, h.qkv[r[0]*h.qkvWidth():r[1]*h.qkvWidth()]...)
	}
	h.queue.Begin(h.kv, sequences)
	rows := len(qkv) / h.qkvWidth()
	out := h.buffer(rows, h.outWidth())
	h.queue.Attend(out, h.storeRows(qkv), h.attention)
	return h.read(out, rows)
}

// checkAgainst recomputes parts of a whole history: single tokens alone, a batch
// of them, and a mixture with longer chunks.
func (h *history) checkAgainst(whole []float32, tolerance float64) {
	h.Helper()
	last := h.length - 1
	var batch [][2]int
	for position := last; position >= 0; position -= h.length/5 + 1 {
		batch = append(batch, [2]int{position, position + 1})
	}
	for _, ranges := range [][][2]int{
		{{last, h.length}}, {{min(255, last), min(256, h.length)}}, {{min(256, last), min(257, h.length)}},
		batch,
		{{h.length - 21, h.length}, {64, 65}, {3, 40}},
	} {
		var want []float32
		for _, r := range ranges {
			want = append(want, whole[r[0]*h.outWidth():r[1]*h.outWidth()]...)
		}
		h.wantNear(h.attend(ranges...), want, tolerance)
	}
}

func TestLongAttention(t *testing.T) {
	fast, invariant, host := openGPU(t, Options{}), openGPU(t, Options{BatchInvariant: true}), openCPU(t)
	cases := optionsCases()
	for _, c := range attentionCases() {
		cases = append(cases, optionsCase{attentionCase: c})
	}
	for c, dtype := range inBothFormats(cases) {
		all := [2]int{0, c.length}
		t.Run(fmt.Sprintf("%s/%+v", dtype, c), func(t *testing.T) {
			want := newBench(t, host, dtype).historyWith(c.attentionCase, c.attentionOptions).attend(all)
			t.Run("fast is near the CPU", func(t *testing.T) {
				h := newBench(t, fast, dtype).historyWith(c.attentionCase, c.attentionOptions)
				h.wantNear(h.attend(all), want, tolerances[dtype])
				h.checkAgainst(want, tolerances[dtype])
			})
			t.Run("invariant decode is prefill, bit for bit", func(t *testing.T) {
				h := newBench(t, invariant, dtype).historyWith(c.attentionCase, c.attentionOptions)
				whole := h.attend(all)
				h.wantNear(whole, want, tolerances[dtype])
				h.checkAgainst(whole, 0)
			})
		})
	}
}

func TestAShortTurnAfterALongPrefixSplitsItsKeys(t *testing.T) {
	const turn = 5
	for name, opts := range modes {
		opts.EnforceEager = true // a graph would give so few tokens to the decode kernel
		for c, dtype := range inBothFormats(onHardware(
			[]attentionCase{{3, 1, 32, 16, 1026}, {1, 1, 64, 16, 1026}, {2, 1, 128, 16, 1026}, {2, 1, 256, 16, 1026}}, attentionCase{32, 8, 128, 16, 9000},
		)) {
			t.Run(fmt.Sprintf("%s/%s/%+v", name, dtype, c), func(t *testing.T) {
				last := [2]int{c.length - turn, c.length}
				reference, h := newBench(t, openCPU(t), dtype).history(c), newBench(t, openGPU(t, opts), dtype).history(c)
				reference.store()
				h.store()
				got := h.attend(last)
				h.wantNear(got, reference.attend(last), tolerances[dtype])
				if plan := h.queue.(*queue).step.attention[0]; len(plan.prefill.tiles) < 2 || plan.mergedRows != turn {
					t.Errorf("the step had %d tiles and merged %d rows", len(plan.prefill.tiles), plan.mergedRows)
				}
				if opts.BatchInvariant {
					h.wantNear(h.attend([2]int{last[0], last[0] + 1}), got[:c.outWidth()], 0)
				}
			})
		}
	}
}

// plannedStep plans one sequence for an H100.
func plannedStep(t *testing.T, opts Options, layers []device.KVLayer, heads, start, tokens int) (*step, *attentionPlanner) {
	layout, err := device.KVShape{Layers: layers, Blocks: 1, BlockSize: 16, DType: device.BFloat16}.Layout()
	check(t, err)
	kinds, err := openGPU(t, opts).loadKinds(layout)
	check(t, err)
	g, s := &gpu{Options: opts, hardware: &driver.Device{Multiprocessors: h100SMs}}, &step{}
	blocks := make([]device.BlockID, divideUp(start+tokens, 16)*len(layout.Groups))
	check(t, s.plan(&kvCache{layout: layout, kinds: kinds}, []device.Sequence{{Tokens: make([]int32, tokens), Start: start, Blocks: blocks}}))
	g.planAttention(s, 0, heads)
	return s, g.attentionPlanner(kinds[0], heads)
}

func TestAttentionOfLlamaFillsTheGPU(t *testing.T) {
	layers := device.FullLayers(1, 8, 128)
	for _, tokens := range []int{2, 64, 200, 512} {
		s, planner := plannedStep(t, Options{}, layers, 32, 32768, tokens)
		blocks := 0
		for _, tile := range s.attention[0].prefill.tiles {
			blocks += planner.prefill.blocks(int(tile.tokens), planner.heads)
		}
		if wanted := planner.wantedPrefillBlocks; blocks > wanted || blocks < wanted*3/4 {
			t.Errorf("%d tokens after 32k take %d blocks, where %d fit", tokens, blocks, wanted)
		}
		s, _ = plannedStep(t, Options{BatchInvariant: true}, layers, 32, 32768, tokens)
		if tokens <= 64 && s.attention[0].mergedRows != tokens {
			t.Errorf("in invariant mode the keys of %d tokens are not split", tokens)
		}
	}
}

func TestOnlyAWindowsPartOfATableIsSent(t *testing.T) {
	const length, window = 8192, 128
	sliding, full := device.KVLayer{Heads: 8, HeadSize: 64, Window: window}, device.KVLayer{Heads: 8, HeadSize: 64}
	s, _ := plannedStep(t, Options{}, []device.KVLayer{sliding, sliding, full}, 32, length-1, 1)
	if want := (2*window + length) / 16; len(s.blocks) != want {
		t.Errorf("the step has %d entries, want %d", len(s.blocks), want)
	}
}

// Of the supported GPUs, those of compute capability 8.6, 8.9 and 12 give a block the least.
func TestEveryKernelFitsTheSmallestSharedMemory(t *testing.T) {
	const smallest = 99 << 10
	for _, size := range append(slices.Clone(paddedHeadSizes), deepSeekLayer.HeadSize) {
		for _, opts := range modes {
			decode, prefill := (&gpu{Options: opts}).attentionShapes(size)
			if max(decode.sharedBytes(), prefill.sharedBytes()) > smallest {
				t.Errorf("%+v or %+v takes too much", decode, prefill)
			}
		}
	}
	for _, family := range []*productFamily{plainFamily, eightBitFamily, fourBitFamily} {
		for _, tiling := range family.tilings() {
			if family.sharedBytes(tiling) > smallest {
				t.Errorf("%s%s takes too much", family.prefix, tiling.name)
			}
		}
	}
}

func TestRowsWithNoRoomForPartialsGiveTheSameBits(t *testing.T) {
	g := openOwnGPU(t, Options{BatchInvariant: true})
	g.hardware.Multiprocessors = 1
	c := attentionCase{8, 8, 8, 16, 520}
	h := newBench(t, g, device.Float16).history(c)
	h.store()
	last := [2]int{c.length - 1, c.length}
	want := h.attend(last)

	const rows = 28
	h.wantNear(h.attend(slices.Repeat([][2]int{last}, rows)...), slices.Repeat(want, rows), 0)
	if plan := h.queue.(*queue).step.attention[0]; len(plan.prefill.tiles) == 0 || plan.partials == 0 {
		t.Errorf("the step had %d prefill tiles and %d partials, and the test needs both", len(plan.prefill.tiles), plan.partials)
	}
}

// Beyond about 100,000 radians, sincosf reduces its argument in another way.
func TestLatePositionsRotateAsOnTheCPU(t *testing.T) {
	const rows, start, headSize = 4, 131_068, 32
	rotate := func(b *bench) []float32 {
		b.queue.Begin(b.cache(1, 128, 1, headSize), []device.Sequence{{Tokens: make([]int32, rows), Start: start, Blocks: make([]device.BlockID, 1024)}})
		qkv := b.filled(b.values(rows*3*headSize, 1), 3*headSize)
		b.queue.StoreKV(qkv, b.rotation(headSize/2, 1))
		return b.read(qkv, rows)
	}
	for dtype, tolerance := range tolerances {
		b := newBench(t, openGPU(t, Options{}), dtype)
		b.wantNear(rotate(b), rotate(newBench(t, openCPU(t), dtype)), tolerance)
	}
}

func TestAnInfiniteValueSpoilsTheTokensThatSeeIt(t *testing.T) {
	c := attentionCase{1, 1, 8, 16, 4}
	for latent, column := range map[int]int{0: c.qkvWidth() - 1, 6: c.headSize} {
		h := newBench(t, openGPU(t, Options{}), device.BFloat16).historyWith(c, attentionOptions{latent: latent})
		h.qkv[2*c.qkvWidth()+column] = float32(math.Inf(1))
		for i, x := range h.attend([2]int{0, c.length}) {
			if position := i / h.outWidth(); math.IsNaN(float64(x)) != (position >= 2) {
				t.Fatalf("with a latent of %d, position %d has the output %g", latent, position, x)
			}
		}
	}
}

func TestBlocksTravelBetweenCPUAndGPU(t *testing.T) {
	g, host := openGPU(t, Options{}), openCPU(t)
	for _, c := range []optionsCase{
		{attentionCase: attentionCase{2, 2, 16, 8, 21}}, {attentionCase: attentionCase{3, 1, 7, 16, 40}}, {attentionCase: attentionCase{4, 2, 32, 64, 100}},
		{attentionCase{2, 2, 48, 32, 70}, attentionOptions{fp8: true}}, {attentionCase{1, 1, 7, 8, 21}, attentionOptions{fp8: true}},
		{attentionCase{2, 1, 13, 32, 40}, attentionOptions{latent: 9}}, {attentionCase{1, 1, 48, 8, 21}, attentionOptions{latent: 32, fp8: true}},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			const dtype = device.Float16
			on := func(dev device.Device) *history {
				return newBench(t, dev, dtype).historyWith(c.attentionCase, c.attentionOptions)
			}
			here, there, fresh := on(g), on(host), on(g)
			if here.kv.Layout().String() != there.kv.Layout().String() {
				t.Fatalf("the layout is %s, and the CPU's %s", here.kv.Layout(), there.kv.Layout())
			}
			prompt, next := [2]int{0, c.length - 1}, [2]int{c.length - 1, c.length}
			exported := func(h *history) []byte {
				h.attend(prompt)
				data := make([]byte, len(h.blocks)*h.kv.Layout().PageBytes)
				check(t, h.kv.ReadBlocks(0, h.blocks, prompt[1], data))
				return data
			}
			data := exported(there)
			if !bytes.Equal(exported(here), data) {
				t.Error("the GPU exports other bytes than the CPU")
			}
			check(t, fresh.kv.WriteBlocks(0, fresh.blocks, data))
			fresh.wantNear(fresh.attend(next), there.attend(next), tolerances[dtype])
		})
	}
}

func TestEvery16BitValueRoundsToTheCPUsFloat8(t *testing.T) {
	c := attentionCase{1, 1, 512, 128, 128}
	for dtype := range tolerances {
		every := make([]uint16, 1<<16)
		for i := range every {
			every[i] = uint16(i)
		}
		// The sign of a NaN does not survive the way to the device.
		values := slices.DeleteFunc(dtype.Decode(bytesOf(every)), func(x float32) bool { return math.IsNaN(float64(x)) })
		stored := func(dev device.Device) []byte {
			h := newBench(t, dev, dtype).historyWith(c, attentionOptions{fp8: true})
			h.attention.ValueScale = 1
			for i, x := range append(values, float32(math.NaN())) {
				row := h.qkv[i/c.headSize*c.qkvWidth():]
				row[c.headSize+i%c.headSize], row[2*c.headSize+i%c.headSize] = x, x
			}
			h.store()
			data := make([]byte, h.kv.Layout().PageBytes)
			check(t, h.kv.ReadBlocks(0, h.blocks, c.length, data))
			return data
		}
		if !bytes.Equal(stored(openGPU(t, Options{})), stored(openCPU(t))) {
			t.Errorf("%s: the GPU stores other codes than the CPU", dtype)
		}
	}
}

func TestCopiesLargerThanAStagingBuffer(t *testing.T) {
	const blocks, blockSize = 67, 16
	b := newBench(t, openGPU(t, Options{}), device.BFloat16)
	kv, ids := b.cache(blocks, blockSize, 8, 128), b.shuffledBlocks(blocks)
	written, read := make([]byte, blocks*kv.Layout().PageBytes), make([]byte, blocks*kv.Layout().PageBytes)
	if len(written) <= kv.(*kvCache).staging.bytes {
		t.Fatal("the copy fits one staging buffer")
	}
	for i := 0; i < len(written); i += 61 {
		written[i] = byte(b.random.Uint32())
	}
	check(t, kv.WriteBlocks(0, ids, written))
	check(t, kv.ReadBlocks(0, ids, (blocks-1)*blockSize, read))
	clear(written[(blocks-1)*kv.Layout().PageBytes:])
	if !bytes.Equal(read, written) {
		t.Error("other bytes were read than written")
	}
	check(t, kv.Close())
	wantError(t, kv.ReadBlocks(0, ids, 0, read), "closed")
}
