package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/baton-serving/baton/internal/vllm/args"
)

// commandLine holds the program's arguments until cobra parses them.
type commandLine struct{ args []string }

// acceptVLLMFlags lets cmd, whose own flags must all be registered, take those of `vllm serve`.
// If the line calls cmd, it is rewritten in cmd's own flags.
func (line *commandLine) acceptVLLMFlags(cmd *cobra.Command, common *commonFlags) {
	args.AddFlags(cmd.Flags())
	cmd.Long += "\nThe flags of `vllm serve` are accepted too; one that cannot be honoured is an error."
	cmd.Example += "\n  baton " + cmd.Name() + " --config vllm.yaml"
	if !line.calls(cmd) {
		return
	}
	cmd.InitDefaultHelpFlag()
	translated, err := args.Translate(cmd.Flags(), line.args[1:])
	line.args, common.ignoredFlags = slices.Concat(line.args[:1], translated.Args), translated.Idle
	common.modelFollowsKeys = translated.ModelAfter == "api-key"
	if err != nil {
		cmd.Args = func(*cobra.Command, []string) error { return err }
	}
}

// acceptShortNames lets cmd's flags be spelled as in vLLM's -tp.
func (line *commandLine) acceptShortNames(cmd *cobra.Command) {
	if line.calls(cmd) {
		line.args = args.ExpandShortNames(line.args)
	}
}

// acceptWordLists lets cmd, which has no operands, take lists as vLLM does: --api-key a b.
func (line *commandLine) acceptWordLists(cmd *cobra.Command) {
	if line.calls(cmd) {
		line.args = args.ExpandWordLists(line.args)
	}
}

func (line *commandLine) calls(cmd *cobra.Command) bool {
	return len(line.args) > 0 && line.args[0] == cmd.Name()
}
