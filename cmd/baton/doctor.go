package main

import (
	"cmp"
	"fmt"
	"net/netip"

	"github.com/spf13/cobra"

	"github.com/baton-serving/baton/internal/cluster/trust"
	"github.com/baton-serving/baton/internal/host/doctor"
)

func doctorCommand() *cobra.Command {
	var asJSON bool
	var peerFlag, keyFile string
	var policy trust.Policy
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check this host's driver, GPUs and libraries, and say what to install",
		Long: "Check this host's driver, GPUs, links, libraries, CPU and shared memory, and say what to install.\n" +
			"It fails only if something is there and broken; having no GPU is fine.",
		Example: "  baton doctor\n  baton doctor --peer localhost:21001 --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			var peer netip.AddrPort
			if cmd.Flags().Changed("peer") {
				if policy.Key, err = trust.LoadKey(keyFile); err != nil {
					return err
				}
				if peer, err = policy.Peer(cmd.Context(), peerFlag); err != nil {
					return fmt.Errorf("--peer: %w", err)
				}
			}
			report := doctor.Examine(cmd.Context(), version, peer, policy.Key)
			if !asJSON {
				return cmp.Or(report.WriteText(cmd.OutOrStdout()), report.Err())
			}
			return cmp.Or(printJSON(cmd.OutOrStdout(), report), report.Err())
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&asJSON, "json", false, "print the report as JSON")
	flags.StringVar(&peerFlag, "peer", "", "HOST:PORT of a worker's KV port, to measure GB/s to")
	flags.StringVar(&keyFile, "cluster-key-file", "", "file with the cluster key that --peer has (or $"+trust.KeyVariable+")")
	flags.BoolVar(&policy.Insecure, "insecure-cluster", false, "let --peer be on another host with no cluster key")
	return cmd
}
