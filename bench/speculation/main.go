// Command speculation measures what speculative decoding gains, and what it costs where it
// cannot gain. docs/reference/results.md has its method. It fails if a target is missed.
package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/pflag"

	"github.com/baton-serving/baton/bench/internal/comparison"
	"github.com/baton-serving/baton/bench/internal/harness"
	"github.com/baton-serving/baton/bench/internal/llamaserver"
	"github.com/baton-serving/baton/bench/internal/rig"
	"github.com/baton-serving/baton/bench/internal/summary"
)

const streams = 16

var (
	copying = workload{batches: oneByOne(copyingTasks), maxTokens: 160}
	// A small model soon repeats itself when it is greedy, so free text is sampled.
	sampledChat = workload{batches: oneByOne(freeTasks[:4]), temperature: 0.7, maxTokens: 96}
	greedyChat  = workload{batches: oneByOne(freeTasks[:4]), maxTokens: 96}
	freeBatch   = workload{batches: [][]string{freeTasks[:streams]}, temperature: 0.7, maxTokens: 64}
	copyBatch   = workload{batches: [][]string{slices.Repeat(copyingTasks, 3)[:streams]}, temperature: 0.7, maxTokens: 64}
)

// The sides, by their place in bench.sides.
const (
	plain = iota
	ngram
	draft
	llama
)

// A trial compares sides on one workload. Those of a workload share its rounds.
type trial struct {
	work         string
	workload     *workload
	ours, theirs int
	atLeast      float64
}

var trials = []trial{
	{"Speculation by n-grams, editing and quoting", &copying, ngram, plain, 2},
	{"Speculation by n-grams, editing and quoting", &copying, ngram, llama, 1},
	{"Speculation by n-grams, free text", &sampledChat, ngram, plain, 0.97},
	{"Speculation by n-grams, 16 streams of free text", &freeBatch, ngram, plain, 0.97},
	{"Speculation by n-grams, 16 streams of editing and quoting", &copyBatch, ngram, plain, 0.97},
	{"Speculation by a draft model, greedy chat", &greedyChat, draft, plain, 1.2},
	{"Speculation by a draft model, sampled chat", &sampledChat, draft, plain, 0},
}

type bench struct {
	rounds      int
	peer        llamaserver.Peer
	peerSetting string
	sides       [llama + 1]side
	// trials leaves out those of a peer that was not given. rates has each one's ours and theirs, round by round.
	trials []trial
	rates  [][2][]float64
}

func main() {
	var b bench
	b.peer.Register(pflag.CommandLine)
	pflag.IntVar(&b.rounds, "rounds", 3, "rounds that count")
	model := pflag.String("model", "HuggingFaceTB/SmolLM2-360M-Instruct", "a Hugging Face name or a folder")
	draftModel := pflag.String("draft-model", "HuggingFaceTB/SmolLM2-135M-Instruct", "a smaller model with the same vocabulary")
	quantization := pflag.String("draft-quantization", "int4", "of the draft model")
	jsonPath := pflag.String("json", "", "also write every round to this file")
	rig.Main("speculation", func(ctx context.Context, setup harness.Setup, r *rig.Rig) error {
		if b.rounds < 1 {
			return fmt.Errorf("--rounds must be at least 1, got %d", b.rounds)
		}
		var workers []*rig.Process
		for i, config := range []string{plain: "null", ngram: `{"method": "ngram"}`, draft: fmt.Sprintf(`{"model": %q, "quantization": %q}`, *draftModel, *quantization)} {
			name := []string{plain: "plain", ngram: "ngram", draft: "draft_model"}[i]
			worker, err := r.Start(ctx, name, "serve", *model, "--device", "cpu", "--port", "0", "--speculative-config", config)
			if err != nil {
				return err
			}
			workers, b.sides[i] = append(workers, worker), side{name: name, url: worker.API.URL, exact: true}
		}
		tuning, err := b.preparePeer(ctx, *model)
		if err != nil {
			return err
		}
		defer b.peer.Close()
		rows, err := b.measure(ctx)
		if err != nil {
			return err
		}
		acceptance, err := acceptanceTable(ctx, workers[ngram:], b.sides[ngram:])
		tables := append([]summary.Table{comparison.Table(rows), acceptance}, tuning...)
		return errors.Join(err, setup.Publish("speculation", *model, tables...), comparison.Save(*jsonPath, rows), comparison.Missed(rows))
	})
}

