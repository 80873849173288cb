// Command acceptance checks Baton on the hardware at hand. It sends long prompts
// through a cluster and then to a reference, compares the answers and their
// latency, and reads the workers' counters to show that KV moved.
// docs/dev/testing.md describes its flags, its rules and its report.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/baton-serving/baton/bench/internal/harness"
)

// The exit statuses.
const (
	exitPassed = iota
	exitFailed
	exitUsage
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	status := command(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}

func command(ctx context.Context, args []string, out, progress io.Writer) int {
	opts, err := parseOptions(args, progress)
	if errors.Is(err, flag.ErrHelp) {
		return exitPassed
	}
	if err != nil {
		fmt.Fprintln(progress, "acceptance:", err)
		return exitUsage
	}
	result := run(ctx, opts, progress)
	result.print(out)
	if err := harness.WriteJSON(opts.reportPath(), result); err != nil {
		fmt.Fprintln(progress, "acceptance:", err)
		return exitFailed
	}
	fmt.Fprintf(out, "The report is %s, and the servers' log is %s.\n", opts.reportPath(), opts.logPath())
	if !result.Passed {
		return exitFailed
	}
	return exitPassed
}
