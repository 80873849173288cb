package workload

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func mustBuild(t *testing.T, s Spec) Workload {
	t.Helper()
	s.Turns = max(1, s.Turns)
	w, err := s.Build()
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func TestArrivalsHaveTheRateAndBurstinessAskedFor(t *testing.T) {
	const count, rate = 20000, 50
	w := mustBuild(t, Spec{Count: count, Lengths: Lengths{Input: 1, Output: 1}})
	for _, burstiness := range []float64{0.25, 1, 4, math.Inf(1)} {
		squares, last := 0.0, time.Duration(0)
		for _, c := range w.Paced(Arrivals{Rate: rate, Burstiness: burstiness}).Conversations {
			squares, last = squares+math.Pow((c.Due-last).Seconds()*rate-1, 2), c.Due
		}
		if variance := squares / count; last != count/rate*time.Second || math.Abs(variance-1/burstiness) > 0.1/burstiness+1e-9 {
			t.Errorf("burstiness %v: the last is due at %v, and gaps have variance %v", burstiness, last, variance)
		}
	}
}

func TestLaterTurnsHaveTheirOwnLength(t *testing.T) {
	spec := Spec{Count: 1, Turns: 2, Lengths: Lengths{Input: 100, LaterInput: 7, Output: 1}}
	if turns := mustBuild(t, spec).Conversations[0].Turns; turns[0].PromptTokens() != 100 || turns[1].PromptTokens() != 7 {
		t.Errorf("the turns are %+v", turns)
	}
	spec.Path = "trace.csv"
	if _, err := spec.Build(); err == nil || !strings.Contains(err.Error(), "--later-input-len") {
		t.Errorf("with a file, the error is %v", err)
	}
}

func TestMadeUpPromptsShareOnlyTheirPrefixes(t *testing.T) {
	spec := Spec{Count: 300, Lengths: Lengths{Input: 10, Output: 4, RangeRatio: 0.5, Prefix: 8, Prefixes: 3}}
	w := mustBuild(t, spec)
	if diff := cmp.Diff(w, mustBuild(t, spec)); diff != "" {
		t.Fatal("the same spec gave another workload:", diff)
	}
	prefixes, suffixes, lengths := map[uint64]bool{}, map[uint64]bool{}, []int{}
	for _, c := range slices.Concat(w.Conversations, w.Salted(1).Conversations) {
		prompt := c.Turns[0].Prompt
		prefixes[prompt[0].Seed], suffixes[prompt[1].Seed], lengths = true, true, append(lengths, prompt[1].Tokens)
	}
	if len(prefixes) != 2*3 || len(suffixes) != 2*300 || slices.Min(lengths) != 5 || slices.Max(lengths) != 15 {
		t.Errorf("%d prefixes and %d suffixes of %d to %d tokens", len(prefixes), len(suffixes), slices.Min(lengths), slices.Max(lengths))
	}
}