func (b *bench) preparePeer(ctx context.Context, model string) ([]summary.Table, error) {
	b.trials = slices.Clone(trials)
	if b.peer.Program == "" {
		harness.Progress("No --llama-server was given, so llama.cpp is left out")
		b.trials = slices.DeleteFunc(b.trials, func(t trial) bool { return t.theirs == llama })
		return nil, nil
	}
	if err := b.peer.Prepare(ctx, model); err != nil {
		return nil, err
	}
	best, tried, err := tunePeer(ctx, &b.peer, copying)
	if err != nil {
		b.peer.Close()
	}
	b.peerSetting = best
	return []summary.Table{tried}, err
}

func (b *bench) measure(ctx context.Context) (rows []comparison.Row, err error) {
	// One token of each prompt fills the prefix caches, so that no batch decodes beside a long prefill.
	warmUp := workload{batches: [][]string{slices.Concat(copyingTasks, freeTasks)}, maxTokens: 1}
	if _, err := warmUp.rates(ctx, 0, b.sides[:llama]...); err != nil {
		return nil, err
	}
	b.rates = make([][2][]float64, len(b.trials))
	for round := range b.rounds {
		harness.Progress("round %d of %d", round+1, b.rounds)
		if b.peerSetting == "" {
			err = b.round(ctx, round)
		} else {
			err = withPeer(ctx, &b.peer, b.peerSetting, func(ctx context.Context, s side) error {
				b.sides[llama] = s
				return b.round(ctx, round)
			})
		}
		if err != nil {
			return nil, err
		}
	}
	for i, t := range b.trials {
		against := map[int]string{plain: "Baton without it", llama: "llama.cpp's own, at its best"}[t.theirs]
		rows = append(rows, comparison.Compare(t.work, against, "tokens/s", b.rates[i][0], b.rates[i][1], comparison.Target{AtLeast: t.atLeast}))
	}
	return rows, nil
}

// round runs each workload once on each side that some trial of it needs.
func (b *bench) round(ctx context.Context, round int) error {
	for _, w := range []*workload{&copying, &sampledChat, &greedyChat, &freeBatch, &copyBatch} {
		var sides []side
		for i, s := range b.sides {
			if slices.ContainsFunc(b.trials, func(t trial) bool { return t.workload == w && (t.ours == i || t.theirs == i) }) {
				sides = append(sides, s)
			}
		}
		rates, err := w.rates(ctx, round, sides...)
		if err != nil {
			return err
		}
		for i, t := range b.trials {
			if t.workload == w {
				b.rates[i][0] = append(b.rates[i][0], rates[slices.Index(sides, b.sides[t.ours])])
				b.rates[i][1] = append(b.rates[i][1], rates[slices.Index(sides, b.sides[t.theirs])])
			}
		}
	}
	return nil
}

// acceptanceTable fails if a worker never had a draft accepted, since its figures are then of something else.
func acceptanceTable(ctx context.Context, workers []*rig.Process, sides []side) (summary.Table, error) {
	table := summary.Table{Title: "Over the whole run", Columns: []summary.Column{
		{Label: "Method", Format: "`%s`"}, {Label: "Tokens generated", Format: "%.0f"}, {Label: "Draft tokens verified", Format: "%.0f"}, {Label: "Accepted", Format: "%.0f"},
	}}
	for i, worker := range workers {
		series, err := worker.API.Metrics(ctx)
		if err != nil {
			return table, err
		}
		accepted := series.Sum("vllm:spec_decode_num_accepted_tokens_total")
		table.Add(sides[i].name, series.Sum("vllm:generation_tokens_total"), series.Sum("vllm:spec_decode_num_draft_tokens_total"), accepted)
		if accepted == 0 {
			return table, fmt.Errorf("%s had no draft accepted", sides[i].name)
		}
	}
	return table, nil
}
