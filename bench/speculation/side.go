package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/baton-serving/baton/bench/internal/rig"
)

// A side is a server that is up.
type side struct {
	name, url string
	// exact sides must give the same chunks as each other.
	exact bool
}

// A workload is batches of prompts. Those of one batch are sent together.
type workload struct {
	batches     [][]string
	temperature float64
	maxTokens   int
}

func oneByOne(prompts []string) [][]string { return slices.Collect(slices.Chunk(prompts, 1)) }

// decoding is the tokens after each stream's first, and the time from a batch's first token to its last.
type decoding struct {
	tokens int
	took   time.Duration
}

// rates returns each side's tokens/s. The sides take turns at each batch, and another begins each time.
func (w workload) rates(ctx context.Context, round int, sides ...side) ([]float64, error) {
	totals := make([]decoding, len(sides))
	for index, prompts := range w.batches {
		var reference []rig.Answer
		for turn := range sides {
			i := (round + index + turn) % len(sides)
			answers, decoded, err := w.ask(ctx, sides[i].url, prompts, round)
			if err == nil && sides[i].exact {
				err, reference = differences(answers, reference), answers
			}
			if err != nil {
				return nil, fmt.Errorf("%s: %w", sides[i].name, err)
			}
			totals[i] = decoding{totals[i].tokens + decoded.tokens, totals[i].took + decoded.took}
		}
	}
	rates := make([]float64, len(sides))
	for i, total := range totals {
		rates[i] = float64(total.tokens) / total.took.Seconds()
	}
	return rates, nil
}

func differences(answers, reference []rig.Answer) (err error) {
	for i, want := range reference {
		err = errors.Join(err, answers[i].Contradicts(want))
	}
	return err
}

func (w workload) ask(ctx context.Context, url string, prompts []string, round int) ([]rig.Answer, decoding, error) {
	answers, firsts := make([]rig.Answer, len(prompts)), make([]time.Time, len(prompts))
	var asking errgroup.Group
	for i, prompt := range prompts {
		asking.Go(func() error {
			var arrivals []time.Time
			answers[i] = rig.Call{URL: url, OnChunk: func(int) { arrivals = append(arrivals, time.Now()) }, Body: rig.Body{
				"messages": []rig.Body{{"role": "user", "content": prompt}}, "max_tokens": w.maxTokens, "temperature": w.temperature,
				"seed": round*len(prompts) + i, "stream": true, "stream_options": rig.Body{"include_usage": true},
			}}.Ask(ctx)
			first := slices.IndexFunc(answers[i].Choices[0], hasContent)
			if answers[i].Err != nil || first < 0 {
				return errors.Join(answers[i].Err, errors.New("a stream has no answer"))
			}
			firsts[i] = arrivals[first]
			return nil
		})
	}
	err := asking.Wait()
	decoded := decoding{took: time.Since(slices.MinFunc(firsts, time.Time.Compare))}
	for _, answer := range answers {
		decoded.tokens += answer.Usage.CompletionTokens - 1
	}
	return answers, decoded, err
}

// hasContent passes over the chunk that only names the role, which a server may send before its prefill.
func hasContent(choice string) bool {
	var chunk struct{ Delta struct{ Content string } }
	return json.Unmarshal([]byte(choice), &chunk) == nil && chunk.Delta.Content != ""
}
