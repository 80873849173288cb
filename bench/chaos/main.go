// Command chaos runs two prefill workers, two decode workers and two proxies
// under seeded load and seeded faults, and judges every answer and what is left
// at the end. docs/chaos.md has its rules.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"

	"github.com/baton-serving/baton/bench/internal/rig"
	"github.com/baton-serving/baton/internal/cluster/trust"
)

type options struct {
	seed             uint64
	requests, faults int
	keyless, json    bool
}

func main() {
	var opts options
	flag.Uint64Var(&opts.seed, "seed", 0, "seed of the requests and the faults; 0 picks one")
	flag.IntVar(&opts.requests, "requests", 10_001, "fewest requests to have answered in full")
	flag.IntVar(&opts.faults, "faults", 220, "fewest faults; more follow until every kind has hit work")
	flag.BoolVar(&opts.keyless, "keyless", false, "run with no cluster key, and so corrupt only KV links")
	flag.BoolVar(&opts.json, "json", false, "print the report as JSON")
	rig.Main("chaos", func(ctx context.Context, r *rig.Rig) error {
		if opts.seed == 0 {
			opts.seed = 1 + rand.Uint64N(1_000_000)
		}
		if opts.keyless {
			r.Key = trust.Key{}
		}
		fmt.Fprintf(os.Stderr, "chaos: seed %d, logs in %s\n", opts.seed, r.Logs)
		result, err := run(ctx, r, opts)
		if err != nil {
			return err
		}
		if opts.json {
			err = json.NewEncoder(os.Stdout).Encode(result)
		} else {
			result.print(os.Stdout)
		}
		if !result.Passed {
			err = errors.Join(err, fmt.Errorf("failed with --seed %d", opts.seed))
		}
		return err
	})
}
