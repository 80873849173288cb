package engine

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"gotest.tools/v3/assert"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/device/cpu"
	"github.com/baton-serving/baton/internal/engine/scheduler"
	"github.com/baton-serving/baton/internal/engine/speculate"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/model"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/sampler"
	"github.com/baton-serving/baton/internal/text/grammar"
)

// steadyRunner makes every step take the same time on a fake clock, so that any draft is worth a row.
type steadyRunner struct{ Runner }

func (r steadyRunner) Launch(kv device.KVCache, batch *model.Batch) (device.Pending, error) {
	pending, err := r.Runner.Launch(kv, batch)
	return lazyStep{work: func() ([]sampler.Drawn, error) {
		time.Sleep(time.Millisecond)
		return pending.Wait()
	}}, err
}

// erringRunner changes one draw in six.
type erringRunner struct {
	Runner
	random *rand.Rand
}

func (r erringRunner) Launch(kv device.KVCache, batch *model.Batch) (device.Pending, error) {
	pending, err := r.Runner.Launch(kv, batch)
	return lazyStep{work: func() ([]sampler.Drawn, error) {
		drawn, err := pending.Wait()
		for i := range drawn {
			if r.random.IntN(6) == 0 {
				drawn[i].Token = r.random.Int32N(vocab)
			}
		}
		return drawn, err
	}}, err
}

// speculating returns a change of config, and a count of the draft tokens that were accepted and rejected.
func speculating(t *testing.T, cfg speculate.Config) (change func(*Config), drafts func() (accepted, rejected int)) {
	registry := prometheus.NewRegistry()
	change = func(c *Config) {
		c.Runner, c.Speculation = steadyRunner{c.Runner}, &Speculation{speculate.New(cfg), metrics.NewSpeculation(registry, "m", cfg.MaxDrafts)}
	}
	return change, func() (int, int) {
		families, err := registry.Gather()
		assert.NilError(t, err)
		counts := map[string]int{}
		for _, family := range families {
			for _, series := range family.GetMetric() {
				counts[family.GetName()] += int(series.GetCounter().GetValue())
			}
		}
		accepted := counts["vllm:spec_decode_num_accepted_tokens_total"]
		assert.Equal(t, counts["vllm:spec_decode_num_accepted_tokens_per_pos_total"], accepted)
		return accepted, counts["vllm:spec_decode_num_draft_tokens_total"] - accepted
	}
}

const draftTestLength = 64

// variedRequest sets each field that a draw or an output's end depends on, now and then. Its bias
// keeps the output to a few tokens, so that it repeats itself and meets its stop tokens.
func variedRequest(random *rand.Rand) *request.Request {
	sometimes := func() bool { return random.IntN(4) == 0 }
	req := &request.Request{Name: "r", Choice: random.IntN(2), Priority: random.Int32N(2), Sampling: request.DefaultSampling()}
	for range 1 + random.IntN(24) {
		req.Prompt = append(req.Prompt, 10+random.Int32N(3))
	}
	req.MaxTokens = draftTestLength - len(req.Prompt) - random.IntN(2)*random.IntN(30)
	s := &req.Sampling
	s.Seed, s.Temperature, s.Logprobs, s.TopLogprobs = random.Int64(), []float64{0, 0, 0.3, 1}[random.IntN(4)], true, random.IntN(3)
	for _, change := range []func(){
		func() { s.TopK = 2 },
		func() { s.TopP = 0.6 },
		func() { s.MinP = 0.3 },
		func() { s.RepetitionPenalty = 1.1 },
		func() { s.FrequencyPenalty, s.PresencePenalty = 0.05, 0.2 },
		func() {
			s.LogitBias = []request.TokenBias{{Token: 7, Bias: 18}, {Token: 10, Bias: 20}, {Token: 11, Bias: 20}}
		},
		func() { req.StopTokens, req.MinTokens = []int32{7, 11}, random.IntN(req.MaxTokens) },
		func() { req.PromptLogprobs = new(1) },
		func() { req.Output = []int32{10, 11} },
		func() { req.StopTokens, req.Grammar = []int32{7}, grammar.Regex("regex", "ab(cab|cd?e)*z") },
	} {
		if sometimes() {
			change()
		}
	}
	return req
}

// answers sends the requests in groups of up to three, and returns what their clients could see.
func answers(t *testing.T, e *Engine, requests []*request.Request) (all [][]request.Event) {
	for group := range slices.Chunk(requests, 3) {
		var jobs []*Job
		for _, req := range group {
			job, err := e.Submit(req)
			assert.NilError(t, err)
			jobs = append(jobs, job)
		}
		for _, job := range jobs {
			var events []request.Event
			for event, err := job.Next(t.Context()); !errors.Is(err, io.EOF); event, err = job.Next(t.Context()) {
				assert.NilError(t, err)
				event.CachedTokens, event.Sources = 0, nil
				events = append(events, event)
			}
			all = append(all, events)
		}
	}
	return all
}

