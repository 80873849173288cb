package cuda

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/device/devicetest"
	"github.com/baton-serving/baton/internal/nvidia/driver"
)

func TestGraphsChangeNoBit(t *testing.T) {
	eager := openGPU(t, Options{BatchInvariant: true, EnforceEager: true})
	devicetest.SameBits(t, eager, openGPU(t, Options{BatchInvariant: true}), []device.DType{device.BFloat16})
}

func TestOneGraphServesABucketAtEveryLength(t *testing.T) {
	for _, window := range []int{0, 100} {
		t.Run(fmt.Sprint("window ", window), func(t *testing.T) { checkOneGraph(t, attentionOptions{window: window}) })
	}
}

func checkOneGraph(t *testing.T, options attentionOptions) {
	c := attentionCase{2, 1, 16, 16, 500}
	for eager, want := range map[bool]int{false: 1, true: 0} {
		h := newBench(t, openGPU(t, Options{EnforceEager: eager}), device.Float16).historyWith(c, options)
		whole := h.attend([2]int{0, c.length})
		in, out := h.buffer(4, c.qkvWidth()), h.buffer(4, c.outWidth())
		for _, positions := range [][]int{{499, 400, 300, 200}, {0, 1, 2}, {31, 450, 32}} {
			var sequences []device.Sequence
			var qkv, expected []float32
			for _, p := range positions {
				sequences = append(sequences, h.sequence(p, p+1))
				qkv = append(qkv, h.qkv[p*c.qkvWidth():][:c.qkvWidth()]...)
				expected = append(expected, whole[p*c.outWidth():][:c.outWidth()]...)
			}
			h.queue.Begin(h.kv, sequences)
			h.queue.Write(in, qkv)
			h.queue.StoreKV(in, h.attention)
			h.queue.Attend(out, in, h.attention)
			h.wantNear(h.read(out, len(positions)), expected, tolerances[h.dtype])
		}
		if got := len(h.queue.(*queue).graphs.known); got != want {
			t.Errorf("EnforceEager %v: got %d graphs, want %d", eager, got, want)
		}
	}
}

// A chunkAt is some of a history's tokens, and the number of them that keep their logits.
type chunkAt struct{ start, tokens, kept int }

// attendKept is the last layer's attention over a stored history. It returns all steps' kept rows.
func (h *history) attendKept(steps [][]chunkAt) (outputs []float32) {
	const maxRows = 8
	width := h.qkvWidth()
	if h.layer().IsLatent() {
		width = h.heads * h.headSize
	}
	q, in, out := h.queue.(*queue), h.buffer(maxRows, width), h.buffer(maxRows, h.outWidth())
	check(h, q.Reserve(device.Workload{Rows: maxRows, LogitRows: maxRows, Length: h.length, Heads: h.heads, KV: h.kv.Layout().KVShape}))
	for _, chunks := range steps {
		var sequences []device.Sequence
		var rows []float32
		kept := 0
		for _, c := range chunks {
			s := h.sequence(c.start, c.start+c.tokens)
			s.LogitRows = c.kept
			sequences, kept = append(sequences, s), kept+c.kept
			for token := range c.tokens {
				rows = append(rows, h.qkv[(c.start+token)*h.qkvWidth():][:width]...)
			}
		}
		q.Begin(h.kv, sequences)
		q.Write(in, rows)
		q.KeepLogitRows(in)
		q.Attend(out, in, h.attention)
		outputs = append(outputs, h.read(out, kept)...)
	}
	return outputs
}

