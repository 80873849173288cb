package engine

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/engine/scheduler"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/model"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/sampler"
	"github.com/baton-serving/baton/internal/text/grammar"
)

const (
	blocks, blockSize = 24, 4
	vocab             = 50
)

// follows is the test's model: the next token depends on every one before it.
func follows(tokens []int32, position int) int32 {
	sum := uint32(position)
	for _, token := range tokens {
		sum = sum*31 + uint32(token)
	}
	return int32(sum >> 3 % vocab)
}

// lazyDevice keeps each token in its KV slot and reads them back through the
// block table. Like a GPU, it works only when it is waited for.
type lazyDevice struct {
	runsAhead bool
	failure   error
	slots     [blocks * blockSize]int32
	previous  []sampler.Drawn
	carries   int
	// layers is how many a step reports as done.
	layers int
}

func (d *lazyDevice) block(id device.BlockID) []int32 { return d.slots[id*blockSize:][:blockSize] }

func (d *lazyDevice) RunsAhead() bool { return d.runsAhead }

// lazyStep does its work in Wait.
type lazyStep struct {
	sampler.Logits
	work func() ([]sampler.Drawn, error)
}

func (s lazyStep) Wait() ([]sampler.Drawn, error) { return s.work() }

func (d *lazyDevice) Launch(_ device.KVCache, batch *model.Batch) (device.Pending, error) {
	draws, carried := batch.Draws, batch.Carried
	sequences := slices.Clone(batch.Sequences)
	for i := range sequences {
		sequences[i].Tokens, sequences[i].Blocks = slices.Clone(sequences[i].Tokens), slices.Clone(sequences[i].Blocks)
	}
	if carried != nil && slices.ContainsFunc(draws, func(draw sampler.Input) bool { return draw.Sampling.Penalizes() || draw.NeedsHost() }) {
		return nil, errors.New("a draw that cannot run ahead was asked for with a token missing")
	}
	return lazyStep{work: func() ([]sampler.Drawn, error) {
		var drawn []sampler.Drawn
		for i, seq := range sequences {
			if carried != nil {
				seq.Tokens[0] = d.previous[carried[i]].Token
				d.carries++
			}
			known := d.compute(seq)
			d.recur(seq, known)
			for end := len(known) - seq.LogitRows + 1; end <= len(known); end++ {
				drawn = append(drawn, drawAfter(known[:end], draws[len(drawn)]))
			}
		}
		for layer := range d.layers {
			batch.LayerDone(layer)
		}
		d.previous = drawn
		return drawn, d.failure
	}}, nil
}

// drawAfter ranks a given token by the tokens up to it, and otherwise draws the
// first allowed token from the one that follows.
func drawAfter(known []int32, draw sampler.Input) sampler.Drawn {
	if draw.Given != nil {
		return sampler.Drawn{Result: sampler.Result{Rank: int(follows(known, int(*draw.Given)))}}
	}
	token := follows(known, len(draw.Output))
	for draw.Allowed != nil && !grammar.Mask(draw.Allowed).Has(token) {
		token = (token + 1) % vocab
	}
	return sampler.Drawn{Result: sampler.Result{Token: token}}
}

func (d *lazyDevice) compute(seq device.Sequence) (known []int32) {
	for position := range seq.Start + len(seq.Tokens) {
		slot := &d.slots[int(seq.Blocks[position/blockSize])*blockSize+position%blockSize]
		if position >= seq.Start {
			*slot = seq.Tokens[position-seq.Start]
		}
		known = append(known, *slot)
	}
	return known
}

// startEngine returns an engine and the function that stops it.
func startEngine(t *testing.T, runner Runner, changes ...func(*Config)) (*Engine, func() error) {
	cfg := Config{
		Runner: runner, Limits: request.Limits{VocabSize: vocab, MaxModelLen: 1000, PoolTokens: blocks * blockSize},
		Scheduler: scheduler.Config{Blocks: blocks, BlockSize: blockSize, MaxSequences: 4, MaxBatchTokens: 16, PrefixCaching: true},
		Metrics:   metrics.NewWorker(prometheus.NewRegistry(), metrics.WorkerInfo{MaxModelLen: 1000}), Log: slog.New(slog.DiscardHandler),
	}
	for _, change := range changes {
		change(&cfg)
	}
	e := New(cfg)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- e.Run(ctx) }()
	return e, func() error { cancel(); return <-ended }
}

