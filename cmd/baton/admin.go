package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
)

func roleCommand() *cobra.Command {
	remote := remoteFlags{admin: true}
	return remote.register(&cobra.Command{
		Use:     "role WORKER prefill|decode|both",
		Short:   "Change a live worker's role; it keeps its weights and finishes what it has",
		Example: "  baton role 10.0.0.7:8000 decode",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return call(cmd, &remote, clusterapi.WorkerPath, clusterapi.Change{Worker: args[0], Role: args[1]}, showWorker)
		},
	})
}

func cordonCommand(cordoned bool) *cobra.Command {
	remote := remoteFlags{admin: true}
	name, short := "cordon", "Keep new work off a worker, on every proxy"
	if !cordoned {
		name, short = "uncordon", "Give a cordoned worker work again"
	}
	return remote.register(&cobra.Command{
		Use:     name + " WORKER",
		Short:   short,
		Example: "  baton " + name + " 10.0.0.7:8000",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return call(cmd, &remote, clusterapi.WorkerPath, clusterapi.Change{Worker: args[0], Cordoned: &cordoned}, showWorker)
		},
	})
}

func showWorker(out io.Writer, w clusterapi.Worker) {
	fmt.Fprintln(out, escaped(fmt.Sprintf("%s is a %s worker, and %s.", w.HTTPAddress, w.Role, w.State)))
}

func abortCommand() *cobra.Command {
	remote := remoteFlags{admin: true}
	return remote.register(&cobra.Command{
		Use:     "abort ID",
		Short:   "End a request, named by any of the ids that baton requests lists",
		Example: "  baton abort 0b7c2d7e-6f0e-4a55-9d5c-2f6a1f3f8e11",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return call(cmd, &remote, clusterapi.AbortPath, clusterapi.Abort{ID: args[0]}, func(out io.Writer, _ clusterapi.Aborted) {
				fmt.Fprintf(out, "Aborted %s.\n", escaped(args[0]))
			})
		},
	})
}
