// Command grammars measures what a grammar costs a worker in decode throughput.
// docs/reference/results.md has its method.
package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/baton-serving/baton/bench/internal/harness"
	"github.com/baton-serving/baton/bench/internal/rig"
	"github.com/baton-serving/baton/bench/internal/summary"
	"github.com/baton-serving/baton/internal/load/measure"
)

const (
	streams    = 16
	leastRatio = 0.95
)

// freeText needs a marker that no stream will write. One that could end would, since a grammar overrides ignore_eos.
const freeText = `(?s).*</think>`

// orders needs more items than fit in a run, so that no stream ends early.
const orders = `{"title": %q, "type": "array", "minItems": 50, "items": {
	"type": "object", "required": ["id", "customer", "placed", "status", "lines", "note"], "additionalProperties": false,
	"properties": {
		"id": {"type": "integer", "minimum": 1, "maximum": 99999},
		"customer": {"type": "string", "maxLength": 40},
		"placed": {"type": "string", "format": "date"},
		"status": {"enum": ["open", "paid", "shipped"]},
		"lines": {"type": "array", "maxItems": 3, "items": {
			"type": "object", "required": ["product", "price"],
			"properties": {"product": {"type": "string"}, "price": {"type": "number", "minimum": 0}, "gift": {"type": "boolean"}}}},
		"note": {"type": ["string", "null"]}}}}`

// A side gives the structured_outputs of a stream in a round.
type side struct {
	name    string
	outputs func(round, stream int) rig.Body
	// gated sides must reach leastRatio.
	gated bool
}

var sides = []side{
	{name: "None", outputs: func(int, int) rig.Body { return nil }},
	{name: "Free text", gated: true, outputs: func(int, int) rig.Body { return rig.Body{"regex": freeText} }},
	{name: "One schema", gated: true, outputs: func(int, int) rig.Body { return rig.Body{"json": fmt.Sprintf(orders, "orders")} }},
	{name: "A new schema for each request", outputs: func(round, stream int) rig.Body {
		return rig.Body{"json": fmt.Sprintf(orders, fmt.Sprint("orders ", round, " ", stream))}
	}},
}

func main() {
	model := harness.ModelFlag()
	rounds, tokens := pflag.Int("rounds", 12, "rounds that count"), pflag.Int("tokens", 96, "tokens of each stream")
	rig.Main("grammars", func(ctx context.Context, setup harness.Setup, r *rig.Rig) (missed error) {
		if *rounds < 1 {
			return fmt.Errorf("--rounds must be at least 1, got %d", *rounds)
		}
		worker, err := r.Start(ctx, "worker", "serve", *model, "--port", "0")
		if err != nil {
			return err
		}
		rates, err := alternate(ctx, worker.API.URL, *rounds, *tokens)
		if err != nil {
			return err
		}
		table := summary.Table{Columns: []summary.Column{
			{Label: "Grammar"}, {Label: "Throughput", Unit: "tokens/s", Format: "%.0f"}, {Label: "Against none", Unit: "ratio", Format: "%.3f"},
			{Label: "Worst round", Unit: "ratio", Format: "%.3f"}, {Label: "Best round", Unit: "ratio", Format: "%.3f"},
		}}
		for i, s := range sides {
			ratios := make([]float64, *rounds)
			for round := range ratios {
				ratios[round] = rates[i][round] / rates[0][round]
			}
			ratio := measure.Median(ratios)
			table.Add(s.name, measure.Median(rates[i]), ratio, slices.Min(ratios), slices.Max(ratios))
			if s.gated && ratio < leastRatio {
				missed = errors.Join(missed, fmt.Errorf("%q has %.3f of the throughput with no grammar, and the target is %v", s.name, ratio, leastRatio))
			}
		}
		return errors.Join(setup.Publish("grammars", *model, table), missed)
	})
}

// alternate returns the tokens/s of each side in each round. Round 0 warms the worker up, and is left out.
func alternate(ctx context.Context, url string, rounds, tokens int) ([][]float64, error) {
	rates := make([][]float64, len(sides))
	for round := range rounds + 1 {
		harness.Progress("round %d of %d", round, rounds)
		for turn := range sides {
			i := (round + turn) % len(sides)
			rate, err := sides[i].run(ctx, url, round, tokens)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", sides[i].name, err)
			}
			if round > 0 {
				rates[i] = append(rates[i], rate)
			}
		}
	}
	return rates, nil
}

// run returns the tokens/s of all streams together, from the first request to the last token.
func (s side) run(ctx context.Context, url string, round, tokens int) (float64, error) {
	var asking errgroup.Group
	began := time.Now()
	for stream := range streams {
		body := rig.Body{
			"prompt": "Recent orders:\n", "max_tokens": tokens, "ignore_eos": true, "temperature": 0.7, "seed": round*streams + stream,
			"stream": true, "stream_options": rig.Body{"include_usage": true}, "structured_outputs": s.outputs(round, stream),
		}
		asking.Go(func() error {
			answer := rig.Call{URL: url, Body: body}.Ask(ctx)
			if answer.Err == nil && answer.Usage.CompletionTokens != tokens {
				return fmt.Errorf("a stream has %d tokens, not %d", answer.Usage.CompletionTokens, tokens)
			}
			return answer.Err
		})
	}
	err := asking.Wait()
	return float64(streams*tokens) / time.Since(began).Seconds(), err
}
