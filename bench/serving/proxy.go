package main

import (
	"context"
	"time"

	"github.com/baton-serving/baton/bench/internal/comparison"
	"github.com/baton-serving/baton/internal/load/measure"
)

const (
	engineStep     = 10 * time.Millisecond
	pacedClients   = 256
	latencySamples = 200
)

// rig is a fleet, and the core that is left to what stands before it.
type rig struct {
	core  string
	fleet *fleet
}

// withRig calls use with a fleet of so many pairs.
func withRig(ctx context.Context, pairs int, use func(rig) ([]comparison.Row, error)) ([]comparison.Row, error) {
	ctx, end := context.WithCancel(ctx)
	defer end()
	core, restore, err := reserveCore(ctx)
	if err != nil {
		return nil, err
	}
	defer restore()
	f, err := startFleet(ctx, pairs)
	if err != nil {
		return nil, err
	}
	return use(rig{core, f})
}

// proxies measures both of the proxy's paths beside vllm-router.
func (b *bench) proxies(ctx context.Context) ([]comparison.Row, error) {
	return withRig(ctx, 1, func(r rig) ([]comparison.Row, error) {
		var sides []side
		for _, start := range []func(context.Context, string, *fleet) (*front, error){b.startRouter, b.startGRPCProxy, b.startPassThrough} {
			p, err := start(ctx, r.core, r.fleet)
			if err != nil {
				return nil, err
			}
			defer p.stop()
			sides = append(sides, func() (figures, error) { return p.exercise(ctx, b.loadTime) })
		}
		all, err := alternate(closeRace*b.rounds, sides...)
		if err != nil {
			return nil, err
		}
		var rows []comparison.Row
		pacedGoals := []comparison.Target{{AtLeast: 1}, {}}
		for i, path := range []string{"gRPC path", "Pass-through"} {
			ours, theirs := all[i+1], all[0]
			versus := func(work, unit, figure string, goal comparison.Target) comparison.Row {
				return comparison.Compare(path+": "+work, "vllm-router", unit, ours[figure], theirs[figure], goal)
			}
			rows = append(rows,
				versus("streamed requests", "requests/s", "rate", comparison.Target{AtLeast: 1}),
				versus("the same, by CPU time", "requests/s", "capacity", comparison.Target{AtLeast: 1}),
				versus("tokens 10 ms apart, by CPU time", "requests/s", "paced", pacedGoals[i]),
				comparison.Alone(path+": added to the first token", "ms", ours["added"], comparison.Target{AtMost: 1}))
		}
		return append(rows, comparison.Alone("vllm-router: added to the first token", "ms", all[0]["added"], comparison.Target{})), nil
	})
}

// exercise is one round. Its first part also warms the process and its connections.
func (p *front) exercise(ctx context.Context, loadTime time.Duration) (figures, error) {
	requests := textCompletions(usualPromptBytes, usualTokens)
	p.fleet.pace(engineStep)
	paced, err := p.saturate(ctx, requests, pacedClients, loadTime)
	p.fleet.pace(0)
	if err != nil {
		return nil, err
	}
	measured, err := p.saturate(ctx, requests, usualClients, loadTime)
	if err != nil {
		return nil, err
	}
	measured["paced"] = paced["capacity"]
	measured["added"], err = p.addedLatency(ctx)
	return measured, err
}

// addedLatency compares single requests with the same ones sent straight to a
// decode worker, so the whole prefill leg counts as added.
func (p *front) addedLatency(ctx context.Context) (float64, error) {
	waits, direct := map[string][]float64{}, p.fleet.decode[0]
	for _, request := range textCompletions(usualPromptBytes, 2)[:latencySamples] {
		for _, url := range []string{p.url, direct} {
			arrivals, err := request.stream(ctx, url, nil)
			if err != nil {
				return 0, err
			}
			waits[url] = append(waits[url], measure.Milliseconds(arrivals[0]))
		}
	}
	return measure.Median(waits[p.url]) - measure.Median(waits[direct]), nil
}
