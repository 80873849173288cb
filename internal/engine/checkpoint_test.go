package engine

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/device/cpu"
	"github.com/baton-serving/baton/internal/engine/kvtier"
	"github.com/baton-serving/baton/internal/engine/scheduler"
	"github.com/baton-serving/baton/internal/model"
	"github.com/baton-serving/baton/internal/request"
)

const checkpointBlockSize = 8

// startCheckpoint serves a small recurrent model over a disk tier in dir, and returns the function that stops it.
func startCheckpoint(t *testing.T, dir string, change func(*Config)) (*Engine, func()) {
	const poolBlocks = 128
	dev, err := cpu.Open(cpu.Options{Threads: 1})
	assert.NilError(t, err)
	m, err := model.Load("../model/testdata/qwen3_5", dev, model.Options{DType: "float32", MaxBatchTokens: 64})
	assert.NilError(t, err)
	kv, err := m.NewKVCache(poolBlocks, checkpointBlockSize)
	assert.NilError(t, err)
	tiers, err := kvtier.Open(kvtier.Config{KV: kv, Dir: dir, DiskBytes: 16 << 20, Log: slog.New(slog.DiscardHandler)})
	assert.NilError(t, err)
	ctx, stopTiers := context.WithCancel(t.Context())
	flushed := make(chan error, 1)
	go func() { flushed <- tiers.Run(ctx) }()
	e, stop := startEngine(t, m, func(cfg *Config) {
		cfg.KV, cfg.Tiers, cfg.Limits.VocabSize = kv, tiers, m.Config().VocabSize
		cfg.Scheduler = scheduler.Config{
			Blocks: poolBlocks, BlockSize: checkpointBlockSize, StateBlocks: kv.Layout().State.Blocks, MaxSequences: 4, MaxBatchTokens: 13,
			PrefixCaching: true, Observer: tiers.Changed, OnCached: tiers.Released,
		}
	}, change)
	return e, func() {
		assert.NilError(t, errors.Join(stop(), e.scheduler.Audit(nil)))
		stopTiers()
		assert.NilError(t, <-flushed)
		assert.NilError(t, dev.Close())
	}
}

// answer returns the tokens that follow a prompt, with their logprobs.
func answer(t *testing.T, e *Engine, prompt []int32) (tokens []int32, logprobs []float32, sources request.PromptSources) {
	req := &request.Request{Name: "r", Prompt: prompt, MaxTokens: 14, Sampling: request.DefaultSampling()}
	req.Sampling.Logprobs = true
	job, err := e.Submit(req)
	assert.NilError(t, err)
	for range req.MaxTokens {
		event, err := job.Next(t.Context())
		assert.NilError(t, err)
		tokens, logprobs = append(tokens, event.Token), append(logprobs, event.Logprob)
	}
	return tokens, logprobs, job.Sources()
}

// spoiledTiers lack one block, or else have it damaged.
type spoiledTiers struct {
	Tiers
	name  blockname.Name
	lacks bool
}

func (s spoiledTiers) Locate(name blockname.Name) (blockname.Medium, bool) {
	medium, found := s.Tiers.Locate(name)
	return medium, found && (name != s.name || !s.lacks)
}

func (s spoiledTiers) Read(ctx context.Context, name blockname.Name, dst []byte) error {
	if name == s.name {
		return kvtier.ErrDamaged
	}
	return s.Tiers.Read(ctx, name, dst)
}

func TestASnapshotGivesTheBitsThatComputingDoes(t *testing.T) {
	dir, prompt := t.TempDir(), make([]int32, 45)
	for i := range prompt {
		prompt[i] = int32(i * 7 % vocab)
	}
	// The last snapshots are after 40 and 56 tokens.
	first, stop := startCheckpoint(t, dir, func(*Config) {})
	output, _, _ := answer(t, first, prompt)
	turn := slices.Concat(prompt, output, prompt[:3])
	cold, stopCold := startCheckpoint(t, t.TempDir(), func(cfg *Config) { cfg.Scheduler.PrefixCaching = false })
	_, want, _ := answer(t, cold, turn)
	stopCold()
	assert.Assert(t, slices.Max(want) < 0)
	expect := func(e *Engine, sources request.PromptSources) {
		t.Helper()
		_, got, from := answer(t, e, turn)
		assert.DeepEqual(t, got, want)
		assert.Equal(t, from, sources)
	}
	expect(first, request.PromptSources{Cache: 56, Computed: 6})
	stop()

	part := blockname.Block{Prefix: blockname.Root([32]byte{}, ""), Group: 1, Index: 1}
	for run := range slices.Chunk(turn[:56], checkpointBlockSize) {
		part.Prefix = part.Prefix.Extend(run)
	}
	for _, test := range []struct {
		spoiled spoiledTiers
		want    request.PromptSources
	}{
		{spoiledTiers{}, request.PromptSources{Disk: 56, Computed: 6}},
		{spoiledTiers{name: part.Name(), lacks: true}, request.PromptSources{Disk: 40, Computed: 22}},
		{spoiledTiers{name: part.Name()}, request.PromptSources{Computed: 62}},
	} {
		restarted, stop := startCheckpoint(t, dir, func(cfg *Config) {
			test.spoiled.Tiers = cfg.Tiers
			cfg.Tiers = test.spoiled
		})
		expect(restarted, test.want)
		stop()
	}
}
