package model_test

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"reflect"
	"testing"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/device/cuda"
	"github.com/baton-serving/baton/internal/device/parallel"
	"github.com/baton-serving/baton/internal/model"
	"github.com/baton-serving/baton/internal/nvidia/driver"
	"github.com/baton-serving/baton/internal/nvidia/driver/gputest"
	"github.com/baton-serving/baton/internal/sampler"
	"github.com/baton-serving/baton/internal/testkit/standin"
)

// A transcript is all that a model computes for three requests.
type transcript struct {
	// logits are those of the prompts' step, of two steps with a few tokens for each request, and of one decode step.
	logits []float32
	draws  [][]sampler.Result
	kv     []byte
}

// transcribe runs the prompts in chunks, and then decodes with graphs and carried tokens.
func transcribe(t *testing.T, dir string, dev device.Device, gpus []device.Device, opts model.Options) (got transcript) {
	const blockSize, steps = 8, 4
	opts.Dummy, opts.MaxBatchTokens, opts.MaxLogitRows = true, 32, 4
	m, all := load(t, dir, dev, opts), newGenerations()
	inTable := blocksFor(t, m, 32, blockSize)
	blocksEach := inTable + stateBlocks(t, m, blockSize)
	kv, loaded := newCache(t, m, len(all)*blocksEach, blockSize), allocatedOn(t, gpus)
	var prompts model.Batch
	for i, g := range all {
		own := blockRange(i*blocksEach, blocksEach)
		g.blocks, g.state, g.Prompt = own[:inTable], own[inTable:], make([]int32, []int{19, 2, 6}[i])
		for j := range g.Prompt {
			g.Prompt[j] = int32((i + 1 + j) * 7919 % m.Config().VocabSize)
		}
		prompts.Sequences = append(prompts.Sequences, model.Sequence{Tokens: g.Prompt[:len(g.Prompt)-1], Blocks: g.blocks, State: g.state, LogitRows: 1}.SavingInPlace())
		g.Prompt, g.Output = g.Prompt[:len(g.Prompt)-1], g.Prompt[len(g.Prompt)-1:]
	}
	decode, _ := nextStep(all)
	// These save no state, and the steps after them overwrite their KV.
	ahead := func(tokensAndLogits ...[2]int) *model.Batch {
		batch := &model.Batch{}
		for i, counts := range tokensAndLogits {
			s := decode.Sequences[i]
			s.Tokens, s.LogitRows, s.Saves = all[0].Prompt[:counts[0]], counts[1], nil
			batch.Sequences = append(batch.Sequences, s)
		}
		return batch
	}
	for _, batch := range []*model.Batch{&prompts, ahead([2]int{2, 1}, [2]int{3, 3}), ahead([2]int{1, 1}, [2]int{2, 1}, [2]int{2, 1}), decode} {
		logits, err := m.Logits(kv, batch)
		check(t, err)
		got.logits = append(got.logits, logits...)
	}
	drawAhead(t, m, kv, all, steps)
	for _, g := range all {
		got.draws, got.kv = append(got.draws, g.results), append(got.kv, readKV(t, kv, g.blocks, len(g.Prompt)+steps, g.state...)...)
	}
	if now := allocatedOn(t, gpus); now != loaded {
		t.Errorf("serving took the GPUs from %d bytes to %d", loaded, now)
	}
	if failures := gpus[0].(device.GPU).Fallbacks().GraphCapture; failures > 0 {
		t.Errorf("%d graphs could not be captured", failures)
	}
	return got
}

func allocatedOn(t *testing.T, gpus []device.Device) (bytes int64) {
	for _, gpu := range gpus {
		_, _, ours, err := gpu.(device.GPU).Memory()
		check(t, err)
		bytes += ours
	}
	return bytes
}

// A ranksCase is a family, with eight heads, and the sizes at which to run it.
type ranksCase struct {
	family string
	opts   model.Options
	// edits make it wider. At a width of 512 products are split, and a GPU that works alone fuses their sums with the next kernel.
	edits string
	// The usual sizes are run by every test run. Hardware, and BATON_TEST_EVERY_SIZE=1, run all.
	usual []int
}

