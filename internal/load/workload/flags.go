package workload

import (
	"cmp"
	"math"
	"strings"

	"github.com/spf13/pflag"
)

// Flags describe a workload on a command line, under `vllm bench serve`'s names.
type Flags struct {
	// DefaultCount, if not 0, replaces the default of --num-prompts.
	DefaultCount int

	spec               Spec
	random, repetition Lengths
	input, laterInput  int
	selfTimed          bool
	arrivals           Arrivals
}

// Register adds the flags.
func (f *Flags) Register(flags *pflag.FlagSet) {
	s := &f.spec
	flags.StringVar(&s.Dataset, "dataset-name", "", strings.Join(datasets(), ", ")+" (default: what --dataset-path holds, else random)")
	flags.StringVar(&s.Path, "dataset-path", "", "a ShareGPT-style JSON file, or a JSON Lines or CSV trace")
	flags.IntVar(&s.Count, "num-prompts", 0, "conversations to run (default: all of a trace, else 1000)")
	flags.Uint64Var(&s.Seed, "seed", 0, "seed of prompts, lengths and arrivals")
	flags.IntVar(&s.Turns, "turns", 1, "turns in a conversation; each carries the history before it")
	flags.DurationVar(&s.ThinkTime, "think-time", 0, "pause between an answer and the next turn")
	flags.IntVar(&f.input, "input-len", 0, "prompt tokens, in place of the dataset's own flag")
	flags.IntVar(&f.laterInput, "later-input-len", 0, "new tokens in each made-up turn after the first (default: as in the first)")
	flags.IntVar(&s.OutputTokens, "output-len", 0, "output tokens, in place of the dataset's own")
	flags.IntVar(&s.OutputTokens, "sharegpt-output-len", 0, "the same as --output-len")

	flags.IntVar(&f.random.Input, "random-input-len", 1024, "prompt tokens")
	flags.IntVar(&f.random.Output, "random-output-len", 128, "output tokens")
	flags.Float64Var(&f.random.RangeRatio, "random-range-ratio", 0, "r draws lengths from (1-r) to (1+r) times their size")
	flags.IntVar(&f.random.Prefix, "random-prefix-len", 0, "more tokens, which all prompts start with")
	flags.IntVar(&f.repetition.Prefix, "prefix-repetition-prefix-len", 256, "tokens in a shared prefix")
	flags.IntVar(&f.repetition.Input, "prefix-repetition-suffix-len", 256, "tokens that follow the prefix")
	flags.IntVar(&f.repetition.Prefixes, "prefix-repetition-num-prefixes", 10, "different prefixes")
	flags.IntVar(&f.repetition.Output, "prefix-repetition-output-len", 128, "output tokens")
	flags.Float64Var(&s.SecondsPerTick, "timed-trace-sec-multiplier", 0, "seconds in a unit of a trace's timestamps (default 1; mooncake 0.001)")
	flags.IntVar(&s.HashTokens, "timed-trace-chunk-hash-size", 0, "tokens that a hash id stands for (default 16; mooncake 512)")
	for c, flag := range labelFlags {
		if flag != "" {
			flags.StringVar(&s.labels[c], flag, "", "the trace's own name for this column")
		}
	}
	flags.BoolVar(&f.selfTimed, "self-timed", true, "keep a trace's own times, scaled to --request-rate if that is given")
	flags.BoolVar(&s.Untimed, "no-self-timed", false, "drop a trace's own times")

	flags.Float64Var(&f.arrivals.Rate, "request-rate", math.Inf(1), "conversations started each second; inf starts all at once")
	flags.Float64Var(&f.arrivals.Burstiness, "burstiness", 1, "1 is a Poisson process, less is burstier, inf is even")
}

// Build returns the workload, not yet paced, and its arrivals. countTokens may be nil.
func (f *Flags) Build(countTokens func(string) (int, error)) (Workload, Arrivals, error) {
	spec, arrivals := f.spec, f.arrivals
	spec.Lengths, spec.DefaultCount = f.random, f.DefaultCount
	spec.Lengths.Prefixes = 1
	if spec.Dataset == PrefixRepetition {
		spec.Lengths = f.repetition
	}
	spec.Lengths.Input, spec.Lengths.Output = cmp.Or(f.input, spec.Lengths.Input), cmp.Or(spec.OutputTokens, spec.Lengths.Output)
	spec.Lengths.LaterInput = f.laterInput
	spec.CountTokens, spec.Untimed, arrivals.Seed = countTokens, spec.Untimed || !f.selfTimed, spec.Seed
	if err := arrivals.Validate(); err != nil {
		return Workload{}, arrivals, err
	}
	w, err := spec.Build()
	return w, arrivals, err
}
