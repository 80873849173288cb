package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/baton-serving/baton/bench/internal/harness"
	"github.com/baton-serving/baton/bench/internal/llamaserver"
	"github.com/baton-serving/baton/bench/internal/summary"
	"github.com/baton-serving/baton/internal/host/hostlimits"
)

// peerSettings has llama.cpp's own default, and then shorter matches and drafts, which suit short texts and a CPU.
var peerSettings = []string{
	"--spec-default",
	"--spec-type ngram-simple --spec-ngram-simple-size-n 2 --spec-ngram-simple-size-m 7",
	"--spec-type ngram-simple --spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m 15",
	"--spec-type ngram-simple --spec-ngram-simple-size-n 4 --spec-ngram-simple-size-m 31",
	"--spec-type ngram-map-k --spec-ngram-map-k-size-n 3 --spec-ngram-map-k-size-m 15",
	"--spec-type ngram-mod --spec-ngram-mod-n-match 3 --spec-ngram-mod-n-min 1 --spec-ngram-mod-n-max 15",
}

// withPeer starts the server afresh, since some of its methods would draft from their answers in an earlier round.
func withPeer(ctx context.Context, peer *llamaserver.Peer, setting string, use func(context.Context, side) error) error {
	flags := strings.Fields(fmt.Sprint("--ctx-size 2048 --parallel 1 --threads ", hostlimits.Cores(), " ", setting))
	return peer.Run(ctx, func(ctx context.Context, running llamaserver.Running) error {
		return use(ctx, side{name: "llama.cpp", url: running.BaseURL})
	}, flags...)
}

// tunePeer returns the fastest setting on the very workload that is then measured. The best of peerSettings is tried without flash attention too.
func tunePeer(ctx context.Context, peer *llamaserver.Peer, w workload) (best string, tried summary.Table, err error) {
	tried = summary.Table{Title: "llama.cpp's settings", Columns: []summary.Column{
		{Label: "Flags", Format: "`%s`"}, {Label: "Editing and quoting", Unit: "tokens/s", Format: "%.1f"},
	}}
	fastest := 0.0
	try := func(setting string) error {
		harness.Progress("trying llama.cpp with %s", setting)
		return withPeer(ctx, peer, setting, func(ctx context.Context, s side) error {
			rates, err := w.rates(ctx, 0, s)
			if err != nil {
				return err
			}
			tried.Add(setting, rates[0])
			if rates[0] > fastest {
				best, fastest = setting, rates[0]
			}
			return nil
		})
	}
	for _, setting := range peerSettings {
		if err := try(setting); err != nil {
			return "", tried, err
		}
	}
	err = try(best + " --flash-attn off")
	return best, tried, err
}
