package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/baton-serving/baton/internal/blockname"
)

// prompt is the names of a request's blocks.
type prompt []blockname.Name

// extended returns a longer prompt, whose further blocks depend on id.
func (p prompt) extended(id, blocks int) prompt {
	var last blockname.Name
	if len(p) > 0 {
		last = p[len(p)-1]
	}
	p = slices.Clone(p)
	for range blocks {
		last = last.Extend([]int32{int32(id)})
		p = append(p, last)
	}
	return p
}

const (
	poolBlocks = 4000
	// A conversation of 2,000 tokens has so many blocks.
	conversationBlocks = 125
	fitting            = poolBlocks / conversationBlocks
	rounds             = 20
)

var workloads = []struct {
	name     string
	requests func() []prompt
}{
	{"In turn, 1.3 times the cache", func() []prompt { return inTurn(nil, 0, fitting*13/10+1, rounds, 0) }},
	{"In turn, 3 times the cache", func() []prompt { return inTurn(nil, 0, 3*fitting, rounds, 0) }},
	{"In turn, 3 times the cache, 4 turns only", func() []prompt { return inTurn(nil, 0, 3*fitting, 4, 0) }},
	{"In turn, growing from 1.3 to 3 times the cache", func() []prompt { return inTurn(nil, 0, fitting*13/10+1, rounds, 8) }},
	{"In turn, 3 times the cache, after a shared prompt", func() []prompt {
		return inTurn(prompt{}.extended(-1, conversationBlocks), 0, 3*fitting, rounds, 0)
	}},
	{"In turn, 3 times the cache, all replaced every 5 turns", func() (requests []prompt) {
		for set := range 4 {
			requests = append(requests, inTurn(nil, set*3*fitting, 3*fitting, 5, 0)...)
		}
		return requests
	}},
	{"In turn, 3 times the cache, and then others that fit", func() []prompt {
		return append(inTurn(nil, 0, 3*fitting, rounds, 0), inTurn(nil, 3*fitting, fitting*3/4, 4*rounds, 0)...)
	}},
	{"At random, 3 times the cache", func() []prompt {
		random := rand.New(rand.NewPCG(1, 1))
		return drawn(func() int { return random.IntN(3 * fitting) })
	}},
	{"By Zipf's law, 30 times the cache", func() []prompt {
		zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 1, 30*fitting)
		return drawn(func() int { return int(zipf.Uint64()) })
	}},
}

// inTurn has conversations take turns. Each goes on from shared, and grows by some blocks at each turn.
func inTurn(shared prompt, firstID, conversations, turns, growth int) (requests []prompt) {
	for turn := range turns {
		for i := range conversations {
			requests = append(requests, shared.extended(firstID+i, conversationBlocks+turn*growth))
		}
	}
	return requests
}

func drawn(draw func() int) (requests []prompt) {
	for range rounds * 3 * fitting {
		requests = append(requests, prompt{}.extended(draw(), conversationBlocks))
	}
	return requests
}

// traceBlockTokens is what each hash in the trace stands for.
const traceBlockTokens = 512

// readTrace keeps each request's complete blocks.
func readTrace(path string) (requests []prompt, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for lines := json.NewDecoder(file); lines.More(); {
		var row struct {
			Tokens uint    `json:"input_length"`
			Hashes []int32 `json:"hash_ids"`
		}
		if err := lines.Decode(&row); err != nil {
			return nil, fmt.Errorf("%s, request %d: %w", path, len(requests)+1, err)
		}
		p, name := make(prompt, min(len(row.Hashes), int(row.Tokens/traceBlockTokens))), blockname.Name{}
		for i := range p {
			name = name.Extend(row.Hashes[i : i+1])
			p[i] = name
		}
		requests = append(requests, p)
	}
	if !slices.ContainsFunc(requests, func(p prompt) bool { return len(p) > 0 }) {
		return nil, fmt.Errorf("%s has no request with an input_length and hash_ids for %d tokens", path, traceBlockTokens)
	}
	return requests, nil
}
