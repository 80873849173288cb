// Package routing owns the choice of workers for a request, and of a worker to
// change role. It does no I/O and is handed its time and randomness, so the
// proxy and the planner run the same code. Nothing here is safe for concurrent use.
//
// A choice has three stages: filter the workers that can take a leg, score them
// (score.go) by load and by what they hold (held.go), and pick the cheapest.
package routing

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/baton-serving/baton/internal/routing/kvindex"
)

// Policy says how a worker is picked from those that pass the filter.
type Policy string

// The policies. The last two are for comparison.
const (
	ByPrefix   Policy = "prefix"
	RoundRobin Policy = "round-robin"
	Random     Policy = "random"
)

// ParsePolicy checks a policy that a user wrote.
func ParsePolicy(text string) (Policy, error) {
	switch policy := Policy(text); policy {
	case ByPrefix, RoundRobin, Random:
		return policy, nil
	}
	return "", fmt.Errorf("must be prefix, round-robin or random, got %q", text)
}

// Worker is what a router knows of one worker. One that neither exports nor
// imports is undivided.
type Worker struct {
	Exports, Imports        bool
	MaxModelLen, PoolTokens int
	Load                    Load
	// Holder is the worker's part of the index of reports, or nil if it sends none.
	Holder *kvindex.Holder
	Class  FetchClass
	// Sent is what the worker was sent lately. Choose keeps it up to date.
	Sent Sent
	// turn is when the worker was last picked, counted in picks.
	turn uint64
}

// Load is a worker's work, including what has been sent and not yet reported.
type Load struct {
	// Requests counts all that it has. Of those, Running are being computed and
	// Queued wait for room.
	Requests, Running, Queued int
	// PromptTokens have yet to be computed.
	PromptTokens int
	// HeldTokens is the part of the pool in use, and FreeTokens the part that
	// nothing holds or waits for, which may be negative.
	HeldTokens, FreeTokens int
	// SecondsPerToken is the measured cost of a prompt token, or 0 if there is none.
	SecondsPerToken float64
}

// Link is the path from one exporter to one importer.
type Link struct {
	Usable bool
	// Overhead is the time that a hand-off of Tokens tokens was measured to add
	// after its prompt had been computed. Tokens is 0 if there is no measurement.
	Overhead time.Duration
	Tokens   int
}

// Fleet is the workers of one model. They are named by their index.
type Fleet struct {
	Workers []*Worker
	Link    func(prefill, decode int) Link
	// Lenders are the workers from which KV can be fetched. They need not take requests.
	Lenders []*Worker
}

// Request is what an attempt asks of its workers.
type Request struct {
	// Known counts the prompt and the output so far, and Total adds what may follow.
	Known, Total int
	// Prefix is compared with what workers were sent, and Matches is what they have reported.
	Prefix  Prefix
	Matches kvindex.Matches
	// Whole asks for one worker, of any role, even where there is a pair.
	Whole bool
	// Avoid, if set, filters workers out. Of the rest, one that Prefer names wins under any policy.
	Avoid, Prefer func(worker int) bool
}

// None stands for no worker.
const None = -1

// Shape says how a request is served, and why.
type Shape string

// The shapes. All but Split have one worker serve the request whole.
const (
	Split     Shape = "split"
	Undivided Shape = "undivided"
	// NotWorthIt: there is a pair, but a hand-off would not pay.
	NotWorthIt Shape = "not_worth_it"
	// NoPrefill and NoDecode are fallbacks: half of a pair is missing.
	NoPrefill Shape = "no_prefill"
	NoDecode  Shape = "no_decode"
	// Whole: the request asked for one worker, and got one that has a role.
	Whole Shape = "whole"
	// Nowhere: no worker can take the request.
	Nowhere Shape = "nowhere"
)

// Route is the workers for one attempt.
type Route struct {
	Shape           Shape
	Prefill, Decode int
	// Uncached is how many tokens the worker that computes the prompt is thought to lack, and cannot fetch.
	Uncached int
}

// Router picks workers. Policy and Rand must be set.
type Router struct {
	Policy Policy
	// SplitAuto leaves a prompt on decode when a hand-off would not pay.
	SplitAuto bool
	Rand      *rand.Rand
	picks     uint64
	// unreported joins the Sent of all workers that report. Most prompts are in none, which one look here shows.
	unreported Sent
}

