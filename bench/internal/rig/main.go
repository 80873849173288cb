package rig

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"github.com/baton-serving/baton/bench/internal/harness"
	"github.com/baton-serving/baton/internal/cluster/trust"
)

// Main is harness.Main for a program that starts its own processes. It adds --logs,
// and gives run a rig with a fresh cluster key.
func Main(name string, run func(context.Context, harness.Setup, *Rig) error) {
	logs := pflag.String("logs", ".cache/bench", "folder in which each run gets a folder for the servers' logs")
	harness.Main(name, func(ctx context.Context, setup harness.Setup) error {
		parentErr := os.MkdirAll(*logs, 0o755)
		folder, err := os.MkdirTemp(*logs, name+"-")
		if err := cmp.Or(parentErr, err); err != nil {
			return fmt.Errorf("--logs: %w", err)
		}
		r := &Rig{Binary: setup.Baton, Logs: folder, Key: trust.NewKey()}
		err = run(ctx, setup, r)
		r.Close()
		if err != nil {
			return fmt.Errorf("%w\nThe servers' logs are in %s", err, folder)
		}
		return os.RemoveAll(folder) // the logs of a run that passed are large, and of no use
	})
}
