package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/baton-serving/baton/bench/internal/comparison"
	"github.com/baton-serving/baton/internal/load/measure"
)

const (
	handOffTokens = 17
	// closeRace multiplies the rounds of a row whose target is within a host's noise of a tie.
	closeRace = 3
)

// cluster is a proxy with a prefill and a decode worker.
type cluster struct{ proxy, prefill, decode *server }

// startCluster runs the two commands as workers of their roles, and waits until the proxy has both.
func (b *bench) startCluster(ctx context.Context, prefill, decode []string) (c cluster, err error) {
	discoveryPort, err := freePort()
	if err != nil {
		return c, err
	}
	defer func() {
		if err != nil {
			c.stop()
		}
	}()
	register := "--proxy=" + loopback + ":" + discoveryPort
	var failures [3]error
	c.proxy, failures[0] = startServer(ctx, nil, b.proxyCommand("--discovery-port="+discoveryPort)...)
	c.prefill, failures[1] = startServer(ctx, nil, append(prefill, "--role=prefill", register)...)
	c.decode, failures[2] = startServer(ctx, nil, append(decode, "--role=decode", register)...)
	if err := errors.Join(failures[:]...); err != nil {
		return c, err
	}
	if err := errors.Join(c.prefill.awaitReady(ctx), c.decode.awaitReady(ctx)); err != nil {
		return c, err
	}
	return c, c.proxy.await(func() error { return c.proxy.expect(ctx, 2, "baton_proxy_workers") })
}

func (c cluster) stop() {
	for _, s := range []*server{c.proxy, c.prefill, c.decode} {
		if s != nil {
			s.stop()
		}
	}
}

// workerCommand takes the arguments after "serve".
func (b *bench) workerCommand(args ...string) []string {
	return slices.Clip(slices.Concat([]string{b.baton, "serve", "--device=cpu", "--threads=1", "--log-level=warn"}, args))
}

// handOff compares a prefill and a decode worker behind a proxy with one colocated worker.
func (b *bench) handOff(ctx context.Context) ([]comparison.Row, error) {
	worker := b.workerCommand(b.model)
	undivided, err := startServer(ctx, nil, worker...)
	if err != nil {
		return nil, err
	}
	defer undivided.stop()
	c, err := b.startCluster(ctx, worker, worker)
	if err != nil {
		return nil, err
	}
	defer c.stop()
	if err := undivided.awaitReady(ctx); err != nil {
		return nil, err
	}
	sides := []side{b.prompting(ctx, c.proxy), b.prompting(ctx, undivided)}
	for _, warm := range sides {
		if _, err := warm(); err != nil {
			return nil, err
		}
	}
	rounds := closeRace * b.rounds
	all, err := alternate(rounds, sides...)
	if err != nil {
		return nil, err
	}
	return []comparison.Row{
		comparison.Compare("First token through 1P1D, 1,024 tokens", "one colocated worker", "ms", all[0]["first"], all[1]["first"], comparison.Target{AtMost: 1.03}),
		comparison.Compare("Gap between first and second token", "the usual gap", "ms", all[0]["second"], all[0]["usual"], comparison.Target{AtMost: 2}),
	}, c.decode.expect(ctx, rounds+1, "baton_kv_transfers_total", `outcome="ok"`)
}

// prompting sends a new prompt each time, so that none is cached. Every side gets the same ones.
func (b *bench) prompting(ctx context.Context, s *server) side {
	random := rand.New(rand.NewPCG(1, 1))
	return func() (figures, error) {
		prompt := make([]int, usualPromptTokens)
		for i := range prompt {
			prompt[i] = 20 + random.IntN(200)
		}
		arrivals, err := newCompletion(b.model, prompt, handOffTokens).stream(ctx, s.url, nil)
		if err != nil {
			return nil, err
		}
		var gaps []float64
		for i := 1; i < len(arrivals); i++ {
			gaps = append(gaps, measure.Milliseconds(arrivals[i]-arrivals[i-1]))
		}
		return figures{"first": measure.Milliseconds(arrivals[0]), "second": gaps[0], "usual": measure.Median(gaps[1:])}, nil
	}
}

// startUp times each server from its start to its first token.
func (b *bench) startUp(ctx context.Context) ([]comparison.Row, error) {
	starting := func(env []string, command ...string) side {
		return func() (figures, error) {
			began, request := time.Now(), newCompletion(b.model, "The capital of France is", 1)
			s, err := startServer(ctx, env, append(command, b.model, "--max-model-len=2048", "--kv-cache-memory-bytes=268435456")...)
			if err != nil {
				return nil, err
			}
			defer s.stop()
			err = s.await(func() error { _, err := request.stream(ctx, s.url, nil); return err })
			return figures{"seconds": time.Since(began).Seconds()}, err
		}
	}
	if _, err := starting(nil, b.baton, "serve", "--device=cpu")(); err != nil { // this fetches the model
		return nil, err
	}
	offline := []string{"HF_HUB_OFFLINE=1", "VLLM_NO_USAGE_STATS=1", "VLLM_HOST_IP=" + loopback, "VLLM_CPU_OMP_THREADS_BIND=nobind"}
	all, err := b.alternate(starting(offline, b.baton, "serve", "--device=cpu"), starting(offline, b.vllm, "serve", "--enforce-eager", "--gpu-memory-utilization=0.1"))
	if err != nil {
		return nil, err
	}
	r := comparison.Compare("Start to first token, cached model: times faster", "vLLM's CPU build", "s", all[1]["seconds"], all[0]["seconds"], comparison.Target{AtLeast: 20})
	r.Ours, r.Theirs = r.Theirs, r.Ours // less is better, so the ratio is theirs over ours
	return []comparison.Row{r}, nil
}
