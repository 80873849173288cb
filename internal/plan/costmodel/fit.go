package costmodel

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/load/measure"
)

// These bound what a damaged file can make a simulation allocate or wait for.
const (
	maxPoolTokens = 1 << 28
	maxProbeSize  = 1 << 20
	maxSeconds    = 3600
)

// Fit turns the samples into costs. Each probe counts by its median over the rounds.
func (c Calibration) Fit() (h Hardware, err error) {
	if min(c.Workers, c.MaxModelLen, c.PoolTokens) < 1 || c.PoolTokens > maxPoolTokens || c.KVBytesPerToken < 0 {
		return h, errors.New("workers, max_model_len, pool_tokens or kv_bytes_per_token is missing or out of range")
	}
	if c.StateTokens < 0 || c.StateTokens >= c.PoolTokens {
		return h, errors.New("state_tokens is out of range")
	}
	ranks := cmp.Or(c.Ranks, 1)
	if !slices.Contains(device.RankCounts, ranks) {
		return h, fmt.Errorf("no worker has a tensor_parallel_size of %d", ranks)
	}
	if i := slices.IndexFunc(c.Samples, Sample.outOfRange); i >= 0 {
		return h, fmt.Errorf("sample %d has a size or a time that is out of range", i+1)
	}
	h = Hardware{
		Model: c.Model, Description: c.Host, Ranks: ranks, WorkersPerHost: c.Workers, Reuse: DefaultReuse,
		MaxModelLen: c.MaxModelLen, PoolTokens: c.PoolTokens, KVBytesPerToken: c.KVBytesPerToken, StateTokens: c.StateTokens,
	}
	alone := c.medians(false)
	if h.Alone, err = fitCosts(alone); err != nil {
		return h, err
	}
	if h.Crowded, err = fitCosts(c.medians(true)); err != nil {
		return h, err
	}
	for _, s := range alone {
		if s.PromptTokens > 0 && !s.Long {
			h.HandOff = append(h.HandOff, Point{float64(s.PromptTokens), s.HandOffSeconds})
		}
	}
	h.HandOff.smooth()
	return h, nil
}

func (s Sample) outOfRange() bool {
	return (s.Streams > 0) == (s.PromptTokens > 0) || min(s.Streams, s.PromptTokens, s.Context) < 0 || max(s.Streams, s.PromptTokens, s.Context) > maxProbeSize ||
		s.Seconds <= 0 || max(s.Seconds, s.RequestSeconds, s.HandOffSeconds) > maxSeconds
}

// medians returns a sample for each probe, the small ones first.
func (c Calibration) medians(crowded bool) (samples []Sample) {
	byProbe := map[Probe][]Sample{}
	for _, s := range c.Samples {
		if s.Crowded == crowded {
			byProbe[s.Probe] = append(byProbe[s.Probe], s)
		}
	}
	for group := range maps.Values(byProbe) {
		samples = append(samples, Sample{
			Probe:          group[0].Probe,
			Context:        int(medianOf(group, func(s Sample) float64 { return float64(s.Context) })),
			Seconds:        medianOf(group, func(s Sample) float64 { return s.Seconds }),
			RequestSeconds: medianOf(group, func(s Sample) float64 { return s.RequestSeconds }),
			HandOffSeconds: medianOf(group, func(s Sample) float64 { return s.HandOffSeconds }),
		})
	}
	slices.SortFunc(samples, func(a, b Sample) int { return cmp.Compare(a.Streams+a.PromptTokens, b.Streams+b.PromptTokens) })
	return samples
}

func medianOf(samples []Sample, field func(Sample) float64) float64 {
	var values []float64
	for _, s := range samples {
		values = append(values, field(s))
	}
	return measure.Median(values)
}

// fitCosts takes attention from the difference that a long context makes, and the
// curves from what is then left of the short probes.
func fitCosts(samples []Sample) (c Costs, err error) {
	streamSeconds, streamWork, streamsOK := contextEffect(samples, func(s Sample) bool { return s.Streams > 0 })
	promptSeconds, promptWork, promptOK := contextEffect(samples, func(s Sample) bool { return s.PromptTokens > 1 })
	if !streamsOK || !promptOK {
		return c, errors.New("the samples lack a stream or a prompt at both a short and a long context")
	}
	c.PerContextToken = max(0, streamSeconds/streamWork.Context)
	c.PerPair = max(0, (promptSeconds-c.PerContextToken*promptWork.Context)/promptWork.Pairs)

	var prompts []Sample
	for _, s := range samples {
		point := Point{float64(s.Streams + s.PromptTokens), max(s.Seconds/10, s.Seconds-c.attention(s.step()))}
		switch {
		case s.Long:
		case s.Streams > 0:
			c.Streams = append(c.Streams, point)
		case s.PromptTokens > 1:
			c.Prompt, prompts = append(c.Prompt, point), append(prompts, s)
		}
	}
	c.Streams.smooth()
	c.Prompt = slices.Insert(c.Prompt, 0, Point{1, c.Streams.At(1)}) // they are the same step
	c.Prompt.smooth()
	c.PerRequest = max(0, medianOf(prompts, func(s Sample) float64 { return s.RequestSeconds }))
	return c, nil
}

// contextEffect compares the long probe of a kind with the short one of its size.
func contextEffect(samples []Sample, ofKind func(Sample) bool) (seconds float64, work Step, found bool) {
	for _, long := range samples {
		for _, short := range samples {
			if ofKind(long) && long.Long && short.Probe == (Probe{long.Streams, long.PromptTokens, false}) && long.Context > short.Context {
				more, less := long.step(), short.step()
				return long.Seconds - short.Seconds, Step{Context: more.Context - less.Context, Pairs: more.Pairs - less.Pairs}, true
			}
		}
	}
	return 0, work, false
}

// smooth takes out dips, which are noise: it averages each run of points that falls.
func (c Curve) smooth() {
	for end := range c {
		start, sum := end, c[end].Seconds
		for start > 0 && c[start-1].Seconds > sum/float64(end-start+1) {
			start--
			sum += c[start].Seconds
		}
		for i := start; i <= end; i++ {
			c[i].Seconds = max(0, sum/float64(end-start+1))
		}
	}
}

// Drift is how much slower the slowest round was than the fastest, as a ratio less
// one. A prediction can be no better than the host is steady.
func (c Calibration) Drift() float64 {
	usual := map[Probe]float64{}
	for _, s := range c.medians(false) {
		usual[s.Probe] = s.Seconds
	}
	byRound := map[int][]Sample{}
	for _, s := range c.Samples {
		if !s.Crowded {
			byRound[s.Round] = append(byRound[s.Round], s)
		}
	}
	slowest, fastest := 0.0, math.Inf(1)
	for _, round := range byRound {
		pace := medianOf(round, func(s Sample) float64 { return s.Seconds / usual[s.Probe] })
		slowest, fastest = max(slowest, pace), min(fastest, pace)
	}
	return slowest/fastest - 1
}
