package rig

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/baton-serving/baton/internal/cluster/trust"
)

// Main parses the command line, to which it adds --binary and --logs, and runs
// a benchmark on a rig with a fresh cluster key. It exits with 1 if run fails.
func Main(name string, run func(context.Context, *Rig) error) {
	r := &Rig{Key: trust.NewKey()}
	flag.StringVar(&r.Binary, "binary", "bin/baton", "the baton to run")
	logs := flag.String("logs", filepath.Join(".cache", "bench"), "folder in which each run gets a folder for the servers' logs")
	if flag.Parse(); flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "%s: unexpected argument %q\n", name, flag.Arg(0))
		os.Exit(2)
	}
	err := os.MkdirAll(*logs, 0o755)
	if err == nil {
		r.Logs, err = os.MkdirTemp(*logs, name+"-")
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: --logs: %v\n", name, err)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, r)
	stop()
	if r.Close(); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\nThe servers' logs are in %s.\n", name, err, r.Logs)
		os.Exit(1)
	}
	_ = os.RemoveAll(r.Logs) // those of a run that passed are large, and tell nothing
}
