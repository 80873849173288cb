// Command scale times the routing of one request over 256 workers that have reported
// ten million distinct blocks. docs/reference/results.md has its method.
package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/baton-serving/baton/bench/internal/harness"
	"github.com/baton-serving/baton/bench/internal/summary"
	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/cluster/defaults"
	"github.com/baton-serving/baton/internal/routing"
	"github.com/baton-serving/baton/internal/routing/kvindex"
	"github.com/baton-serving/baton/proxy"
)

const (
	workers = 256
	blocks  = 10_000_000
	// Every worker holds the system prompt. One prefill and one decode worker hold the rest of a conversation.
	systemTokens = 1024
	turnTokens   = 64
	requests     = 4000
	// The goals are for prompts of up to goalTokens.
	goalTokens = 4096
	goalTime   = 100 * time.Microsecond
	goalBytes  = 500e6
)

// Conversation i has lengths[i%len(lengths)] tokens.
var lengths = []int{2048, goalTokens, 8192, 32768}

type cluster struct {
	index         *kvindex.Index
	fleet         routing.Fleet
	router        routing.Router
	conversations int
}

func main() {
	harness.Main("scale", func(_ context.Context, setup harness.Setup) (missed error) {
		c := newCluster()
		times := summary.Table{Columns: []summary.Column{
			{Label: "Prompt", Unit: "tokens"}, {Label: "History"},
			{Label: "Median", Unit: "µs", Format: "%.0f"}, {Label: "90th percentile", Unit: "µs", Format: "%.0f"},
			{Label: "Median under the lock", Unit: "µs", Format: "%.0f"},
		}}
		for kind, length := range lengths {
			for _, history := range []string{"held", "new"} {
				whole, locked, err := c.measure(kind, history == "held")
				if err != nil {
					return err
				}
				micros := func(sorted []time.Duration, percentile int) float64 {
					return sorted[len(sorted)*percentile/100].Seconds() * 1e6
				}
				times.Add(length, history, micros(whole, 50), micros(whole, 90), micros(locked, 50))
				if length <= goalTokens && whole[len(whole)/2] >= goalTime {
					missed = errors.Join(missed, fmt.Errorf("routing %d tokens takes %v or more", length, goalTime))
				}
			}
		}
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			return err
		}
		stats, peak := c.index.Stats(), float64(usage.Maxrss)*1024
		if peak >= goalBytes || stats.Dropped > 0 {
			missed = errors.Join(missed, fmt.Errorf("the process took %.0f MB, and the index dropped %d blocks", peak/1e6, stats.Dropped))
		}
		sizes := summary.Table{Columns: []summary.Column{
			{Label: "Workers"}, {Label: "Distinct blocks"}, {Label: "Index", Unit: "MB", Format: "%.0f"}, {Label: "Peak of the process", Unit: "MB", Format: "%.0f"},
		}}
		sizes.Add(workers, stats.Blocks, float64(stats.Bytes)/1e6, peak/1e6)
		return errors.Join(setup.Publish("routing-scale", "", times, sizes), missed)
	})
}

func newCluster() *cluster {
	c := &cluster{
		index:  kvindex.New(proxy.DefaultKVIndexMemory),
		router: routing.Router{Policy: routing.ByPrefix, Rand: rand.New(rand.NewPCG(1, 1))},
		fleet:  routing.Fleet{Link: func(int, int) routing.Link { return routing.Link{Usable: true} }},
	}
	const poolTokens = 1 << 20
	system := placementsOf(conversation(0)[:systemTokens])
	for i := range workers {
		w := &routing.Worker{
			Exports: i%2 == 0, Imports: i%2 == 1, MaxModelLen: poolTokens, PoolTokens: poolTokens, Class: routing.ClassOf(0),
			Holder: c.index.Open(kvindex.Layout{BlockSize: defaults.BlockSize, Windows: []int{0}}),
			Load:   routing.Load{Requests: 4, FreeTokens: poolTokens - 32768},
		}
		w.Holder.Update(system)
		w.Sent.Add(routing.NewPrefix("", conversation(-1-i)), systemTokens, poolTokens)
		c.fleet.Workers = append(c.fleet.Workers, w)
	}
	c.fleet.Lenders = c.fleet.Workers
	for held := len(system); held < blocks; c.conversations++ {
		own := placementsOf(conversation(c.conversations))[len(system):]
		for side := range 2 {
			c.fleet.Workers[2*c.router.Rand.IntN(workers/2)+side].Holder.Update(own)
		}
		held += len(own)
	}
	return c
}

func conversation(number int) []int32 {
	tokens, random := make([]int32, lengths[uint(number)%uint(len(lengths))]), rand.New(rand.NewPCG(uint64(number), 0))
	for i := systemTokens; i < len(tokens); i++ {
		tokens[i] = random.Int32()
	}
	return tokens
}

func placementsOf(tokens []int32) []blockname.Placement {
	placements, name := make([]blockname.Placement, 0, len(tokens)/defaults.BlockSize), blockname.Root([32]byte{}, "")
	for run := range slices.Chunk(tokens, defaults.BlockSize) {
		name = name.Extend(run)
		placements = append(placements, blockname.Placement{Key: name.Key()})
	}
	return placements
}

// measure routes turns of conversations of one length, with the calls that a proxy makes. It returns sorted times.
func (c *cluster) measure(kind int, held bool) (whole, locked []time.Duration, _ error) {
	for i := range min(requests, c.conversations/len(lengths)) {
		number, uncached := i*len(lengths)+kind, turnTokens
		if !held {
			number, uncached = number+len(lengths)*c.conversations, lengths[kind]-systemTokens
		}
		tokens := conversation(number)
		tokens[len(tokens)-turnTokens]++

		began := time.Now()
		req := routing.Request{Known: len(tokens), Total: len(tokens), Prefix: routing.NewPrefix("", tokens), Matches: c.index.Lookup([32]byte{}, "", tokens)}
		lookedUp := time.Now()
		route := c.router.Choose(c.fleet, req)
		for _, leg := range []int{route.Prefill, route.Decode} {
			c.fleet.LendersTo(c.fleet.Workers[leg], &req, func(int) bool { return true })
		}
		whole, locked = append(whole, time.Since(began)), append(locked, time.Since(lookedUp))

		if route.Uncached != uncached {
			return nil, nil, fmt.Errorf("a route leaves %d tokens to compute, and %d are new", route.Uncached, uncached)
		}
	}
	slices.Sort(whole)
	slices.Sort(locked)
	return whole, locked, nil
}
