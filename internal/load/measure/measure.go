// Package measure owns the arithmetic of a run, real or simulated: latencies,
// throughput and goodput as `vllm bench serve` defines them, their table and
// their JSON, and the search for the highest rate that meets the targets.
package measure

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Outcome is what a client saw of one request.
type Outcome struct {
	// Start is when the request was due, from the start of the run. Latencies count from it.
	Start time.Duration `json:"start_ns"`
	// Lag is how much later it was sent.
	Lag  time.Duration `json:"lag_ns"`
	TTFT time.Duration `json:"ttft_ns"`
	// E2E is the time to the last token, or to the failure.
	E2E  time.Duration   `json:"e2e_ns"`
	Gaps []time.Duration `json:"gaps_ns"`

	PromptTokens int `json:"prompt_tokens"`
	CachedTokens int `json:"cached_tokens"`
	OutputTokens int `json:"output_tokens"`
	// Text is the answer.
	Text string `json:"-"`
	// Err says why the request failed, if it did.
	Err string `json:"error,omitempty"`
}

// TPOT is the mean time per output token after the first, or 0 if there is only one.
func (o Outcome) TPOT() time.Duration {
	if o.OutputTokens < 2 {
		return 0
	}
	return (o.E2E - o.TTFT) / time.Duration(o.OutputTokens-1)
}

// Sample is a set of measurements in ascending order. Latencies are in milliseconds.
type Sample []float64

// NewSample takes values in any order, and leaves them as they are.
func NewSample[T ~float64 | ~int64](values []T) Sample {
	sample := make(Sample, len(values))
	for i, value := range values {
		sample[i] = float64(value)
	}
	slices.Sort(sample)
	return sample
}

// Median is that of values in any order, or 0 if there are none.
func Median[T ~float64 | ~int64](values []T) T { return T(NewSample(values).Median()) }

// Percentile interpolates between neighbours, as numpy does. An empty sample gives 0.
func (s Sample) Percentile(percent float64) float64 {
	if len(s) == 0 {
		return 0
	}
	whole, fraction := math.Modf(percent / 100 * float64(len(s)-1))
	low := int(whole)
	return s[low] + fraction*(s[min(low+1, len(s)-1)]-s[low])
}

// Median is the 50th percentile.
func (s Sample) Median() float64 { return s.Percentile(50) }

// Mean is 0 for an empty sample.
func (s Sample) Mean() (mean float64) {
	for _, value := range s {
		mean += value
	}
	return mean / float64(max(1, len(s)))
}

// Deviation is the standard deviation of the population.
func (s Sample) Deviation() float64 {
	mean, squares := s.Mean(), 0.0
	for _, value := range s {
		squares += (value - mean) * (value - mean)
	}
	return math.Sqrt(squares / float64(max(1, len(s))))
}

// Summary is a run's figures. Failed requests add to Failed and Duration only.
type Summary struct {
	Outcomes []Outcome
	Targets  Targets
	// Duration runs from the start of the run to the end of its last request.
	Duration time.Duration
	// Good counts the completed requests that met every target.
	Completed, Failed, Good                  int
	PromptTokens, CachedTokens, OutputTokens int
	TTFT, TPOT, ITL, E2E                     Sample
}

// Summarize works out a run's figures.
func Summarize(outcomes []Outcome, targets Targets) Summary {
	s := Summary{Outcomes: outcomes, Targets: targets}
	for _, o := range outcomes {
		s.Duration = max(s.Duration, o.Start+o.E2E)
		if o.Err != "" {
			s.Failed++
			continue
		}
		s.Completed++
		if targets.Met(o) {
			s.Good++
		}
		s.PromptTokens += o.PromptTokens
		s.CachedTokens += o.CachedTokens
		s.OutputTokens += o.OutputTokens
		s.TTFT, s.E2E = append(s.TTFT, Milliseconds(o.TTFT)), append(s.E2E, Milliseconds(o.E2E))
		if o.OutputTokens > 1 {
			s.TPOT = append(s.TPOT, Milliseconds(o.TPOT()))
		}
		for _, gap := range o.Gaps {
			s.ITL = append(s.ITL, Milliseconds(gap))
		}
	}
	for _, sample := range []Sample{s.TTFT, s.TPOT, s.ITL, s.E2E} {
		slices.Sort(sample)
	}
	return s
}

// Milliseconds keeps the fraction.
func Milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// PerSecond spreads a count over the run.
func (s Summary) PerSecond(count int) float64 {
	if s.Duration == 0 {
		return 0
	}
	return float64(count) / s.Duration.Seconds()
}

// Attainment is the share of all requests, failed ones included, that were good.
func (s Summary) Attainment() float64 { return float64(s.Good) / float64(max(1, len(s.Outcomes))) }

// peaks returns the most tokens in one whole second, and the most requests under way.
func (s Summary) peaks() (tokens, requests int) {
	type change struct {
		at time.Duration
		by int
	}
	var changes []change
	bySecond := map[time.Duration]int{}
	for _, o := range s.Outcomes {
		if o.Err != "" {
			continue
		}
		changes = append(changes, change{o.Start + o.Lag, 1}, change{o.Start + o.E2E, -1})
		at := o.Start
		for _, gap := range append([]time.Duration{o.TTFT}, o.Gaps...) {
			at += gap
			bySecond[at/time.Second]++
			tokens = max(tokens, bySecond[at/time.Second])
		}
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.by, b.by)) })
	open := 0
	for _, c := range changes {
		open += c.by
		requests = max(requests, open)
	}
	return tokens, requests
}
