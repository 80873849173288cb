// Command baton serves language models with prefill and decode in separate
// processes. This package is flags and wiring, and nothing else.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/baton-serving/baton/internal/host/logqueue"
	"github.com/baton-serving/baton/internal/host/supervise"
)

// version is set by the linker.
var version = "dev"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	root := &cobra.Command{
		Use:     "baton",
		Short:   "Serve language models with prefill and decode in separate processes",
		Version: version,

		SilenceUsage: true, SilenceErrors: true,
	}
	root.AddCommand(upCommand(), proxyCommand(), serveCommand(), doctorCommand())
	root.AddCommand(statusCommand(), roleCommand(), cordonCommand(true), cordonCommand(false), requestsCommand(), abortCommand())
	root.AddCommand(benchCommands()...)
	root.AddCommand(planCommands()...)
	adoptVLLM(root)
	err := root.ExecuteContext(ctx)
	if interrupted := ctx.Err() != nil && errors.Is(err, context.Canceled); err != nil && !interrupted {
		fmt.Fprintln(logqueue.Stderr, supervise.ErrorPrefix+strings.Join(strings.Fields(err.Error()), " "))
		logqueue.Stderr.Flush()
		os.Exit(1)
	}
	logqueue.Stderr.Flush()
}
