package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/prometheus/procfs"

	"github.com/baton-serving/baton/bench/internal/llamaserver"
	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/internal/cluster/defaults"
	"github.com/baton-serving/baton/internal/load/loadgen"
	"github.com/baton-serving/baton/internal/load/measure"
	"github.com/baton-serving/baton/internal/plan/layout"
)

// system is one contender, and all that it was seen to do.
type system struct {
	Name  string   `json:"name"`
	Flags []string `json:"flags"`
	// First and Later are the conversations' first turns and their others.
	First []batch `json:"first_turns"`
	Later []batch `json:"later_turns"`

	// firstTurnsOnly marks a system that is there only to show what a tier costs.
	firstTurnsOnly bool
	// serve starts it, sets server and cpuSeconds, and stops it when use returns.
	serve      func(ctx context.Context, use func(context.Context) error) error
	server     *loadgen.Server
	cpuSeconds func() (float64, error)
	// answers has each conversation's answers so far.
	answers [][]string
}

// batch is requests that a system served while the others were idle.
type batch struct {
	Outcomes   []measure.Outcome `json:"outcomes"`
	Seconds    float64           `json:"seconds"`
	CPUSeconds float64           `json:"cpu_seconds"`
}

func (r *result) batonSystems(host layout.Host, release string) []*system {
	pool := fmt.Sprint("--num-gpu-blocks-override=", r.Traffic.poolTokens()/r.Layout.Workers()/defaults.BlockSize)
	old := host
	old.Program = release
	untiered := batonSystem("Baton with no tier", host, r.Layout, pool)
	untiered.firstTurnsOnly = true
	return []*system{
		batonSystem("The last release", old, r.Layout, pool),
		batonSystem("Baton with a host tier", host, r.Layout, pool, fmt.Sprint("--kv-offloading-size=", r.TierGiB)),
		untiered,
	}
}

func batonSystem(name string, host layout.Host, l layout.Layout, flags ...string) *system {
	s := &system{Name: name, Flags: slices.Concat(flags, host.WorkerFlags)}
	host.WorkerFlags = s.Flags
	s.serve = func(ctx context.Context, use func(context.Context) error) error {
		return host.Run(ctx, l, func(ctx context.Context, c layout.Cluster) error {
			s.server, s.cpuSeconds = c.Server, func() (float64, error) { return clusterCPUSeconds(ctx, c) }
			return use(ctx)
		})
	}
	return s
}

func clusterCPUSeconds(ctx context.Context, c layout.Cluster) (seconds float64, _ error) {
	processes := []string{c.BaseURL}
	for _, w := range c.Workers {
		processes = append(processes, "http://"+w.HTTPAddress)
	}
	for _, url := range processes {
		series, err := clusterapi.NewClient(url, "").Metrics(ctx)
		if err != nil {
			return 0, err
		}
		seconds += series.Sum("process_cpu_seconds_total")
	}
	return seconds, nil
}

// peerSystem has the KV memory of all Baton's pools, and the prompt cache of all its tiers.
// Conversations that come round in turn never find their slot again, so more slots than
// clients would gain nothing. With unified KV, each slot would attend over the others' cells too.
func (r *result) peerSystem(peer *llamaserver.Peer, more []string) *system {
	s := &system{Name: "llama.cpp's server", Flags: append([]string{
		"--ctx-size", fmt.Sprint(r.Traffic.poolTokens()), "--parallel", fmt.Sprint(r.Traffic.Clients), "--no-kv-unified",
		"--cache-ram", fmt.Sprintf("%.0f", 1024*r.TierGiB*float64(r.Layout.Workers())),
	}, more...)}
	s.serve = func(ctx context.Context, use func(context.Context) error) error {
		return peer.Run(ctx, func(ctx context.Context, running llamaserver.Running) error {
			process, err := procfs.NewProc(running.PID)
			if err != nil {
				return err
			}
			s.server, s.cpuSeconds = running.Server, func() (float64, error) {
				stat, err := process.Stat()
				return stat.CPUTime(), err
			}
			return use(ctx)
		}, s.Flags...)
	}
	return s
}

// withAllUp calls use while every system is up, since each must keep its cache while the others have their turn.
func withAllUp(ctx context.Context, systems []*system, use func(context.Context) error) error {
	if len(systems) == 0 {
		return use(ctx)
	}
	return systems[0].serve(ctx, func(ctx context.Context) error { return withAllUp(ctx, systems[1:], use) })
}