// run compares each size with one GPU that uses no graphs.
func (c ranksCase) run(t *testing.T, opts cuda.Options, compare func(t *testing.T, got, want transcript)) {
	sizes := c.usual
	if standin.Real() || os.Getenv("BATON_TEST_EVERY_SIZE") == "1" {
		sizes = device.RankCounts[1:]
	}
	if len(sizes) == 0 {
		return
	}
	name := c.family
	if c.opts.ExpertParallel {
		name += " with whole experts"
	}
	t.Run(name, func(t *testing.T) {
		standin.OnGPUs(t, device.MaxRanks, func() {
			dir := withEightHeads(t, c.family)
			if c.edits != "" {
				editConfig(t, dir, c.edits)
			}
			eager := opts
			eager.EnforceEager = true
			alone := openGPU(t, eager)
			want := transcribe(t, dir, alone, []device.Device{alone}, c.opts)
			for _, ranks := range sizes {
				t.Run(fmt.Sprint(ranks, " ranks"), func(t *testing.T) {
					opts.Log = warningsTo(t)
					group, err := cuda.OpenGroup(opts, ranks)
					check(t, err)
					t.Cleanup(func() { check(t, group.Close()) })
					compare(t, transcribe(t, dir, parallel.New(group), group.Ranks(), c.opts), want)
				})
			}
		})
	})
}

// keepContexts saves hardware from creating every GPU's context again for each case, which is slow.
func keepContexts(t *testing.T) {
	if !standin.Real() {
		return
	}
	libcuda, err := driver.Load()
	check(t, err)
	for ordinal := range min(libcuda.DeviceCount, device.MaxRanks) {
		gputest.Open(t, ordinal)
	}
}

func TestGPURanksChangeNoBit(t *testing.T) {
	keepContexts(t)
	wholeExperts := model.Options{ExpertParallel: true}
	for _, c := range []ranksCase{
		{family: "llama-tied", edits: `{"hidden_size": 512}`, usual: []int{2}},
		{family: "gpt2"},
		{family: "qwen3-moe", usual: []int{4}},
		{family: "mxfp4-gpt-oss", opts: wholeExperts, edits: `{"num_local_experts": 9}`, usual: []int{8}},
		{family: "gemma3", opts: model.Options{DType: "float16", KVDType: "fp8"}, usual: []int{4}},
		{family: "int4-compressed", usual: []int{2}},
		{family: "minimax-m2", opts: wholeExperts, edits: `{"num_local_experts": 8}`},
		{family: "gemma4"},
		{family: "granite-moe", opts: model.Options{Quantization: model.Int4}, usual: []int{2}},
		{family: "qwen3_5", usual: []int{2}},
		{family: "qwen3-next", opts: model.Options{DType: "float16"}},
		{family: "deepseek-v3", opts: model.Options{KVDType: "fp8"}, usual: []int{2}},
		{family: "int4-kimi-k25"},
	} {
		c.run(t, cuda.Options{BatchInvariant: true}, func(t *testing.T, got, want transcript) {
			if !sameBits(got.logits, want.logits) || !reflect.DeepEqual(got.draws, want.draws) {
				t.Errorf("the logits are off by %g, and the draws are\n%v, not\n%v", relativeError(got.logits, want.logits), got.draws, want.draws)
			}
			if !bytes.Equal(got.kv, want.kv) {
				t.Error("the KV differs")
			}
		})
	}
}

func TestGPURanksAgreeWithinRoundingInFastMode(t *testing.T) {
	const tolerance = 0.01 // of the logits' root mean square
	c := ranksCase{family: "granite-moe", opts: model.Options{DType: "float16"}, usual: []int{2}}
	c.run(t, cuda.Options{}, func(t *testing.T, got, want transcript) {
		if off := relativeError(got.logits, want.logits); math.IsNaN(off) || off > tolerance {
			t.Errorf("the logits are off by %g", off)
		}
	})
}