// Choose is Consider and then Commit.
func (r *Router) Choose(fleet Fleet, req Request) Route {
	route := r.Consider(fleet, req)
	r.Commit(fleet, req, route)
	return route
}

// Consider prefers a pair, then an undivided worker, then half a pair.
func (r *Router) Consider(fleet Fleet, req Request) Route {
	c := &choice{r, fleet, req, longestPrefixes(fleet.Lenders, &req)}
	var unpaired map[int]bool
	firstImporter := None
	for !req.Whole {
		decode := c.pick(req.Total, c.decodeCost, func(i int) bool { return fleet.Workers[i].Imports && !unpaired[i] })
		if decode == None {
			break
		}
		prefill := c.pick(req.Known, c.prefillCost, func(i int) bool {
			return fleet.Workers[i].Exports && i != decode && fleet.Link(i, decode).Usable
		})
		switch {
		case prefill == None:
		case r.SplitAuto && !c.handOffIsFaster(fleet.Workers[prefill], fleet.Workers[decode], fleet.Link(prefill, decode)):
			return c.whole(NotWorthIt, decode)
		default:
			return Route{Split, prefill, decode, c.uncached(c.held(fleet.Workers[prefill]))}
		}
		if unpaired == nil {
			unpaired, firstImporter = map[int]bool{}, decode
		}
		// With no exporter at all, trying every importer would only take quadratic time.
		unpaired[decode] = true
		if c.pick(req.Known, c.prefillCost, func(i int) bool { return fleet.Workers[i].Exports }) == None {
			break
		}
	}
	if undivided := c.pick(req.Total, c.wholeCost, func(i int) bool {
		return !fleet.Workers[i].Exports && !fleet.Workers[i].Imports
	}); undivided != None {
		return c.whole(Undivided, undivided)
	}
	if firstImporter != None {
		return c.whole(NoPrefill, firstImporter)
	}
	switch anyWorker := c.pick(req.Total, c.wholeCost, func(int) bool { return true }); {
	case anyWorker == None:
		return Route{Shape: Nowhere, Prefill: None, Decode: None}
	case req.Whole:
		return c.whole(Whole, anyWorker)
	default:
		return c.whole(NoDecode, anyWorker)
	}
}

// Commit records that a route has been taken. The caller adds the load.
func (r *Router) Commit(fleet Fleet, req Request, route Route) {
	for _, i := range []int{route.Prefill, route.Decode} {
		if i != None {
			w := fleet.Workers[i]
			r.picks++
			w.turn = r.picks
			r.noteSent(w, &req)
		}
	}
}

// choice is one request being routed.
type choice struct {
	*Router
	fleet   Fleet
	req     Request
	longest []longestPrefix
}

func (c *choice) whole(shape Shape, worker int) Route {
	return Route{shape, None, worker, c.uncached(c.held(c.fleet.Workers[worker]))}
}

// contextMargin is the room that a prefill leg needs after its known tokens: one
// for the token that it samples, and one so that this does not count as the last.
const contextMargin = 2

// pick returns the cheapest worker that suits and could hold tokens, ties at random.
func (c *choice) pick(tokens int, cost func(*Worker) float64, suits func(int) bool) int {
	switch c.Policy {
	case RoundRobin:
		cost = func(w *Worker) float64 { return float64(w.turn) }
	case Random:
		cost = func(*Worker) float64 { return 0 }
	case ByPrefix:
	}
	best, least, ties := None, 0.0, 0
	for i, w := range c.fleet.Workers {
		if min(c.req.Total, tokens+contextMargin) > w.MaxModelLen || tokens > w.PoolTokens || !suits(i) || (c.req.Avoid != nil && c.req.Avoid(i)) {
			continue
		}
		if c.req.Prefer != nil && c.req.Prefer(i) {
			return i
		}
		switch price := cost(w); {
		case best == None || price < least:
			best, least, ties = i, price, 1
		case price == least:
			ties++
			if c.Rand.IntN(ties) == 0 {
				best = i
			}
		}
	}
	return best
}
