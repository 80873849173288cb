package rig

import (
	"context"
	"fmt"
	"time"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
)

const pollInterval = 10 * time.Millisecond

// AwaitFleet waits until a proxy has just this many workers ready.
func (p *Process) AwaitFleet(ctx context.Context, workers int) error {
	return Await(ctx, pollInterval, func(ctx context.Context) error {
		ready, err := p.API.ReadyWorkers(ctx)
		if err == nil && len(ready) != workers {
			err = fmt.Errorf("%s has %d workers ready, not %d", p.Name, len(ready), workers)
		}
		return err
	})
}

// busyGauges are all zero on a process with no work. Workers and proxies each have some of them.
var busyGauges = [][]string{
	{"baton_kv_blocks", `state="held"`},
	{"baton_kv_transfers_in_flight"},
	{"vllm:num_requests_running"},
	{"vllm:num_requests_waiting"},
	{"baton_proxy_requests_in_flight"},
	{"baton_proxy_requests_resuming"},
}

// Work names something that a process holds, or is empty if it holds nothing.
func Work(series clusterapi.Series) string {
	for _, gauge := range busyGauges {
		if value := series.Sum(gauge[0], gauge[1:]...); value != 0 {
			return fmt.Sprintf("%v is %v", gauge, value)
		}
	}
	return ""
}

// AwaitFree waits until no process holds a request, a transfer or a block.
func AwaitFree(ctx context.Context, processes ...*Process) error {
	return Await(ctx, pollInterval, func(ctx context.Context) error {
		for _, p := range processes {
			if series, err := p.API.Metrics(ctx); err != nil {
				return err
			} else if work := Work(series); work != "" {
				return fmt.Errorf("%s is not free: %s", p.Name, work)
			}
		}
		return nil
	})
}
