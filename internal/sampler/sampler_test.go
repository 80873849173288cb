package sampler

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/baton-serving/baton/internal/request"
)

var negInf = float32(math.Inf(-1))

func with(change func(*request.Sampling)) request.Sampling {
	s := request.DefaultSampling()
	change(&s)
	return s
}

func mustSample(t testing.TB, s *Sampler, logits []float32, in Input) Result {
	t.Helper()
	result, err := s.Sample(slices.Clone(logits), in)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func ranked(logits []float32) []int32 {
	order := make([]int32, len(logits))
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortStableFunc(order, func(a, b int32) int { return cmp.Compare(logits[b], logits[a]) })
	return order
}

// softmax gives the tokens in order, best first, their probabilities; others get 0.
func softmax(logits []float32, order []int32, temperature float64) []float64 {
	probs := make([]float64, len(logits))
	var sum float64
	for _, token := range order {
		probs[token] = math.Exp((float64(logits[token]) - float64(logits[order[0]])) / temperature)
		sum += probs[token]
	}
	for i := range probs {
		probs[i] /= sum
	}
	return probs
}

// plainDistribution is the textbook sampler: a full sort and floating-point sums.
func plainDistribution(raw []float32, in Input) []float64 {
	p := in.Sampling
	logits := make([]float32, len(raw))
	for i := range raw {
		logit, times := float64(raw[i]), 0.0
		for _, token := range in.Output {
			if int(token) == i {
				times++
			}
		}
		if repeated := times > 0 || slices.Contains(in.Prompt, int32(i)); repeated && logit > 0 {
			logit /= p.RepetitionPenalty
		} else if repeated {
			logit *= p.RepetitionPenalty
		}
		logits[i] = float32(logit - p.FrequencyPenalty*times - p.PresencePenalty*min(times, 1))
	}
	order := ranked(logits)
	if p.Temperature == 0 {
		return softmax(logits, order[:1], 1)
	}
	if p.TopK > 0 {
		order = order[:min(p.TopK, len(order))]
	}
	probs := softmax(logits, order, p.Temperature)
	kept := 0
	for mass := 0.0; kept < len(order) && mass < p.TopP; kept++ {
		mass += probs[order[kept]]
	}
	return softmax(logits, order[:kept], p.Temperature)
}

func randomCase(rng *rand.Rand) ([]float32, Input) {
	pick := func(values ...float64) float64 { return values[rng.IntN(len(values))] }
	logits := make([]float32, 1+rng.IntN(int(pick(8, 200, 3000))))
	spread, tied := pick(0.1, 3, 20), rng.IntN(2) == 0
	for i := range logits {
		logit := rng.NormFloat64() * spread
		if tied {
			logit = math.Round(logit) // gives both zeros too
		}
		logits[i] = float32(logit)
		if i > 0 && rng.IntN(20) == 0 {
			logits[i] = negInf
		}
	}
	tokens := func() (list []int32) {
		for range rng.IntN(12) {
			list = append(list, rng.Int32N(int32(min(len(logits), 20))))
		}
		return list
	}
	return logits, Input{Choice: rng.IntN(4), Prompt: tokens(), Output: tokens(), Sampling: request.Sampling{
		Temperature: pick(0, 0.3, 1, 2), TopK: int(pick(0, 0, 1, 5, 700, 1e9)), TopP: pick(1, rng.Float64()),
		Seed: int64(rng.Uint64()), RepetitionPenalty: pick(1, 0.5, 1.5),
		FrequencyPenalty: pick(0, -1, 0.5), PresencePenalty: pick(0, -0.5, 2),
		Logprobs: true, TopLogprobs: rng.IntN(request.MaxTopLogprobs + 1),
	}}
}

func TestMatchesPlainSampler(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var s Sampler // shared, so that anything one case leaves behind breaks the next
	for trial := range 1000 {
		logits, in := randomCase(rng)
		got := mustSample(t, &s, logits, in)

		point := float64(uniform(in.Sampling.Seed, in.Choice, len(in.Output), 1<<53)) / (1 << 53)
		want := slices.IndexFunc(plainDistribution(logits, in), func(prob float64) bool {
			point -= prob
			return point < 0
		})
		if int(got.Token) != want {
			t.Fatalf("trial %d: token %d, want %d, for %+v", trial, got.Token, want, in)
		}

		order := ranked(logits)
		raw := softmax(logits, order, 1)
		if len(got.Top) != min(in.Sampling.TopLogprobs, len(logits)) {
			t.Fatalf("trial %d: %d top logprobs for %+v", trial, len(got.Top), in)
		}
		for i, entry := range append(got.Top, request.TokenLogprob{Token: got.Token, Logprob: got.Logprob}) {
			if i < len(got.Top) && entry.Token != order[i] {
				t.Fatalf("trial %d: top[%d] is token %d, want %d", trial, i, entry.Token, order[i])
			}
			if want := max(math.Log(raw[entry.Token]), minLogprob); math.Abs(float64(entry.Logprob)-want) > 1e-5 {
				t.Fatalf("trial %d: token %d has logprob %v, want %v", trial, entry.Token, entry.Logprob, want)
			}
		}
	}
}

func TestDrawsFollowTheDistribution(t *testing.T) {
	const draws = 10000
	logits := []float32{0.5, 2, -1, 1, 1, negInf, 0, 1.5}
	output := make([]int32, draws)
	for name, vary := range map[string]func(*Input, int){
		"seed":     func(in *Input, i int) { in.Sampling.Seed = int64(i) },
		"choice":   func(in *Input, i int) { in.Choice = i },
		"position": func(in *Input, i int) { in.Output = output[:i] },
	} {
		in := Input{Sampling: with(func(s *request.Sampling) { s.Temperature = 1.3 })}
		probs := plainDistribution(logits, in)
		// Counting successive pairs tests independence along with the shares.
		var s Sampler
		var pairs [8][8]float64
		for i := 0; i < draws; i += 2 {
			vary(&in, i)
			first := mustSample(t, &s, logits, in).Token
			vary(&in, i+1)
			pairs[first][mustSample(t, &s, logits, in).Token]++
		}
		var chiSquared float64
		for a := range pairs {
			for b, got := range pairs[a] {
				if want := draws / 2 * probs[a] * probs[b]; got != want {
					chiSquared += (got - want) * (got - want) / want
				}
			}
		}
		if chiSquared > 84 { // p = 0.001 at 48 degrees of freedom
			t.Errorf("over %s: chi squared is %.1f", name, chiSquared)
		}
	}
}

func TestRefusesBrokenInput(t *testing.T) {
	nan := float32(math.NaN())
	var s Sampler
	for _, logits := range [][]float32{nil, {nan, 1}, {1, nan}, {1, -negInf}, {negInf, negInf}} {
		for _, temperature := range []float64{0, 1} {
			in := Input{Sampling: with(func(s *request.Sampling) { s.Temperature = temperature })}
			if got, err := s.Sample(logits, in); err == nil {
				t.Errorf("%v at temperature %v gave token %d", logits, temperature, got.Token)
			}
		}
	}
	in := Input{Output: []int32{0, 2}, Sampling: with(func(s *request.Sampling) { s.Temperature, s.PresencePenalty = 0, 2 })}
	if _, err := s.Sample([]float32{1, 0}, in); err == nil {
		t.Error("an output token outside the vocabulary was accepted")
	}
	in.Output = in.Output[:1]
	if got := mustSample(t, &s, []float32{1, 0}, in).Token; got != 1 {
		t.Errorf("after a failure, the penalized token %d won", got)
	}
}

func TestExtremesStayFinite(t *testing.T) {
	logits := []float32{negInf, -math.MaxFloat32, math.MaxFloat32, 0, math.MaxFloat32 / 2}
	var s Sampler
	for _, temperature := range []float64{math.SmallestNonzeroFloat64, greedyBelow, 1, math.MaxFloat32} {
		for _, penalty := range []float64{1e-6, 1, 1e6} {
			for seed, topP := range []float64{math.SmallestNonzeroFloat64, 0.5, math.Nextafter(1, 0), 1} {
				in := Input{Prompt: []int32{0, 1, 2}, Sampling: request.Sampling{
					Temperature: temperature, TopP: topP, Seed: int64(seed), RepetitionPenalty: penalty, Logprobs: true, TopLogprobs: 20,
				}}
				got := mustSample(t, &s, logits, in)
				if got.Token == 0 || got.Top[0] != (request.TokenLogprob{Token: 2}) || got.Top[4].Logprob != minLogprob ||
					!(got.Logprob >= minLogprob && got.Logprob <= 0) {
					t.Errorf("%+v gave %+v", in.Sampling, got)
				}
			}
		}
	}
}

func TestGreedyDoesNotAllocate(t *testing.T) {
	var s Sampler
	logits := make([]float32, 1000)
	in := Input{Prompt: []int32{1, 2}, Output: []int32{2}, Sampling: request.Sampling{TopP: 1, RepetitionPenalty: 1.1}}
	if n := testing.AllocsPerRun(10, func() { _, _ = s.Sample(logits, in) }); n != 0 {
		t.Errorf("%v allocations per token", n)
	}
}

func BenchmarkSample(b *testing.B) {
	rng := rand.New(rand.NewPCG(1, 2))
	logits := make([]float32, 150000)
	for i := range logits {
		logits[i] = float32(rng.NormFloat64() * 3)
	}
	for name, change := range map[string]func(*request.Sampling){
		"greedy":   func(s *request.Sampling) { s.Temperature = 0 },
		"all":      func(*request.Sampling) {},
		"top_k":    func(s *request.Sampling) { s.TopK = 50 },
		"top_p":    func(s *request.Sampling) { s.TopP = 0.9 },
		"logprobs": func(s *request.Sampling) { s.Temperature, s.Logprobs, s.TopLogprobs = 0, true, 20 },
	} {
		b.Run(name, func(b *testing.B) {
			var s Sampler
			in := Input{Sampling: with(change)}
			for b.Loop() {
				in.Choice++
				if _, err := s.Sample(logits, in); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkMaskedSample(b *testing.B) {
	rng := rand.New(rand.NewPCG(1, 2))
	logits := make([]float32, 150000)
	for i := range logits {
		logits[i] = float32(rng.NormFloat64() * 3)
	}
	for name, share := range map[string]float64{"few": 0.001, "half": 0.5, "most": 0.97} {
		in := Input{Sampling: with(func(s *request.Sampling) { s.TopK = 20 }), Allowed: make([]uint64, len(logits)/64+1)}
		for token := range logits {
			if rng.Float64() < share {
				in.Allowed[token/64] |= 1 << (token % 64)
			}
		}
		b.Run(name, func(b *testing.B) {
			var s Sampler
			for b.Loop() {
				if _, err := s.Sample(logits, in); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
