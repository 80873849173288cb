package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/baton-serving/baton/bench/internal/rig"
)

const (
	// caseCount cases are drawn, and those at the limits follow them.
	caseCount = 240
	// bulkyCases come first. Their answers overflow the socket of a client that stops reading.
	bulkyCases = 4
	// crowdCase comes next. Its choices outgrow both decode workers' pools by themselves.
	crowdCase = bulkyCases
	// conversationCases come next. Each is the first of so many turns.
	conversationCases, turns = 8, 4
	firstPlainCase           = crowdCase + 1 + conversationCases
)

// testCase is a request and an undivided worker's answer to it.
type testCase struct {
	number    int
	body      rig.Body
	reference rig.Answer
	// next is the following turn, if there is one. Its prompt is this one's, the answer, and some more.
	next *testCase
}

// prepareCases asks an undivided worker with a roomy pool and no prefix cache.
func prepareCases(ctx context.Context, r *rig.Rig, model servedModel, seed uint64) ([]testCase, error) {
	reference, err := r.Start(ctx, "reference", model.serveArgs("--port", "0", "--no-enable-prefix-caching")...)
	if err != nil {
		return nil, err
	}
	asking, ctx := errgroup.WithContext(ctx)
	asking.SetLimit(4)
	bodies := drawBodies(seed)
	cases := make([]testCase, len(bodies))
	for i, body := range bodies {
		cases[i] = testCase{number: i, body: body}
		further := 0
		if i > crowdCase && i < firstPlainCase {
			further = turns - 1
		}
		asking.Go(func() error { return cases[i].prepare(ctx, reference.API.URL, further) })
	}
	if err := asking.Wait(); err != nil {
		return nil, err
	}
	return cases, reference.Drain()
}

// prepare gets the case's answer, and adds further turns.
func (c *testCase) prepare(ctx context.Context, url string, further int) error {
	c.reference = rig.Call{URL: url, Body: c.body}.Ask(ctx)
	if c.reference.Err != nil || len(c.reference.Choices) == 0 || c.reference.Usage.CompletionTokens == 0 {
		return fmt.Errorf("the reference has no answer to case %d: %v", c.number, c.reference.Err) //nolint:errorlint // it may be nil
	}
	if further == 0 {
		return nil
	}
	prompt := slices.Clone(c.body["prompt"].([]int))
	for _, chunk := range c.reference.Choices[0] {
		var choice struct {
			Tokens []int `json:"token_ids"`
		}
		if err := json.Unmarshal([]byte(chunk), &choice); err != nil {
			return err
		}
		prompt = append(prompt, choice.Tokens...)
	}
	c.next = &testCase{number: c.number, body: maps.Clone(c.body)}
	c.next.body["prompt"] = append(prompt, prompt[:10]...)
	return c.next.prepare(ctx, url, further-1)
}

func drawBodies(seed uint64) []rig.Body {
	random := rand.New(rand.NewPCG(seed, 1))
	prefixes := [][]int{rig.Tokens(random, 200), rig.Tokens(random, 90), rig.Tokens(random, 32)}
	bodies := make([]rig.Body, caseCount)
	for i := range bodies {
		switch {
		case i < bulkyCases:
			bodies[i] = streamed(rig.Body{"prompt": rig.Tokens(random, 40), "max_tokens": 300, "ignore_eos": true, "logprobs": 20, "seed": i})
		case i == crowdCase:
			bodies[i] = streamed(rig.Body{"prompt": rig.Tokens(random, 15), "max_tokens": 240, "ignore_eos": true, "logprobs": 0, "seed": i, "n": 10})
		case i < firstPlainCase:
			bodies[i] = streamed(rig.Body{
				"prompt": rig.Tokens(random, 20+random.IntN(60)), "max_tokens": 2*blockTokens + 4, "ignore_eos": true, "logprobs": 1, "seed": i, "return_token_ids": true,
			})
		default:
			bodies[i] = drawBody(random, prefixes)
		}
	}
	return append(bodies, limitBodies(random)...)
}

func streamed(body rig.Body) rig.Body {
	body["stream"], body["stream_options"] = true, rig.Body{"include_usage": true}
	return body
}

func drawBody(random *rand.Rand, prefixes [][]int) rig.Body {
	oneIn := func(n int) bool { return random.IntN(n) == 0 }
	body := rig.Body{"temperature": 0, "ignore_eos": !oneIn(4), "max_tokens": 3 + random.IntN(30)}
	switch {
	case oneIn(10):
		body["max_tokens"] = 1 + random.IntN(2)
	case oneIn(8):
		body["max_tokens"] = 80 + random.IntN(120)
	}
	// Logprobs depend on every bit of the KV, where tokens often do not.
	logprobs := !oneIn(5)
	switch {
	case oneIn(8):
		text := strings.Repeat("Tell me about the river and the town. ", 1+random.IntN(8))
		body["messages"], body["logprobs"] = []rig.Body{{"role": "user", "content": text}}, logprobs
		logprobs = false
	case oneIn(3):
		body["prompt"] = append(append([]int{}, prefixes[random.IntN(len(prefixes))]...), rig.Tokens(random, random.IntN(40))...)
	case oneIn(6):
		body["prompt"] = rig.Tokens(random, 200+random.IntN(240))
	default:
		body["prompt"] = rig.Tokens(random, 1+random.IntN(80))
	}
	if logprobs {
		body["logprobs"], body["echo"] = random.IntN(3), oneIn(20)
	}
	if oneIn(2) {
		body["temperature"], body["seed"], body["top_p"] = 0.5+random.Float64(), random.IntN(1<<30), 0.95
		if oneIn(4) {
			body["n"] = 2 + random.IntN(2)
		}
	}
	if oneIn(6) {
		body["frequency_penalty"], body["repetition_penalty"] = 0.4, 1.2
	}
	if oneIn(8) {
		body["stop"] = []string{" the", "."}
	}
	if oneIn(3) {
		return body
	}
	return streamed(body)
}
