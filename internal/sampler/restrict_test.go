package sampler

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/baton-serving/baton/internal/request"
)

// halving gives its tokens 8, 4, 2, 1 and 1 chances in 16.
func halving() []float32 { return []float32{3 * math.Ln2, 2 * math.Ln2, math.Ln2, 0, 0} }

func TestRestrictionsDecideWhatCanBeDrawnAndLeaveLogprobsRaw(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*Input)
		want   []int32
	}{
		"none":                    {func(*Input) {}, []int32{0, 1, 2, 3, 4}},
		"min_p":                   {func(in *Input) { in.Sampling.MinP = 0.2 }, []int32{0, 1, 2}},
		"min_p of 1":              {func(in *Input) { in.Sampling.MinP = 1 }, []int32{0}},
		"min_p after temperature": {func(in *Input) { in.Sampling.MinP, in.Sampling.Temperature = 0.2, 0.5 }, []int32{0, 1}},
		"min_p before top_p":      {func(in *Input) { in.Sampling.MinP, in.Sampling.TopP = 0.4, 0.6 }, []int32{0}},
		"bias":                    {func(in *Input) { in.Sampling.LogitBias = []request.TokenBias{{Token: 3, Bias: 100}} }, []int32{3}},
		"mask, then top_k":        {func(in *Input) { in.Allowed, in.Sampling.TopK = []uint64{0b11100}, 2 }, []int32{2, 3}},
		"mask with penalties":     {func(in *Input) { in.Allowed, in.Sampling.RepetitionPenalty = []uint64{0b10010}, 2 }, []int32{1, 4}},
		"ban":                     {func(in *Input) { in.Banned, in.Sampling.Temperature = []int32{0, 99}, 0 }, []int32{1}},
		"ban of all that is left": {func(in *Input) { in.Allowed, in.Banned = []uint64{0b100}, []int32{2} }, []int32{2}},
	} {
		var s Sampler
		drawn := map[int32]bool{}
		for seed := range int64(300) {
			in := Input{Sampling: request.DefaultSampling(), Prompt: []int32{0, 1}}
			in.Sampling.Seed, in.Sampling.Logprobs = seed, true
			test.change(&in)
			got, err := s.Sample(halving(), in)
			if want := halving()[got.Token] - 4*math.Ln2; err != nil || math.Abs(float64(got.Logprob-want)) > 1e-6 {
				t.Fatalf("%s: got %+v, %v; want the logprob %v", name, got, err, want)
			}
			if in.NeedsHost() == (name == "none") {
				t.Fatalf("%s: NeedsHost is %v", name, in.NeedsHost())
			}
			drawn[got.Token] = true
		}
		if got := slices.Sorted(maps.Keys(drawn)); !slices.Equal(got, test.want) {
			t.Errorf("%s: drew %v, want %v", name, got, test.want)
		}
	}
}

func TestAGivenTokenIsRankedAsTopWouldListIt(t *testing.T) {
	var s Sampler
	for token := range int32(5) {
		got, err := s.Sample(halving(), Input{Sampling: request.Sampling{TopLogprobs: 5}, Given: &token})
		if want := (request.TokenLogprob{Token: token, Logprob: got.Logprob}); err != nil || got.Top[got.Rank-1] != want {
			t.Errorf("token %d: %+v, %v", token, got, err)
		}
	}
}

func TestAMaskOfAnyDensityAndLengthRulesOutJustItsZeros(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var s Sampler
	for range 300 {
		raw, allowed := make([]float32, 1+random.IntN(200)), make([]uint64, 1+random.IntN(4))
		for i := range allowed {
			a, b := random.Uint64(), random.Uint64()
			allowed[i] = []uint64{0, a & b, a, a | b, math.MaxUint64}[random.IntN(5)]
		}
		want := slices.Repeat([]float32{ruledOut}, len(raw))
		for token := range raw {
			raw[token] = random.Float32()
			if token < 64*len(allowed) && allowed[token/64]>>(token%64)&1 != 0 {
				want[token] = raw[token]
			}
		}
		if got := s.restrict(raw, Input{Allowed: allowed}); !slices.Equal(got, want) {
			t.Fatalf("the mask %x leaves %v", allowed, got)
		}
	}
}
