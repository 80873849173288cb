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

// A history is one sequence's queries, keys and values, and a cache with room for them.
type history struct {
	*bench
	attentionCase
	kv     device.KVCache
	blocks []device.BlockID
	qkv    []float32
}

func (b *bench) history(c attentionCase) *history {
	blocks := b.shuffledBlocks(divideUp(c.length, c.blockSize))
	return &history{b, c, b.cache(len(blocks), c.blockSize, c.keyHeads, c.headSize), blocks, b.values(c.length*c.qkvWidth(), 2)}
}

// store caches the whole history, and computes no attention.
func (h *history) store() {
	h.queue.Begin(h.kv, []device.Sequence{{Tokens: make([]int32, h.length), Blocks: h.blocks}})
	h.queue.StoreKV(0, h.filled(h.qkv, h.qkvWidth()), nil)
	check(h, h.queue.Sync())
}

// attend computes, in one step, a sequence for each pair of first and end positions.
func (h *history) attend(ranges ...[2]int) []float32 {
	var sequences []device.Sequence
	var qkv []float32
	for _, r := range ranges {
		sequences = append(sequences, device.Sequence{Tokens: make([]int32, r[1]-r[0]), Start: r[0], Blocks: h.blocks})
		qkv = append(qkv, h.qkv[r[0]*h.qkvWidth():r[1]*h.qkvWidth()]...)
	}
	h.queue.Begin(h.kv, sequences)
	rows := len(qkv) / h.qkvWidth()
	in, out := h.filled(qkv, h.qkvWidth()), h.buffer(rows, h.outWidth())
	h.queue.StoreKV(0, in, nil)
	h.queue.Attend(0, out, in, h.scale())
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
	for c, dtype := range inBothFormats(attentionCases()) {
		all := [2]int{0, c.length}
		t.Run(fmt.Sprintf("%s/%+v", dtype, c), func(t *testing.T) {
			want := newBench(t, host, dtype).history(c).attend(all)
			t.Run("fast is near the CPU", func(t *testing.T) {
				h := newBench(t, fast, dtype).history(c)
				h.wantNear(h.attend(all), want, tolerances[dtype])
				h.checkAgainst(want, tolerances[dtype])
			})
			t.Run("invariant decode is prefill, bit for bit", func(t *testing.T) {
				h := newBench(t, invariant, dtype).history(c)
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
		for c, dtype := range inBothFormats(onHardware(
			[]attentionCase{{3, 1, 32, 16, 1026}, {1, 1, 64, 16, 1026}, {2, 1, 128, 16, 1026}}, attentionCase{32, 8, 128, 16, 9000},
		)) {
			t.Run(fmt.Sprintf("%s/%s/%+v", name, dtype, c), func(t *testing.T) {
				last := [2]int{c.length - turn, c.length}
				reference, h := newBench(t, openCPU(t), dtype).history(c), newBench(t, openGPU(t, opts), dtype).history(c)
				reference.store()
				h.store()
				got := h.attend(last)
				h.wantNear(got, reference.attend(last), tolerances[dtype])
				if plan := h.queue.(*queue).step.attention; len(plan.prefill.tiles) < 2 || plan.mergedRows != turn {
					t.Errorf("the step had %d tiles and merged %d rows", len(plan.prefill.tiles), plan.mergedRows)
				}
				if opts.BatchInvariant {
					h.wantNear(h.attend([2]int{last[0], last[0] + 1}), got[:c.outWidth()], 0)
				}
			})
		}
	}
}

func TestAttentionOfLlamaFillsTheGPU(t *testing.T) {
	g, heads := &gpu{hardware: &driver.Device{Multiprocessors: 132}}, headCounts{queries: 32, keys: 8}
	kv := &kvCache{shape: device.KVShape{Blocks: 1, BlockSize: 16}}
	for _, tokens := range []int{2, 64, 200, 512} {
		var s step
		check(t, s.plan(kv, []device.Sequence{{Tokens: make([]int32, tokens), Start: 32768, Blocks: make([]device.BlockID, 4096)}}))
		g.planAttention(&s, heads, false)
		blocks := 0
		for _, tile := range s.attention.prefill.tiles {
			blocks += fastPrefillShape.blocks(int(tile.tokens), heads)
		}
		if wanted := g.wantedPrefillBlocks(); blocks > wanted || blocks < wanted*3/4 {
			t.Errorf("%d tokens after 32k take %d blocks, where %d fit", tokens, blocks, wanted)
		}
		if tokens <= 64 {
			(&gpu{Options: Options{BatchInvariant: true}, hardware: g.hardware}).planAttention(&s, heads, false)
			if s.attention.mergedRows != tokens {
				t.Errorf("in invariant mode the keys of %d tokens are not split", tokens)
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
	if plan := h.queue.(*queue).step.attention; len(plan.prefill.tiles) == 0 || plan.partials == 0 {
		t.Errorf("the step had %d prefill tiles and %d partials, and the test needs both", len(plan.prefill.tiles), plan.partials)
	}
}

// Beyond about 100,000 radians, sincosf reduces its argument in another way.
func TestLatePositionsRotateAsOnTheCPU(t *testing.T) {
	const rows, start, headSize = 4, 131_068, 32
	rotate := func(b *bench) []float32 {
		b.queue.Begin(b.cache(1, 128, 1, headSize), []device.Sequence{{Tokens: make([]int32, rows), Start: start, Blocks: make([]device.BlockID, 1024)}})
		qkv := b.filled(b.values(rows*3*headSize, 1), 3*headSize)
		b.queue.StoreKV(0, qkv, keep[device.Vector](t)(b.NewVector(append(b.values(headSize/2-1, 1), 1))))
		return b.read(qkv, rows)
	}
	for dtype, tolerance := range tolerances {
		b := newBench(t, openGPU(t, Options{}), dtype)
		b.wantNear(rotate(b), rotate(newBench(t, openCPU(t), dtype)), tolerance)
	}
}

func TestAnInfiniteValueSpoilsTheTokensThatSeeIt(t *testing.T) {
	c := attentionCase{1, 1, 8, 16, 4}
	h := newBench(t, openGPU(t, Options{}), device.BFloat16).history(c)
	h.qkv[3*c.qkvWidth()-1] = float32(math.Inf(1))
	for i, x := range h.attend([2]int{0, c.length}) {
		if position := i / c.outWidth(); math.IsNaN(float64(x)) != (position >= 2) {
			t.Fatalf("position %d has the output %g", position, x)
		}
	}
}

func TestBlocksTravelBetweenCPUAndGPU(t *testing.T) {
	g, host := openGPU(t, Options{}), openCPU(t)
	for _, c := range []attentionCase{{2, 2, 16, 8, 21}, {3, 1, 7, 16, 40}, {4, 2, 32, 64, 100}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			const dtype = device.Float16
			here, there, fresh := newBench(t, g, dtype).history(c), newBench(t, host, dtype).history(c), newBench(t, g, dtype).history(c)
			if here.kv.Layout() != there.kv.Layout() {
				t.Fatalf("the layout is %s, and the CPU's %s", here.kv.Layout(), there.kv.Layout())
			}
			prompt, next := [2]int{0, c.length - 1}, [2]int{c.length - 1, c.length}
			exported := func(h *history) []byte {
				h.attend(prompt)
				data := make([]byte, len(h.blocks)*h.kv.BlockBytes())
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

func TestCopiesLargerThanAStagingBuffer(t *testing.T) {
	const blocks, blockSize = 67, 16
	b := newBench(t, openGPU(t, Options{}), device.BFloat16)
	kv, ids := b.cache(blocks, blockSize, 8, 128), b.shuffledBlocks(blocks)
	written, read := make([]byte, blocks*kv.BlockBytes()), make([]byte, blocks*kv.BlockBytes())
	if len(written) <= kv.(*kvCache).staging.bytes {
		t.Fatal("the copy fits one staging buffer")
	}
	for i := 0; i < len(written); i += 61 {
		written[i] = byte(b.random.Uint32())
	}
	check(t, kv.WriteBlocks(0, ids, written))
	check(t, kv.ReadBlocks(0, ids, (blocks-1)*blockSize, read))
	clear(written[(blocks-1)*kv.BlockBytes():])
	if !bytes.Equal(read, written) {
		t.Error("other bytes were read than written")
	}
	check(t, kv.Close())
	wantError(t, kv.ReadBlocks(0, ids, 0, read), "closed")
}
