package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/internal/load/measure"
)

const (
	usualPromptBytes = 1000
	usualTokens      = 32
	usualClients     = 64
	distinctPrompts  = 256
)

// front is a proxy or a router, on a core of its own, before a fleet.
type front struct {
	*server
	fleet *fleet
}

func (b *bench) proxyCommand(flags ...string) []string {
	return append([]string{b.baton, "proxy", "--discovery-port=0", "--log-level=warn", "--fallback=false"}, flags...)
}

func (b *bench) startGRPCProxy(ctx context.Context, core string, f *fleet) (*front, error) {
	p, err := startFront(ctx, core, f, b.proxyCommand("--workers="+strings.Join(f.grpc, ",")))
	if err != nil {
		return nil, err
	}
	if err := p.await(func() error { return p.expect(ctx, len(f.grpc), "baton_proxy_workers") }); err != nil {
		p.stop()
		return nil, err
	}
	return p, nil
}

func (b *bench) startPassThrough(ctx context.Context, core string, f *fleet) (*front, error) {
	return startFront(ctx, core, f, b.proxyCommand("--backend=vllm-nixl",
		"--vllm-prefill="+strings.Join(f.prefill, ","), "--vllm-decode="+strings.Join(f.decode, ",")))
}

// startRouter gives vllm-router its cheapest policy, and turns off what it can do without.
func (b *bench) startRouter(ctx context.Context, core string, f *fleet) (*front, error) {
	metricsPort, err := freePort()
	if err != nil {
		return nil, err
	}
	command := []string{
		b.router, "--vllm-pd-disaggregation", "--kv-connector=nixl", "--policy=round_robin", "--log-level=error",
		"--disable-retries", "--disable-circuit-breaker", "--max-concurrent-requests=1000000", "--worker-startup-check-interval=1",
		"--prometheus-host=" + loopback, "--prometheus-port=" + metricsPort,
	}
	for i := range f.prefill {
		command = append(command, "--prefill", f.prefill[i], "--decode", f.decode[i])
	}
	return startFront(ctx, core, f, command)
}

func startFront(ctx context.Context, core string, f *fleet, command []string) (*front, error) {
	s, err := startServer(ctx, nil, append([]string{"taskset", "--cpu-list", core}, command...)...)
	if err != nil {
		return nil, err
	}
	probe := newCompletion(standInModel, "Ready?", 2)
	if err := s.await(func() error { _, err := probe.stream(ctx, s.url, nil); return err }); err != nil {
		s.stop()
		return nil, err
	}
	return &front{s, f}, nil
}

// expect checks the sum of one of a Baton process's metrics.
func (s *server) expect(ctx context.Context, want int, name string, labels ...string) error {
	metrics, err := clusterapi.NewClient(s.url, "").Metrics(ctx)
	if got := metrics.Sum(name, labels...); err == nil && got != float64(want) {
		return fmt.Errorf("%s%v is %v, not %d", name, labels, got, want)
	}
	return err
}

// textCompletions returns requests whose prompts are common words in a seeded order.
func textCompletions(promptBytes, tokens int) []completion {
	words := strings.Fields("the of and to in is that it was for on are as with his they at be this from have or by one had not " +
		"but what all were when we there can an your which their said if will each about how up out them then she many some")
	random, all := rand.New(rand.NewPCG(1, 1)), make([]completion, distinctPrompts)
	for i := range all {
		var prompt strings.Builder
		for prompt.Len() < promptBytes {
			prompt.WriteString(" " + words[random.IntN(len(words))])
		}
		all[i] = newCompletion(standInModel, prompt.String(), tokens)
	}
	return all
}

// account runs load, which returns how many requests it made, and says what they cost.
func (p *front) account(load func() (int64, error)) (figures, error) {
	handOffs, began := p.fleet.handOffs.Load(), time.Now()
	before, err := cpuTime(p.cmd.Process.Pid)
	if err != nil {
		return nil, err
	}
	idle, err := p.peakMegabytes()
	if err != nil {
		return nil, err
	}
	requests, err := load()
	if err != nil {
		return nil, fmt.Errorf("%w\n%s", err, p.logTail())
	}
	elapsed := time.Since(began)
	if made := p.fleet.handOffs.Load() - handOffs; made != requests {
		return nil, fmt.Errorf("%v made %d hand-offs for %d requests", p.cmd.Args, made, requests)
	}
	after, err := cpuTime(p.cmd.Process.Pid)
	if err != nil {
		return nil, err
	}
	peak, err := p.peakMegabytes()
	used := after - before
	return figures{
		"rate": float64(requests) / elapsed.Seconds(), "capacity": float64(requests) / used.Seconds(),
		"cpu": measure.Milliseconds(used), "cost": 1e3 * measure.Milliseconds(used) / float64(requests), "memory": peak, "added memory": peak - idle,
	}, err
}

// saturate keeps clients busy for loadTime, each starting a request as its last one ends.
func (p *front) saturate(ctx context.Context, requests []completion, clients int, loadTime time.Duration) (figures, error) {
	return p.account(func() (int64, error) {
		var count atomic.Int64
		group, ctx := errgroup.WithContext(ctx)
		end := time.Now().Add(loadTime)
		for range clients {
			group.Go(func() (err error) {
				for more := true; more; more = err == nil && time.Now().Before(end) {
					_, err = requests[count.Add(1)%distinctPrompts].stream(ctx, p.url, nil)
				}
				return err
			})
		}
		err := group.Wait()
		return count.Load(), err
	})
}
