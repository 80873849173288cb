package main

import (
	"cmp"
	"fmt"
	"net/netip"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/baton-serving/baton/internal/cluster/trust"
	"github.com/baton-serving/baton/internal/host/doctor"
	"github.com/baton-serving/baton/internal/worker"
)

func doctorCommand(line *commandLine) *cobra.Command {
	var asJSON bool
	var peerFlag, keyFile string
	var policy trust.Policy
	var model worker.ModelConfig
	modelFlags := pflag.NewFlagSet("model", pflag.ContinueOnError)
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check this host's driver, GPUs and libraries, or whether a model can be served",
		Long: "Check this host's driver, GPUs, links, libraries, CPU and shared memory, and say what to install.\n" +
			"It fails only if something is there and broken; having no GPU is fine.\n\n" +
			"With --model it reads only that model's JSON files, and says whether Baton can serve it, how much memory it takes\n" +
			"and whether that fits this host. It then fails only if the model is not supported.",
		Example: "  baton doctor\n  baton doctor --model openai/gpt-oss-20b\n  baton doctor --peer localhost:21001 --json",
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
			var report doctor.Report
			switch given := changedArgs(modelFlags); {
			case cmd.Flags().Changed("model"):
				described, refusal := worker.Describe(cmd.Context(), model)
				report = doctor.ExamineModel(version, model.Name, model.Ranks, described, refusal)
			case len(given) > 0:
				return fmt.Errorf("%s applies only with --model", given[0])
			default:
				report = doctor.Examine(cmd.Context(), version, peer, policy.Key)
			}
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
	flags.StringVar(&model.Name, "model", "", "a Hugging Face name or a folder, to check in place of this host")
	modelFlags.StringVar(&model.Revision, "revision", "", "branch, tag or commit of a hub model")
	addFormatFlags(modelFlags, &model)
	addGenerationFlags(modelFlags, &model.Generation)
	flags.AddFlagSet(modelFlags)
	cmd.MarkFlagsMutuallyExclusive("model", "peer")
	line.acceptShortNames(cmd)
	return cmd
}
