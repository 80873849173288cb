// Command reuse measures long conversations whose KV does not fit the pools: on this
// tree with a host tier, on the last release, and on llama.cpp's server. The results
// page describes the method. It fails if this tree misses a target.
package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/pflag"

	"github.com/baton-serving/baton/bench/internal/harness"
	"github.com/baton-serving/baton/bench/internal/llamaserver"
	"github.com/baton-serving/baton/internal/plan/layout"
)

type result struct {
	harness.Heading
	Traffic traffic       `json:"traffic"`
	Layout  layout.Layout `json:"layout"`
	// TierGiB is each worker's host tier.
	TierGiB float64 `json:"host_tier_gib"`
	// PeerInfo is llama.cpp's own system-info line.
	PeerInfo string `json:"peer_info"`
	// Systems has the release first, and this tree with its host tier second.
	Systems []*system `json:"systems"`
}

func main() {
	var r result
	var peer llamaserver.Peer
	peer.Register(pflag.CommandLine)
	peerFlags := pflag.StringSlice("llama-flags", nil, "more flags for llama-server, with commas between")
	release := pflag.String("release", "", "the baton binary of the last release")
	pflag.TextVar(&r.Layout, "layout", layout.Layout{Prefill: 1, Decode: 1}, "the layout of each Baton cluster")
	pflag.Float64Var(&r.TierGiB, "kv-offloading-size", 1, "GiB in each worker's host tier; llama.cpp's --cache-ram is their sum")
	r.Traffic.register(pflag.CommandLine)
	harness.LayoutMain("reuse", func(ctx context.Context, setup harness.Setup, host layout.Host) error {
		if *release == "" || !(r.TierGiB > 0) {
			return errors.New("--release must name a baton binary, and --kv-offloading-size must be above 0")
		}
		if err := r.Traffic.validate(r.Layout.Workers()); err != nil {
			return err
		}
		host.Device, r.Heading = "cpu", harness.NewHeading(host.Model)
		r.Systems = r.batonSystems(host, *release)
		if peer.Program == "" {
			harness.Progress("No --llama-server was given, so llama.cpp is left out")
		} else {
			if err := peer.Prepare(ctx, host.Model); err != nil {
				return err
			}
			defer peer.Close()
			r.PeerInfo, r.Systems = peer.Info, append(r.Systems, r.peerSystem(&peer, *peerFlags))
		}
		if err := withAllUp(ctx, r.Systems, func(ctx context.Context) error { return r.Traffic.play(ctx, r.Systems) }); err != nil {
			return err
		}
		tables, verdict := r.tables()
		return cmp.Or(harness.WriteJSON(setup.Path("reuse.json"), r), setup.Publish("reuse", host.Model, tables...), verdict)
	})
}
