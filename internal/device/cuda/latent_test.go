package cuda

import (
	"fmt"
	"testing"

	"github.com/baton-serving/baton/internal/device"
)

var deepSeekLayer = device.KVLayer{Heads: 1, HeadSize: 576, Latent: 512}

// A latentCase computes its last tokens after cached ones, and then the last of them alone.
type latentCase struct {
	attentionCase
	latent, tokens int
	fp8            bool
}

// The small cases have DeepSeek's key across spans, in each format of cache, with fewer and more heads than a decode
// block takes. Then come a key that its kernels must pad, and a narrow one. The large cases are DeepSeek on one rank and on eight.
func latentCases() []latentCase {
	return onHardware([]latentCase{
		{attentionCase{2, 1, 576, 8, 259}, 512, 5, false},
		{attentionCase{1, 1, 576, 128, 40}, 512, 40, true},
		{attentionCase{17, 1, 576, 16, 259}, 512, 2, true},
		{attentionCase{1, 1, 515, 32, 35}, 501, 3, false},
		{attentionCase{17, 1, 14, 16, 259}, 10, 5, true},
	},
		latentCase{attentionCase{128, 1, 576, 16, 1100}, 512, 70, false},
		latentCase{attentionCase{16, 1, 576, 64, 9000}, 512, 40, true},
		latentCase{attentionCase{16, 1, 576, 16, 700}, 512, 700, false},
	)
}

func TestLatentAttention(t *testing.T) {
	host := openCPU(t)
	for c, dtype := range inBothFormats(latentCases()) {
		t.Run(fmt.Sprintf("%s/%+v", dtype, c), func(t *testing.T) {
			on := func(dev device.Device) *history {
				h := newBench(t, dev, dtype).historyWith(c.attentionCase, attentionOptions{latent: c.latent, fp8: c.fp8})
				h.store()
				return h
			}
			turn, last := [2]int{c.length - c.tokens, c.length}, [2]int{c.length - 1, c.length}
			want := on(host).attend(turn)
			for _, opts := range modes {
				h, tolerance := on(openGPU(t, opts)), tolerances[dtype]
				got := h.attend(turn)
				h.wantNear(got, want, tolerance)
				if opts.BatchInvariant {
					tolerance = 0
				}
				h.wantNear(h.attend(last), got[len(got)-h.outWidth():], tolerance)
			}
		})
	}
}

// The small cases cross tiles of rows and of weights, and have more steps than stages. The large ones are DeepSeek's.
func TestProductsOfHeads(t *testing.T) {
	type headsCase struct{ rows, heads, outputs, inputs, kept int }
	for c, dtype := range inBothFormats(onHardware(
		[]headsCase{{66, 2, 136, 8, 8}, {2, 1, 3, 259, 1}}, headsCase{300, 128, 512, 128, 64}, headsCase{300, 128, 128, 512, 0},
	)) {
		t.Run(fmt.Sprintf("%s/%+v", dtype, c), func(t *testing.T) {
			multiply := func(b *bench) []float32 {
				weight := b.matrix(device.MatrixShape{Rows: c.outputs, Columns: c.inputs, Experts: c.heads, Split: device.Split{Kind: device.ByExperts}})
				width, out := c.heads*(c.inputs+c.kept), b.buffer(c.rows, c.heads*(c.outputs+c.kept))
				b.queue.Begin(b.oneSequence(c.rows))
				b.queue.LinearHeads(out, b.filled(b.values(c.rows*width, 1), width), device.HeadLinear{Weight: weight, Kept: c.kept})
				return b.read(out, c.rows)
			}
			b := newBench(t, openGPU(t, Options{}), dtype)
			b.wantNear(multiply(b), multiply(newBench(t, openCPU(t), dtype)), tolerances[dtype])
		})
	}
}

func TestLatentAttentionFillsTheGPU(t *testing.T) {
	for _, heads := range []int{16, 64, 128} {
		for _, tokens := range []int{1, 64} {
			s, planner := plannedStep(t, Options{}, []device.KVLayer{deepSeekLayer}, heads, 32768, tokens)
			plan := s.attention[0]
			blocks := len(plan.decode.tiles)*planner.decode.blocks(1, planner.heads) +
				len(plan.prefill.tiles)*planner.prefill.blocks(plan.prefill.mostTokens, planner.heads)
			// One token with few heads is limited by the spans that a merge takes.
			if blocks < min(h100SMs*3/4, (maxSpans-4)*tokens) || blocks > 2*h100SMs {
				t.Errorf("%d tokens with %d heads take %d blocks after 32k", tokens, heads, blocks)
			}
			if reads := planner.decode.blocks(1, planner.heads); reads != divideUp(heads, 32) {
				t.Errorf("a token with %d heads reads its keys %d times", heads, reads)
			}
		}
	}
}
