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

func main() {
	seed := pflag.Uint64("seed", 1, "seed of the prompts")
	rig.Main("routing", func(ctx context.Context, setup harness.Setup, r *rig.Rig) (missed error) {
		table := summary.Table{Columns: []summary.Column{
			{Label: "Workload"}, {Label: "Routing", Format: "`%s`"},
			{Label: "Computed", Unit: "tokens"}, {Label: "Against round-robin", Unit: "ratio", Format: "%.2f"}, {Label: "Least possible", Unit: "tokens"},
			{Label: "Least on a worker", Unit: "tokens"}, {Label: "Most on a worker", Unit: "tokens"},
			{Label: "Fewest on a worker", Unit: "requests"}, {Label: "Most on a worker", Unit: "requests"},
		}}
		for _, w := range workloads {
			prompts, least := w.prompts(*seed)
			baseline := 0
			for _, policy := range []routing.Policy{routing.RoundRobin, routing.Random, routing.ByPrefix} {
				did, err := measure(ctx, r, policy, w, prompts)
				if err != nil {
					return err
				}
				if policy == routing.RoundRobin {
					baseline = did.total
				}
				table.Add(w.name, policy, did.total, float64(did.total)/float64(baseline), least,
					slices.Min(did.tokens), slices.Max(did.tokens), slices.Min(did.requests), slices.Max(did.requests))
				if policy == routing.ByPrefix && 2*did.total > baseline {
					missed = errors.Join(missed, fmt.Errorf("prefix routing does not halve the work of round-robin on %q", w.name))
				}
			}
		}
		return errors.Join(setup.Publish("routing", tinymodel.Name, table), missed)
	})
}

// work is what the prefill workers did.
type work struct {
	total            int
	tokens, requests []int
}

// measure sends the prompts through a fresh cluster.
func measure(ctx context.Context, r *rig.Rig, policy routing.Policy, w workload, prompts [][]int) (work, error) {
	defer r.Close()
	proxy, err := r.Start(ctx, "proxy", "proxy", "--port", "0", "--discovery-port", "0", "--routing", string(policy), "--fallback=false")
	if err != nil {
		return work{}, err
	}
	serve := []string{"serve", tinymodel.Name, "--device", "cpu", "--threads", "1", "--proxy", proxy.Discovery, "--block-size", strconv.Itoa(blockTokens)}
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
		did.total, handOffs = did.total+computed, handOffs+served
		did.tokens, did.requests = append(did.tokens, computed), append(did.requests, served)
	}
	if handOffs != requests {
		return did, fmt.Errorf("%d of %d requests were handed off", handOffs, requests)
	}
	return did, nil
}
