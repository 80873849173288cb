package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
)

func weightsCommand() *cobra.Command {
	remote := remoteFlags{admin: true}
	var model string
	cmd := remote.register(&cobra.Command{
		Use:     "weights [vllm=N baton=N]",
		Short:   "Show or change how a proxy shares requests between its vLLM pool and Baton's",
		Example: "  baton weights vllm=95 baton=5\n  baton weights --model Qwen/Qwen3-8B baton=100",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 && model == "" {
				return call(cmd, &remote, clusterapi.WeightsPath, nil, showWeights)
			}
			if len(args) == 0 {
				return errors.New("--model needs weights, such as vllm=95 baton=5")
			}
			weights, err := clusterapi.ParseWeights(strings.Split(strings.Join(args, ","), ","))
			if err != nil {
				return err
			}
			return call(cmd, &remote, clusterapi.WeightsPath, clusterapi.WeightChange{Model: model, Weights: weights}, showWeights)
		},
	})
	cmd.Flags().StringVar(&model, "model", "", "the model whose weights change (default every model)")
	return cmd
}

func showWeights(out io.Writer, table clusterapi.WeightTable) {
	fmt.Fprintf(out, "%s by default\n", table.Default)
	for _, model := range slices.Sorted(maps.Keys(table.Models)) {
		fmt.Fprintf(out, "%s for %s\n", table.Models[model], escaped(model))
	}
}