func randomRequest(random *rand.Rand) *request.Request {
	req := &request.Request{Name: "r", MaxTokens: 1 + random.IntN(50), StopTokens: []int32{7}, Sampling: request.DefaultSampling()}
	for range 1 + random.IntN(40) {
		req.Prompt = append(req.Prompt, int32(random.IntN(12)/11))
	}
	if random.IntN(10) == 0 {
		req.Sampling.PresencePenalty = 1
	}
	if req.Priority = random.Int32N(3); random.IntN(4) == 0 {
		req.PromptLogprobs = new(0)
	}
	return req
}

// readAndCheck reads up to limit tokens, each of which must be the model's.
func readAndCheck(t *testing.T, job *Job, limit int) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	defer job.Cancel(request.FinishAbort)
	known := slices.Clone(job.req.Prompt)
	for position := range limit {
		want := request.Event{Position: position, Token: follows(known, position)}
		if want.Token == 7 {
			want.Finish = request.FinishStop
		} else if position+1 == job.req.MaxTokens {
			want.Finish = request.FinishLength
		}
		got, err := job.Next(ctx)
		if err != nil || got.Position != want.Position || got.Token != want.Token || got.Finish != want.Finish {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
			return
		}
		if position == 0 && job.req.PromptLogprobs != nil {
			checkScores(t, known, got.Prompt)
		}
		if known = append(known, got.Token); got.Finish != request.NotFinished {
			if _, err := job.Next(ctx); !errors.Is(err, io.EOF) {
				t.Errorf("after the last token: %v", err)
			}
			return
		}
	}
}

func checkScores(t *testing.T, prompt []int32, got []request.PromptLogprob) {
	var want []request.PromptLogprob
	for i := 1; i < len(prompt); i++ {
		want = append(want, request.PromptLogprob{Rank: int(follows(prompt[:i], int(prompt[i])))})
	}
	if !slices.EqualFunc(got, want, func(a, b request.PromptLogprob) bool { return a.Rank == b.Rank }) {
		t.Errorf("the prompt's scores are %v, want %v", got, want)
	}
}

func TestEveryRequestGetsItsOwnTokens(t *testing.T) {
	for _, test := range []struct {
		runsAhead   bool
		stateBlocks int
	}{{false, 0}, {true, 0}, {false, 1}, {true, 1}} {
		runsAhead := test.runsAhead
		runner := &lazyDevice{runsAhead: runsAhead}
		e, stop := startEngine(t, runner, func(cfg *Config) { cfg.Scheduler.StateBlocks = test.stateBlocks })
		var clients sync.WaitGroup
		for client := range uint64(6) {
			clients.Go(func() {
				random := rand.New(rand.NewPCG(client, 0))
				for range 150 {
					if job, err := e.Submit(randomRequest(random)); err != nil {
						t.Error(err)
					} else {
						readAndCheck(t, job, random.IntN(80))
					}
				}
			})
		}
		clients.Wait()
		if err := errors.Join(stop(), e.scheduler.Audit(nil)); err != nil || len(e.live) > 0 {
			t.Errorf("%v; %d ids are still live", err, len(e.live))
		}
		if (runner.carries > 0) != runsAhead {
			t.Errorf("%d tokens were carried with runsAhead %v", runner.carries, runsAhead)
		}
	}
}

func TestADeviceFailureEndsEveryRequestSoThatItCanGoElsewhere(t *testing.T) {
	e, stop := startEngine(t, &lazyDevice{failure: errors.New("illegal address")})
	req := randomRequest(rand.New(rand.NewPCG(1, 0)))
	job, err := e.Submit(req)
	if err != nil {
		t.Fatal(err)
	}
	failure := request.AsError(job.Err())
	if failure.Kind != request.KindUnavailable || !strings.Contains(failure.Message, "illegal address") || stop() == nil {
		t.Errorf("the request ended with %+v", failure)
	}
	if _, err := e.Submit(req); err == nil {
		t.Error("a dead engine accepted a request")
	}
}
