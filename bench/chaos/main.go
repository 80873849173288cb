// Command chaos runs two prefill workers, two decode workers and two proxies
// under seeded load and seeded faults, and judges every answer and what is left
// at the end. docs/dev/testing.md has its rules.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/baton-serving/baton/bench/internal/harness"
	"github.com/baton-serving/baton/bench/internal/rig"
	"github.com/baton-serving/baton/bench/internal/summary"
	"github.com/baton-serving/baton/internal/cluster/trust"
)

type options struct {
	seed                               uint64
	requests, faults                   int
	keyless, windowed, recurrent, json bool
}

// model writes what is to be served to dir, unless that is the tiny model.
func (o options) model(dir string) (servedModel, error) {
	switch {
	case o.windowed && o.recurrent:
		return servedModel{}, errors.New("give only one of --windowed and --recurrent")
	case o.windowed:
		return writeModel(dir, "windowed experts", windowedExperts)
	case o.recurrent:
		return writeModel(dir, "recurrent layers", recurrentLayers)
	}
	return tinyModel, nil
}

func main() {
	var opts options
	pflag.Uint64Var(&opts.seed, "seed", 0, "seed of the requests and the faults; 0 picks one")
	pflag.IntVar(&opts.requests, "requests", 10_001, "fewest requests to have answered in full")
	pflag.IntVar(&opts.faults, "faults", 220, "fewest faults; more follow until every kind has hit work")
	pflag.BoolVar(&opts.keyless, "keyless", false, "run with no cluster key, and so corrupt only KV links")
	pflag.BoolVar(&opts.windowed, "windowed", false, "serve a mixture of experts with sliding windows, and not the tiny model")
	pflag.BoolVar(&opts.recurrent, "recurrent", false, "serve a model with recurrent layers, and not the tiny model")
	pflag.BoolVar(&opts.json, "json", false, "print the report as JSON")
	rig.Main("chaos", func(ctx context.Context, setup harness.Setup, r *rig.Rig) error {
		if opts.seed == 0 {
			opts.seed = 1 + rand.Uint64N(1_000_000)
		}
		if opts.keyless {
			r.Key = trust.Key{}
		}
		harness.Progress("chaos: seed %d, logs in %s", opts.seed, r.Logs)
		model, err := opts.model(filepath.Join(r.Logs, "model"))
		if err != nil {
			return err
		}
		result, err := run(ctx, r, model, opts)
		if err != nil {
			return err
		}
		if opts.json {
			err = json.NewEncoder(os.Stdout).Encode(result)
		} else {
			result.print(os.Stdout)
		}
		err = errors.Join(err, summary.New(model.title, result.totals()...).Save(setup.Dir, "chaos"))
		if !result.Passed {
			err = errors.Join(err, fmt.Errorf("failed with --seed %d", opts.seed))
		}
		return err
	})
}
