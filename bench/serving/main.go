// Command serving measures what lies around the engine: KV transfers, the
// hand-off, the proxy and start-up, each beside a peer in the same run.
// docs/dev/benchmarking.md has the method. It runs on Linux, with two cores or more.
package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/baton-serving/baton/bench/internal/comparison"
	"github.com/baton-serving/baton/bench/internal/harness"
)

// bench is one run's settings.
type bench struct {
	baton, router, vllm, model string
	rounds                     int
	// loadTime is how long one side is under load in one round.
	loadTime time.Duration
	// streams is how many are held open at once.
	streams int
}

// group is rows that are measured together. Each group has a summary of its own.
type group struct {
	name      string
	measure   func(*bench, context.Context) ([]comparison.Row, error)
	runsModel bool
}

var groups = []group{
	{"kv", (*bench).transfers, false},
	{"sizes", (*bench).unequalSizes, false},
	{"state", (*bench).stateBytes, false},
	{"handoff", (*bench).handOff, true},
	{"overhead", (*bench).overhead, true},
	{"proxy", (*bench).proxies, false},
	{"streams", (*bench).openStreams, false},
	{"growth", (*bench).proxyGrowth, false},
	{"scheduler", (*bench).schedulerGrowth, false},
	{"start", (*bench).startUp, true},
}

func main() {
	var b bench
	var names []string
	for _, g := range groups {
		names = append(names, g.name)
	}
	pflag.StringVar(&b.router, "router", "vllm-router", "the vllm-router program")
	pflag.StringVar(&b.vllm, "vllm", "vllm", "the vllm program, built for CPUs")
	pflag.IntVar(&b.rounds, "rounds", 5, "how often each side is measured")
	pflag.DurationVar(&b.loadTime, "load-time", time.Second, "how long a proxy is under load in one round")
	pflag.IntVar(&b.streams, "streams", 10_000, "how many streams are held open")
	model := harness.ModelFlag()
	chosen := pflag.StringSlice("rows", names, "which groups of rows to measure")
	jsonPath := pflag.String("json", "", "a file for every round's figures")
	exportBy := pflag.String("export-by", "", "be the sending process of the kv and sizes rows, with this connector")
	exportRanks := pflag.Int("export-ranks", 1, "the tensor-parallel size of the sending process")
	harness.Main("serving", func(ctx context.Context, setup harness.Setup) error {
		if *exportBy != "" {
			return serveExports(*exportBy, *exportRanks)
		}
		if b.rounds < 1 || b.loadTime <= 0 || b.streams < growthFactor {
			return fmt.Errorf("--rounds and --load-time must be positive, and --streams at least %d", growthFactor)
		}
		var selected []group
		for _, name := range *chosen {
			i := slices.Index(names, name)
			if i < 0 {
				return fmt.Errorf("--rows: %q is not one of %s", name, strings.Join(names, ", "))
			}
			selected = append(selected, groups[i])
		}
		b.baton, b.model = setup.Baton, *model
		rows, err := b.measure(ctx, setup, selected)
		return errors.Join(err, comparison.Save(*jsonPath, rows), comparison.Missed(rows))
	})
}

// measure goes on after a group that fails, so that a missing peer costs only its own rows.
func (b *bench) measure(ctx context.Context, setup harness.Setup, selected []group) (rows []comparison.Row, failures error) {
	for _, g := range selected {
		began, model := time.Now(), ""
		if g.runsModel {
			model = b.model
		}
		measured, err := g.measure(b, ctx)
		rows = append(rows, measured...)
		harness.Progress("%s took %v", g.name, time.Since(began).Round(time.Second))
		if err == nil {
			err = setup.Publish("serving-"+g.name, model, comparison.Table(measured))
		}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", g.name, err))
		}
	}
	return rows, failures
}
