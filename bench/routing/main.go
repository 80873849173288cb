// Command routing counts the prompt tokens that four prefill workers compute
// under each routing policy, on prompts that share long prefixes.
// docs/dev/benchmarking.md has its method.
package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/baton-serving/baton/bench/internal/harness"
	"github.com/baton-serving/baton/bench/internal/rig"
	"github.com/baton-serving/baton/bench/internal/summary"
	"github.com/baton-serving/baton/internal/model/tinymodel"
	"github.com/baton-serving/baton/internal/routing"
)

const (
	prefillWorkers = 4
	blockTokens    = 16
)

// mode is how a cluster routes, and whether its workers fetch from each other.
type mode struct {
	policy routing.Policy
	fetch  bool
}

// The first is the baseline. Fetching makes up for most of a poor route, so the policies are compared without it too.
var modes = []mode{
	{routing.RoundRobin, false}, {routing.Random, false}, {routing.ByPrefix, false}, {routing.RoundRobin, true}, {routing.ByPrefix, true},
}

func main() {
	seed := pflag.Uint64("seed", 1, "seed of the prompts")
	rig.Main("routing", func(ctx context.Context, setup harness.Setup, r *rig.Rig) (missed error) {
		table := summary.Table{Columns: []summary.Column{
			{Label: "Workload"}, {Label: "Routing", Format: "`%s`"}, {Label: "Fetching"},
			{Label: "Computed", Unit: "tokens"}, {Label: "Fetched", Unit: "tokens"},
			{Label: "Against the first row", Unit: "ratio", Format: "%.2f"}, {Label: "Least possible", Unit: "tokens"},
			{Label: "Least on a worker", Unit: "tokens"}, {Label: "Most on a worker", Unit: "tokens"},
			{Label: "Fewest on a worker", Unit: "requests"}, {Label: "Most on a worker", Unit: "requests"},
		}}
		for _, w := range workloads {
			prompts, least := w.prompts(*seed)
			baseline := 0
			for _, m := range modes {
				did, err := measure(ctx, r, m, w, prompts)
				if err != nil {
					return err
				}
				if m == modes[0] {
					baseline = did.total
				}
				table.Add(w.name, m.policy, map[bool]string{false: "off", true: "on"}[m.fetch], did.total, did.fetched, float64(did.total)/float64(baseline), least,
					slices.Min(did.tokens), slices.Max(did.tokens), slices.Min(did.requests), slices.Max(did.requests))
				if m.policy == routing.ByPrefix && 2*did.total > baseline {
					missed = errors.Join(missed, fmt.Errorf("prefix routing does not halve the work of round-robin on %q", w.name))
				}
			}
		}
		return errors.Join(setup.Publish("routing", tinymodel.Name, table), missed)
	})
}

// work is what the prefill workers did.
type work struct {
	total, fetched   int
	tokens, requests []int
}

// measure sends the prompts through a fresh cluster.
func measure(ctx context.Context, r *rig.Rig, m mode, w workload, prompts [][]int) (work, error) {
	defer r.Close()
	proxy, err := r.Start(ctx, "proxy", "proxy", "--port", "0", "--discovery-port", "0", "--routing", string(m.policy), "--fallback=false")
	if err != nil {
		return work{}, err
	}
	serve := []string{"serve", tinymodel.Name, "--device", "cpu", "--threads", "1", "--proxy", proxy.Discovery, "--block-size", strconv.Itoa(blockTokens)}
	if !m.fetch {
		serve = append(serve, "--no-kv-fetch")
	}
	if _, err := r.Start(ctx, "decode", append(serve, "--role", "decode")...); err != nil {
		return work{}, err
	}
	blocks := strconv.Itoa(w.cached * (prefixTokens + ownTokens) / blockTokens)
	prefill := make([]*rig.Process, prefillWorkers)
	for i := range prefill {
		if prefill[i], err = r.Start(ctx, "prefill", append(serve, "--role", "prefill", "--num-gpu-blocks-override", blocks)...); err != nil {
			return work{}, err
		}
	}
	if err := proxy.AwaitFleet(ctx, prefillWorkers+1); err != nil {
		return work{}, err
	}
	var asking errgroup.Group
	asking.SetLimit(clients)
	for _, prompt := range prompts {
		asking.Go(func() error {
			return rig.Call{URL: proxy.API.URL, Body: rig.Body{"prompt": prompt, "max_tokens": 4, "ignore_eos": true}}.Ask(ctx).Err
		})
	}
	if err := asking.Wait(); err != nil {
		return work{}, err
	}
	return readWork(ctx, prefill)
}

func readWork(ctx context.Context, prefill []*rig.Process) (did work, _ error) {
	if err := rig.AwaitFree(ctx, prefill...); err != nil {
		return did, err
	}
	handOffs := 0
	for _, p := range prefill {
		series, err := p.API.Metrics(ctx)
		if err != nil {
			return did, err
		}
		computed := int(series.Sum("baton_prompt_tokens_total", `source="computed"`))
		served := int(series.Sum("baton_kv_transfers_total", `outcome="ok"`))
		did.fetched += int(series.Sum("baton_prompt_tokens_total", `source="peer"`))
		did.total, handOffs = did.total+computed, handOffs+served
		did.tokens, did.requests = append(did.tokens, computed), append(did.requests, served)
	}
	if handOffs != requests {
		return did, fmt.Errorf("%d of %d requests were handed off", handOffs, requests)
	}
	return did, nil
}