// openTiny loads one of the reference checkpoints, with a pool of blocksFor its layout.
func openTiny(t *testing.T, dev device.Device, name string, blocksFor func(*device.KVLayout) int) (*model.Model, device.KVCache) {
	m, err := model.Load(filepath.Join("..", "model", "testdata", name), dev, model.Options{MaxBatchTokens: speculate.ModelBatchTokens, MaxModelLen: draftTestLength})
	assert.NilError(t, err)
	layout, err := m.KVShape(1, 8).Layout()
	assert.NilError(t, err)
	kv, err := m.NewKVCache(blocksFor(layout), layout.BlockSize)
	assert.NilError(t, err)
	t.Cleanup(func() { assert.NilError(t, errors.Join(kv.Close(), m.Close())) })
	return m, kv
}

func TestSpeculationChangesNoEvent(t *testing.T) {
	dev, err := cpu.Open(cpu.Options{Threads: 1})
	assert.NilError(t, err)
	t.Cleanup(func() { assert.NilError(t, dev.Close()) })
	for seed, name := range []string{"llama-tied", "gpt-oss", "deepseek-v3", "qwen3_5"} {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		requests := make([]*request.Request, 36)
		for i := range requests {
			requests[i] = variedRequest(random)
		}
		// Three long requests do not fit either pool.
		served, kv := openTiny(t, dev, name, func(l *device.KVLayout) int { return 18*len(l.Groups) + 8*l.State.Blocks })
		small, smallKV := openTiny(t, dev, name, func(l *device.KVLayout) int { return 2 * speculate.WindowBlocks(l, draftTestLength) })
		onModel := func(cfg *Config) {
			layout := kv.Layout()
			cfg.KV, cfg.Vocabulary = kv, sync.OnceValue(letters)
			cfg.Limits = request.Limits{VocabSize: served.Config().VocabSize, MaxModelLen: draftTestLength, PoolTokens: draftTestLength}
			cfg.Scheduler.Blocks, cfg.Scheduler.BlockSize = layout.Blocks, layout.BlockSize
			cfg.Scheduler.Groups, cfg.Scheduler.StateBlocks = scheduler.GroupsOf(layout), layout.State.Blocks
		}
		serve := func(t *testing.T, changes ...func(*Config)) (events [][]request.Event) {
			e, stop := startEngine(t, served, append(changes, onModel)...)
			defer func() { assert.NilError(t, errors.Join(stop(), e.scheduler.Audit(nil))) }()
			return answers(t, e, requests)
		}
		want := serve(t)
		for method, cfg := range map[string]speculate.Config{
			"ngram":        {MaxDrafts: 9, MinMatch: 1},
			"draft_model":  {MaxDrafts: 5, Model: &speculate.Model{Runner: erringRunner{small, random}, KV: smallKV, Window: draftTestLength}},
			"short_window": {MaxDrafts: 5, Model: &speculate.Model{Runner: small, KV: smallKV, Window: 24}},
		} {
			t.Run(fmt.Sprint(name, "/", method), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					change, drafts := speculating(t, cfg)
					for i, got := range serve(t, change) {
						if !reflect.DeepEqual(got, want[i]) {
							t.Fatalf("the answer to %+v differs:\n%v, not\n%v", requests[i], got, want[i])
						}
					}
					accepted, rejected := drafts()
					if min(accepted, rejected) < 20 {
						t.Errorf("only %d drafts were accepted and %d rejected", accepted, rejected)
					}
				})
			})
		}
	}
}

// fakeKV has only a layout.
type fakeKV struct{ device.KVCache }

func (fakeKV) Layout() *device.KVLayout {
	return &device.KVLayout{KVShape: device.KVShape{Blocks: blocks, BlockSize: blockSize}, Groups: make([]device.KVGroup, 1)}
}

func TestDraftsAndStepsThatRunAheadTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random, runner := rand.New(rand.NewPCG(1, 0)), &lazyDevice{runsAhead: true}
		small := &speculate.Model{Runner: erringRunner{&lazyDevice{}, rand.New(rand.NewPCG(2, 0))}, KV: fakeKV{}, Window: blocks * blockSize}
		change, drafts := speculating(t, speculate.Config{MaxDrafts: 4, Model: small})
		e, stop := startEngine(t, runner, change)
		for range 40 {
			job, err := e.Submit(randomRequest(random))
			assert.NilError(t, err)
			readAndCheck(t, job, random.IntN(80))
		}
		assert.NilError(t, errors.Join(stop(), e.scheduler.Audit(nil)))
		if accepted, rejected := drafts(); min(accepted, rejected, runner.carries) < 10 {
			t.Errorf("%d drafts were accepted and %d rejected, and %d tokens were carried", accepted, rejected, runner.carries)
		}
	})
}
