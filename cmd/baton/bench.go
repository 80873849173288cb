package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/baton-serving/baton/internal/load/loadgen"
	"github.com/baton-serving/baton/internal/load/measure"
	"github.com/baton-serving/baton/internal/load/workload"
)

// defaultAttainment is the share of requests that must be good for a rate to pass.
const defaultAttainment = 0.9

type benchFlags struct {
	server               benchServerFlags
	load                 workload.Flags
	result               benchResultFlags
	lists                wordLists
	targets              measure.Targets
	concurrency, warmups int
	search, quiet        bool
	attainment           float64
}

func benchCommand() *cobra.Command {
	f := &benchFlags{}
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure latency, throughput and goodput of any OpenAI-compatible server",
		Long: "Send a workload to any OpenAI-compatible server, and report latency, throughput and goodput.\n" +
			"Flags and result keys follow `vllm bench serve`. It fails only if no request completes.",
		Example: "  baton bench --random-input-len 256 --random-output-len 32 --num-prompts 20 --request-rate 0.5\n" +
			"  baton bench --dataset-path trace.csv --goodput ttft:500 tpot:50 --json\n" +
			"  baton bench --num-prompts 200 --goodput ttft:500 tpot:50 --find-max-rate",
		RunE: func(cmd *cobra.Command, args []string) error {
			rest, err := f.lists.claim(args)
			if len(rest) > 0 && !slices.Equal(rest, []string{"serve"}) {
				err = fmt.Errorf("bench takes only flags, got %q", rest)
			}
			if err := cmp.Or(err, f.validate()); err != nil {
				return err
			}
			return f.run(cmd.Context(), cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	f.server.register(flags)
	f.load.Register(flags)
	flags.IntVar(&f.concurrency, "max-concurrency", 0, "most conversations under way at once; 0 is no limit")
	flags.IntVar(&f.warmups, "num-warmups", 0, "requests to send first, unmeasured")
	flags.Var(&f.targets, "goodput", "limits of a good request: ttft, tpot, e2el, and itl for its longest gap")
	flags.BoolVar(&f.search, "find-max-rate", false, "search for the highest rate that meets --goodput, from --request-rate or 1")
	flags.Float64Var(&f.attainment, "attainment", defaultAttainment, "share of requests that must be good for a rate to pass")
	flags.BoolVar(&f.quiet, "disable-tqdm", false, "show no progress bar")
	f.result.register(flags)
	f.lists.allow(flags, "goodput", "header", "metadata")
	return cmd
}

func (f *benchFlags) validate() error {
	switch {
	case f.concurrency < 0 || f.warmups < 0:
		return errors.New("--max-concurrency and --num-warmups cannot be negative")
	case f.search && f.targets == (measure.Targets{}):
		return errors.New("--find-max-rate needs targets, such as --goodput ttft:500 tpot:50")
	}
	return cmp.Or(checkAttainment(f.attainment), f.result.validate())
}

func checkAttainment(share float64) error {
	if !(share > 0 && share <= 1) {
		return fmt.Errorf("--attainment must be above 0 and at most 1, got %v", share)
	}
	return nil
}

func (f *benchFlags) run(ctx context.Context, out io.Writer) error {
	cfg, err := f.server.config()
	if err != nil {
		return err
	}
	var server *loadgen.Server
	if err := f.server.whenReady(ctx, func() (err error) {
		server, err = loadgen.Connect(ctx, cfg)
		return err
	}); err != nil {
		return err
	}
	load, arrivals, err := f.load.Build(server.TokenCounter(ctx))
	if err != nil {
		return err
	}
	printNotes(slices.Concat(server.Notes, load.Notes))
	if f.warmups > 0 || f.server.readySeconds > 0 {
		if err := f.server.whenReady(ctx, func() error { return server.WarmUp(ctx, load, max(1, f.warmups)) }); err != nil {
			return err
		}
	}

	result := benchResult{
		backend: f.server.backend, model: cmp.Or(f.server.cfg.Model, server.Model), concurrency: f.concurrency,
		conversations: len(load.Conversations), arrivals: arrivals,
	}
	if f.search {
		err = f.findMaxRate(ctx, server, load, &result)
	} else {
		result.summary, err = f.measure(ctx, server, load.Paced(arrivals))
	}
	result.interrupted = ctx.Err() != nil
	if err != nil && !result.interrupted {
		return err
	}
	return cmp.Or(f.result.write(out, result), result.err())
}

func printNotes(notes []string) {
	for _, note := range notes {
		fmt.Fprintln(os.Stderr, "note:", note)
	}
}

func (f *benchFlags) measure(ctx context.Context, server *loadgen.Server, load workload.Workload) (measure.Summary, error) {
	span := load.Conversations[len(load.Conversations)-1].Due
	fmt.Fprintf(os.Stderr, "Sending %d requests, due over %v\n", load.Requests(), span.Round(time.Millisecond))
	options := loadgen.Options{MaxConcurrency: f.concurrency}
	if !f.quiet && term.IsTerminal(int(os.Stderr.Fd())) {
		bar := progressbar.NewOptions(load.Requests(), progressbar.OptionSetWriter(os.Stderr), progressbar.OptionShowCount(),
			progressbar.OptionSetRenderBlankState(true), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
		defer func() { _ = bar.Finish() }() // a failure to draw never fails a run
		options.OnOutcome = func(measure.Outcome) { _ = bar.Add(1) }
	}
	outcomes, err := server.Run(ctx, load, options)
	return measure.Summarize(outcomes, f.targets), err
}

func (f *benchFlags) findMaxRate(ctx context.Context, server *loadgen.Server, load workload.Workload, result *benchResult) error {
	search := measure.Search{Start: result.arrivals.Rate, Doublings: 12, Attainment: f.attainment, Precision: 0.05}
	if math.IsInf(search.Start, 1) {
		search.Start = 1
	}
	found, err := search.Run(func(rate float64) (measure.Summary, error) {
		arrivals := result.arrivals
		arrivals.Rate = rate
		summary, err := f.measure(ctx, server, load.Salted(math.Float64bits(rate)).Paced(arrivals))
		fmt.Fprintf(os.Stderr, "  at %.3g/s, %.1f%% were good\n", rate, 100*summary.Attainment())
		return summary, err
	})
	result.search, result.summary, result.arrivals.Rate = &found, found.Best, found.Rate
	if found.Rate == 0 && len(found.Trials) > 0 {
		result.summary, result.arrivals.Rate = found.Beyond, found.Trials[len(found.Trials)-1].Rate
	}
	return err
}