func TestShortSequencesOfAnyShapeShareAGraph(t *testing.T) {
	// Some of these cross the end of a span, and some the start of a window's.
	drafts := [][]chunkAt{
		{{253, 6, 6}, {0, 2, 2}},
		{{9, 1, 1}, {291, 4, 4}},
		{{1, 1, 1}, {2, 1, 1}, {3, 1, 1}, {40, 1, 1}, {256, 1, 1}},
	}
	handOffs := [][]chunkAt{
		{{255, 2, 1}, {7, 1, 1}, {0, 2, 1}},
		{{30, 1, 1}, {254, 3, 3}, {60, 4, 0}},
	}
	for _, c := range []optionsCase{
		{attentionCase{4, 1, 32, 16, 300}, attentionOptions{}},
		{attentionCase{6, 2, 32, 8, 300}, attentionOptions{window: 38, sinks: true, fp8: true}},
		{attentionCase{2, 1, 256, 16, 300}, attentionOptions{window: 20}},
		{attentionCase{2, 1, 576, 16, 300}, attentionOptions{latent: 512}},
		{attentionCase{17, 1, 14, 16, 300}, attentionOptions{latent: 10}},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			run := func(opts Options) (*history, []float32) {
				h := newBench(t, openGPU(t, opts), device.Float16).historyWith(c.attentionCase, c.attentionOptions)
				h.store()
				return h, h.attendKept(slices.Concat(drafts, handOffs))
			}
			_, want := run(Options{BatchInvariant: true, EnforceEager: true})
			for opts, tolerance := range map[Options]float64{{BatchInvariant: true}: 0, {}: tolerances[device.Float16]} {
				h, got := run(opts)
				h.wantNear(got, want, tolerance)
				if graphs := len(h.queue.(*queue).graphs.known); graphs != 2 {
					t.Errorf("%+v: got %d graphs, want one that keeps every row and one that drops some", opts, graphs)
				}
			}
		})
	}
}

func TestTheLaunchesOfAGraphOnAnH100(t *testing.T) {
	const rows, heads = 256, 32
	plan := func(opts Options, tokens, start int) (*attentionPlan, *attentionPlanner) {
		s, planner := plannedStep(t, opts, device.FullLayers(1, 8, 128), heads, start, tokens)
		sequence := device.Sequence{Tokens: make([]int32, tokens), Start: start, Blocks: s.blocks[:len(s.blocks):len(s.blocks)]}
		check(t, s.plan(s.kv, slices.Repeat([]device.Sequence{sequence}, rows/tokens)))
		s.launchFor(s.fitsGraph())
		(&gpu{Options: opts, hardware: &driver.Device{Multiprocessors: h100SMs}}).planAttention(s, 0, heads)
		return &s.attention[0], planner
	}
	for _, tokens := range []int{1, 2, 5, device.MaxGraphTokens} {
		p, planner := plan(Options{}, tokens, 30000)
		if blocks := planner.decode.blocks(p.decode.mostTokens, planner.heads); blocks != 8 || len(p.decode.tiles) != rows+planner.wantedDecodeTiles || len(p.prefill.tiles) > 0 {
			t.Errorf("%d tokens each: %d decode tiles of %d blocks, and %d prefill tiles", tokens, len(p.decode.tiles), blocks, len(p.prefill.tiles))
		}
		if p, _ = plan(Options{BatchInvariant: true}, tokens, 30000); len(p.prefill.tiles) != rows {
			t.Errorf("%d tokens each: the rows that have no room for their spans take %d tiles, want %d", tokens, len(p.prefill.tiles), rows)
		}
	}
}

// flakyWork fails as often as it is told to, and counts the other calls.
type flakyWork struct {
	to             driver.Pointer
	failures, runs int
}

func (w *flakyWork) enqueue(stream *driver.Stream) error {
	if w.failures > 0 {
		w.failures--
		return errors.New("no capture today")
	}
	w.runs++
	return stream.Memset(w.to, 1, 1)
}

func TestAFailedCaptureIsCountedAndTriedAgain(t *testing.T) {
	var logged bytes.Buffer
	g := openOwnGPU(t, Options{Log: slog.New(slog.NewTextHandler(&logged, nil))})
	q := newBench(t, g, device.Float16).queue.(*queue)
	w := &flakyWork{to: keep[*allocation](t)(g.allocate("a byte", 1)).memory.Pointer()}
	for failures, pause := range []int{firstCapturePause, 2 * firstCapturePause} {
		w.failures, w.runs = 1, 0
		for range 1 + pause {
			check(t, q.graphs.run(g, q.stream, []work{w}))
		}
		if counted := g.Fallbacks().GraphCapture; w.runs != 1+pause || len(q.graphs.known) != 0 || counted != int64(failures+1) {
			t.Fatalf("%d of %d steps ran, with %d graphs and %d failures counted", w.runs, 1+pause, len(q.graphs.known), counted)
		}
	}
	check(t, q.graphs.run(g, q.stream, []work{w}))
	if len(q.graphs.known) != 1 || strings.Count(logged.String(), "no capture today") != 2 {
		t.Errorf("there are %d graphs, and the log says %s", len(q.graphs.known), &logged)
	}
}
