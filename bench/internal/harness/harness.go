// Package harness owns how a benchmark program starts and ends: its common flags,
// its exit status, and the files in which it leaves its results.
package harness

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/baton-serving/baton/internal/load/measure"
	"github.com/baton-serving/baton/internal/plan/layout"
)

// Setup has the flags that every program takes.
type Setup struct {
	// Baton is the binary to measure, and Dir the folder for the results.
	Baton, Dir string
}

// Main parses pflag's command line, to which the caller has added its own flags, and
// calls run. It exits with 1 if run fails.
func Main(name string, run func(context.Context, Setup) error) { execute(name, false, run) }

// LayoutMain is Main for a program that starts layouts. What follows -- is for the workers.
func LayoutMain(name string, run func(context.Context, Setup, layout.Host) error) {
	model, device := ModelFlag(), pflag.String("device", "auto", "auto, cpu or cuda")
	execute(name, true, func(ctx context.Context, s Setup) error {
		return run(ctx, s, layout.Host{Program: s.Baton, Model: *model, Device: *device, WorkerFlags: pflag.Args()})
	})
}

// ModelFlag adds --model.
func ModelFlag() *string {
	return pflag.String("model", "HuggingFaceTB/SmolLM2-135M-Instruct", "a Hugging Face name or a folder")
}

func execute(name string, takesWorkerFlags bool, run func(context.Context, Setup) error) {
	var s Setup
	pflag.StringVar(&s.Baton, "baton", "bin/baton", "the baton binary")
	pflag.StringVar(&s.Dir, "out", "dist/bench", "folder for the results")
	pflag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := os.MkdirAll(s.Dir, 0o755)
	switch {
	case pflag.NArg() > 0 && !takesWorkerFlags:
		err = fmt.Errorf("unexpected argument %q", pflag.Arg(0))
	case pflag.NArg() > 0 && pflag.CommandLine.ArgsLenAtDash() != 0:
		err = fmt.Errorf("unexpected argument %q; several targets go in quotes, and the workers' flags after --", pflag.Arg(0))
	case err == nil:
		err = run(ctx, s)
	}
	stop()
	if err != nil {
		Progress("%s: %v", name, err)
		os.Exit(1)
	}
}

// Progress writes a line that is not part of the result.
func Progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

// AllCompleted is an error if a request failed.
func AllCompleted(outcomes []measure.Outcome) error {
	for _, o := range outcomes {
		if o.Err != "" {
			return fmt.Errorf("a request failed: %q", o.Err)
		}
	}
	return nil
}
