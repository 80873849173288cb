package main

import (
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/baton-serving/baton/internal/vllm/args"
)

// adoptVLLM gives the commands what users of vLLM's expect. They must all have been added.
func adoptVLLM(root *cobra.Command) {
	root.AddCommand(versionCommand(), weightsCommand())
	root.Example = "  baton up --sample\n" +
		"  baton serve HuggingFaceTB/SmolLM2-135M-Instruct --port 8000\n" +
		"  source <(baton completion bash)"
	for _, cmd := range root.Commands() {
		if cmd.Name() == "serve" || cmd.Name() == "up" {
			acceptVLLMFlags(root, cmd, os.Args[1:])
		}
		addCompletions(cmd)
	}
}

// acceptVLLMFlags rewrites the command line, if it is cmd's, before cobra parses it.
func acceptVLLMFlags(root, cmd *cobra.Command, line []string) {
	args.AddFlags(cmd.Flags())
	cmd.Long += "\nThe flags of `vllm serve` are accepted too; one that cannot be honoured is an error."
	cmd.Example += "\n  baton " + cmd.Name() + " --config vllm.yaml"
	if len(line) == 0 || line[0] != cmd.Name() {
		return
	}
	cmd.InitDefaultHelpFlag()
	translated, err := args.Translate(cmd.Flags(), line[1:])
	root.SetArgs(slices.Concat(line[:1], translated.Args))
	if err != nil {
		cmd.Args = func(*cobra.Command, []string) error { return err }
	}
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		logging := commonFlags{logLevel: cmd.Flag("log-level").Value.String(), logFormat: cmd.Flag("log-format").Value.String()}
		log, err := logging.logger()
		if err != nil {
			return err
		}
		for _, idle := range translated.Idle {
			log.Info("a vLLM flag has no effect", "flag", idle)
		}
		if cmd.Name() == "serve" {
			return openMooncakeBootstrap(cmd, log)
		}
		return nil
	}
}
