package device

import (
	"fmt"
	"slices"
)

// RankCounts are the sizes that a [Group] may have, and 1.
var RankCounts = []int{1, 2, 4, MaxRanks}

// MaxRanks is the size of the largest [Group].
const MaxRanks = 8

// Split says how the ranks of a [Group] share a matrix, and the outputs of a product with it.
// Every split keeps rows whole. So no sum crosses ranks, and a split changes no bit.
type Split struct {
	Kind SplitKind
	// These belong to ByHeads. The outputs are query heads, and then KVHeads key heads and as many value heads.
	KVHeads, HeadSize int
}

// SplitKind is a way to share a matrix.
type SplitKind int

// The kinds of split.
const (
	// ByOutputs gives each rank a run of outputs, of every expert. A gate goes with its value.
	ByOutputs SplitKind = iota
	// ByHeads gives each rank a run of query heads, and the key and value heads that those read.
	ByHeads
	// ByExperts gives each rank a run of whole experts.
	ByExperts
	// Replicated gives each rank all of the matrix.
	Replicated
)

// A Run is consecutive rows, columns, heads or experts.
type Run struct{ First, Count int }

// End is the index after the run.
func (r Run) End() int { return r.First + r.Count }

// Overlap returns what two runs have in common, which may be empty.
func (r Run) Overlap(other Run) Run {
	first := max(r.First, other.First)
	return Run{first, max(min(r.End(), other.End())-first, 0)}
}

// Total adds up the lengths of runs.
func Total(runs []Run) (count int) {
	for _, run := range runs {
		count += run.Count
	}
	return count
}

// Pick returns some runs of values, one after another.
func Pick[T any](values []T, runs []Run) (picked []T) {
	for _, run := range runs {
		picked = append(picked, values[run.First:run.End()]...)
	}
	return picked
}

// evenRun cuts count things between multiples of unit, or of less if a rank would get none.
func evenRun(count, unit, rank, ranks int) Run {
	for unit > 1 && count < unit*ranks {
		unit /= 2
	}
	units := (count + unit - 1) / unit
	first := units * rank / ranks * unit
	return Run{first, min(units*(rank+1)/ranks*unit, count) - first}
}

// HeadsOf returns the heads that a rank holds. With more ranks than heads, consecutive
// ranks hold the same one, because their query heads are consecutive too.
func HeadsOf(heads, rank, ranks int) Run { return Run{heads * rank / ranks, max(heads/ranks, 1)} }

func checkKVHeads(heads, ranks int) error {
	if heads%ranks != 0 && ranks%heads != 0 {
		return fmt.Errorf("%d ranks cannot share %d KV heads", ranks, heads)
	}
	return nil
}

// Check refuses a split that would not give each rank whole heads, or would give one nothing.
func (s Split) Check(outputs, ranks int) error {
	switch {
	case s.Kind == ByOutputs && outputs < ranks:
		return fmt.Errorf("%d ranks cannot share %d outputs", ranks, outputs)
	case s.Kind != ByHeads:
		return nil
	case s.HeadSize < 1 || s.KVHeads < 0 || outputs%s.HeadSize != 0 || s.queryHeads(outputs) < 1:
		return fmt.Errorf("%d outputs are not the heads of %+v", outputs, s)
	case s.queryHeads(outputs)%ranks != 0:
		return fmt.Errorf("%d ranks cannot share %d attention heads", ranks, s.queryHeads(outputs))
	}
	return checkKVHeads(s.KVHeads, ranks)
}

func (s Split) queryHeads(outputs int) int { return outputs/s.HeadSize - 2*s.KVHeads }

// Outputs returns those that a rank has, in rising order. The split must have passed [Split.Check].
func (s Split) Outputs(outputs, rank, ranks int) []Run {
	const unit = 32 // which no device pads
	switch s.Kind {
	case ByOutputs:
		return []Run{evenRun(outputs, unit, rank, ranks)}
	case ByHeads:
		var runs []Run
		first := 0
		for _, heads := range []int{s.queryHeads(outputs), s.KVHeads, s.KVHeads} {
			if heads > 0 {
				own := HeadsOf(heads, rank, ranks)
				runs, first = append(runs, Run{(first + own.First) * s.HeadSize, own.Count * s.HeadSize}), first+heads
			}
		}
		return runs
	default:
		return []Run{{0, outputs}}
	}
}

// A Shard is what one rank holds of a matrix.
type Shard struct {
	Shape MatrixShape
	// Experts are the matrices of the stack that it has a part of, or the one matrix.
	Experts Run
	// Rows are those that it has of each, in rising order.
	Rows []Run
}

// Shards shares a matrix among so many ranks, as its Split says.
func (s MatrixShape) Shards(ranks int) ([]Shard, error) {
	if s.Split.Kind == ByExperts && s.Experts < ranks {
		return nil, fmt.Errorf("%d ranks cannot share %d experts", ranks, s.Experts)
	}
	if err := s.Split.Check(s.Outputs(), ranks); err != nil {
		return nil, err
	}
	shards := make([]Shard, ranks)
	for rank := range shards {
		shard := Shard{Shape: s, Experts: Run{0, max(s.Experts, 1)}, Rows: s.Split.Outputs(s.Outputs(), rank, ranks)}
		if s.Gated {
			for _, gates := range slices.Clone(shard.Rows) {
				shard.Rows = append(shard.Rows, Run{s.Outputs() + gates.First, gates.Count})
			}
		}
		if s.Split.Kind == ByExperts {
			shard.Experts = evenRun(s.Experts, 1, rank, ranks)
			shard.Shape.Experts = shard.Experts.Count
		}
		shard.Shape.Rows, shard.Shape.WholeRows = Total(shard.Rows), s.Rows
		shards[rank] = shard
	}
	return shards, nil
}
