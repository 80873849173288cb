package main

import (
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/baton-serving/baton/internal/plan/costmodel"
	"github.com/baton-serving/baton/internal/vllm/specconfig"
)

// planSpeculationFlags say how simulated workers speculate.
type planSpeculationFlags struct{ costmodel.Speculation }

func (f *planSpeculationFlags) register(flags *pflag.FlagSet) {
	flags.Float64Var(&f.Acceptance, "acceptance-rate", 0, "have workers speculate, with this chance that a draft token is accepted once those before it are")
	flags.IntVar(&f.MaxDrafts, "num-speculative-tokens", specconfig.DefaultTokens, "most draft tokens of a stream in one step; workers use as many as pay")
	flags.Float64Var(&f.DraftCost, "draft-cost", 0, "time of a draft model's step, as a share of the served model's; 0 stands for n-grams")
}

func (f *planSpeculationFlags) validate() error {
	switch {
	case !(f.Acceptance >= 0 && f.Acceptance <= 1):
		return fmt.Errorf("--acceptance-rate must be from 0 to 1, got %v", f.Acceptance)
	case !(f.DraftCost >= 0 && f.DraftCost <= 1):
		return fmt.Errorf("--draft-cost must be from 0 to 1, got %v", f.DraftCost)
	case f.MaxDrafts < 1 || f.MaxDrafts > specconfig.MaxTokens:
		return fmt.Errorf("--num-speculative-tokens must be from 1 to %d, got %d", specconfig.MaxTokens, f.MaxDrafts)
	case f.Acceptance == 0 && (f.DraftCost > 0 || f.MaxDrafts != specconfig.DefaultTokens):
		return errors.New("--draft-cost and --num-speculative-tokens need an --acceptance-rate")
	}
	return nil
}

// workerArgs give real workers the same.
func (f *planSpeculationFlags) workerArgs() []string {
	if f.Acceptance == 0 {
		return nil
	}
	source := specconfig.Flag + ".method=" + specconfig.NGram
	if f.DraftCost > 0 {
		source = specconfig.Flag + ".model=DRAFT_MODEL"
	}
	return []string{source, fmt.Sprint(specconfig.Flag, ".num_speculative_tokens=", f.MaxDrafts)}
}
