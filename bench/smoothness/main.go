// Command smoothness measures how evenly running streams get their tokens while long
// prompts arrive: on 1P1D, on undivided workers, and on llama.cpp's server.
// docs/dev/benchmarking.md describes the method. It fails if 1P1D misses its target.
package main

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/baton-serving/baton/bench/internal/harness"
	"github.com/baton-serving/baton/bench/internal/llamaserver"
	"github.com/baton-serving/baton/internal/load/loadgen"
	"github.com/baton-serving/baton/internal/load/measure"
	"github.com/baton-serving/baton/internal/load/workload"
	"github.com/baton-serving/baton/internal/plan/layout"
)

// episode is streams that run throughout, and long prompts at even intervals.
type episode struct {
	Streams      int           `json:"streams"`
	Prompts      int           `json:"prompts"`
	PromptTokens int           `json:"prompt_tokens"`
	Interval     time.Duration `json:"interval_ns"`
}

const (
	// lead lets the streams start before the first prompt.
	lead = time.Second
	// streamTokens is more than a stream can reach, on the hardware that this is meant for.
	streamPromptTokens, streamTokens = 16, 2000
	answerTokens                     = 4
)

// system is one contender, and all that it was seen to do.
type system struct {
	Name string `json:"name"`
	// Baseline marks those that 1P1D has a target against.
	Baseline bool              `json:"baseline"`
	Streams  []measure.Outcome `json:"streams"`
	Prompts  []measure.Outcome `json:"prompts"`
	// Seconds is the length of all its episodes.
	Seconds float64 `json:"seconds"`

	// serve starts it, and stops it when use returns.
	serve func(ctx context.Context, use func(context.Context, *loadgen.Server) error) error
}

type result struct {
	harness.Heading
	Episode episode `json:"episode"`
	Rounds  int     `json:"rounds"`
	// PeerInfo is llama.cpp's own system-info line.
	PeerInfo string    `json:"peer_info"`
	Systems  []*system `json:"systems"`
}

func main() {
	var r result
	var peer llamaserver.Peer
	peer.Register(pflag.CommandLine)
	tuned := pflag.StringSlice("tuned", []string{"2U:32", "2U:8", "1U:16"}, "undivided layouts with small chunks")
	pflag.IntVar(&r.Rounds, "rounds", 3, "episodes for each system")
	// With one prompt at a time, three streams fit the four slots that llama-server has by default.
	pflag.IntVar(&r.Episode.Streams, "streams", 3, "running streams")
	pflag.IntVar(&r.Episode.Prompts, "prompts", 4, "long prompts in an episode")
	pflag.IntVar(&r.Episode.PromptTokens, "prompt-tokens", 1024, "tokens in each")
	pflag.DurationVar(&r.Episode.Interval, "interval", 3800*time.Millisecond, "time from one to the next")
	harness.LayoutMain("smoothness", func(ctx context.Context, setup harness.Setup, host layout.Host) error {
		layouts, err := layout.ParseAll(append([]string{"1P1D", "2U:512"}, *tuned...))
		if e := r.Episode; min(r.Rounds, e.Streams, e.Prompts, e.PromptTokens) < 1 || e.Interval <= 0 {
			err = errors.New("every count, and --interval, must be above 0")
		}
		if err != nil {
			return err
		}
		host.Device, r.Heading = "cpu", harness.NewHeading(host.Model)
		for i, l := range layouts {
			r.Systems = append(r.Systems, batonSystem(host, l, i == 1))
		}
		if peer.Program == "" {
			harness.Progress("No --llama-server was given, so llama.cpp is left out")
		} else {
			if err := peer.Prepare(ctx, host.Model); err != nil {
				return err
			}
			defer peer.Close()
			r.Systems = append(r.Systems, peerSystem(&peer))
		}
		if err := r.measure(ctx); err != nil {
			return err
		}
		r.PeerInfo = peer.Info
		table, verdict := r.table()
		return cmp.Or(harness.WriteJSON(setup.Path("smoothness.json"), r), setup.Publish("smoothness", host.Model, table), verdict)
	})
}

func batonSystem(host layout.Host, l layout.Layout, baseline bool) *system {
	return &system{Name: l.String(), Baseline: baseline, serve: func(ctx context.Context, use func(context.Context, *loadgen.Server) error) error {
		return host.Run(ctx, l, func(ctx context.Context, c layout.Cluster) error { return use(ctx, c.Server) })
	}}
}

// peerSystem runs at its defaults.
func peerSystem(peer *llamaserver.Peer) *system {
	return &system{Name: "llama.cpp's server", Baseline: true, serve: func(ctx context.Context, use func(context.Context, *loadgen.Server) error) error {
		return peer.Run(ctx, func(ctx context.Context, r llamaserver.Running) error { return use(ctx, r.Server) })
	}}
}

// measure takes the systems in turn, so that a drift in the host's speed falls on all.
func (r *result) measure(ctx context.Context) error {
	for round := range r.Rounds {
		for _, s := range r.Systems {
			harness.Progress("Round %d of %d: %s", round+1, r.Rounds, s.Name)
			if err := s.serve(ctx, func(ctx context.Context, server *loadgen.Server) error { return r.Episode.play(ctx, server, s) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e episode) play(ctx context.Context, server *loadgen.Server, s *system) error {
	server.Body = map[string]any{"temperature": 0} // so that no server's default sampler is part of the result
	var streams, prompts workload.Workload
	add := func(w *workload.Workload, due time.Duration, input, output int) {
		span := workload.Span{Seed: uint64(len(streams.Conversations) + len(prompts.Conversations)), Tokens: input}
		w.Conversations = append(w.Conversations, workload.Conversation{Due: due, Turns: []workload.Turn{{Prompt: []workload.Span{span}, OutputTokens: output}}})
	}
	for i := range e.Streams {
		add(&streams, lead/2*time.Duration(i)/time.Duration(e.Streams), streamPromptTokens, streamTokens)
	}
	for i := range e.Prompts {
		add(&prompts, lead+time.Duration(i)*e.Interval, e.PromptTokens, answerTokens)
	}
	var warmUp workload.Workload
	add(&warmUp, 0, 64, answerTokens)
	if err := server.WarmUp(ctx, warmUp, 2); err != nil {
		return err
	}

	began := time.Now()
	both, ctx := errgroup.WithContext(ctx)
	run := func(w workload.Workload, options loadgen.Options, into *[]measure.Outcome) {
		both.Go(func() error {
			outcomes, err := server.Run(ctx, w, options)
			*into = append(*into, outcomes...)
			return cmp.Or(err, harness.AllCompleted(outcomes))
		})
	}
	run(streams, loadgen.Options{CutAfter: lead + time.Duration(e.Prompts)*e.Interval}, &s.Streams)
	run(prompts, loadgen.Options{}, &s.Prompts)
	err := both.Wait()
	s.Seconds += time.Since(began).Seconds()
	return err
}
