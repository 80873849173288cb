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
	err := rootCommand(os.Args[1:]).ExecuteContext(ctx)
	if interrupted := ctx.Err() != nil && errors.Is(err, context.Canceled); err != nil && !interrupted {
		fmt.Fprintln(logqueue.Stderr, supervise.ErrorPrefix+strings.Join(strings.Fields(err.Error()), " "))
		logqueue.Stderr.Flush()
		os.Exit(1)
	}
	logqueue.Stderr.Flush()
}

// rootCommand returns the tree of commands, set to run args.
func rootCommand(args []string) *cobra.Command {
	root := &cobra.Command{
		Use:   "baton",
		Short: "Serve language models with prefill and decode in separate processes",
		Example: "  baton up --sample\n" +
			"  baton serve HuggingFaceTB/SmolLM2-135M-Instruct --port 8000\n" +
			"  source <(baton completion bash)",
		Version: version,

		SilenceUsage: true, SilenceErrors: true,
	}
	line := &commandLine{args}
	root.AddCommand(upCommand(line), proxyCommand(line), serveCommand(line), doctorCommand(line), benchCommand(), planCommand(line), versionCommand())
	root.AddCommand(statusCommand(), roleCommand(), cordonCommand(true), cordonCommand(false), requestsCommand(), abortCommand(), weightsCommand())
	root.AddCommand(helpTopics()...)
	for _, cmd := range root.Commands() {
		addCompletions(cmd)
	}
	root.SetArgs(line.args)
	return root
}
