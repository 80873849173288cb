package main

import (
	"math/rand/v2"
	"slices"

	"github.com/baton-serving/baton/bench/internal/rig"
)

const (
	prefixTokens = 1024
	// ownTokens follow the prefix, and no other prompt has them.
	ownTokens = 64
	requests  = 256
	clients   = 16
)

// workload is prompts that each start with one of a few prefixes.
type workload struct {
	name     string
	prefixes int
	// zipf draws the prefix of rank k with weight 1/k, where the others draw evenly.
	zipf bool
	// cached is how many whole prompts the pool of one prefill worker holds.
	cached int
}

var workloads = []workload{
	{name: "even, large pools", prefixes: 32, cached: 64},
	{name: "even, small pools", prefixes: 32, cached: 12},
	{name: "Zipf, small pools", prefixes: 32, cached: 12, zipf: true},
}

// prompts also returns the fewest tokens that any routing could compute.
func (w workload) prompts(seed uint64) (prompts [][]int, least int) {
	random := rand.New(rand.NewPCG(seed, 0))
	prefixes, bounds, total := make([][]int, w.prefixes), make([]float64, w.prefixes), 0.0
	for i := range prefixes {
		weight := 1.0
		if w.zipf {
			weight /= float64(i + 1)
		}
		total += weight
		prefixes[i], bounds[i] = rig.Tokens(random, prefixTokens), total
	}
	used := map[int]bool{}
	for range requests {
		i, _ := slices.BinarySearch(bounds, total*random.Float64())
		prompts, used[i] = append(prompts, slices.Concat(prefixes[i], rig.Tokens(random, ownTokens))), true
	}
	return prompts, len(used)*prefixTokens + requests*ownTokens
}
