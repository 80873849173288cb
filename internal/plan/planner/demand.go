package planner

import (
	"time"

	"github.com/baton-serving/baton/internal/cluster/defaults"
	"github.com/baton-serving/baton/internal/engine/speculate"
	"github.com/baton-serving/baton/internal/load/measure"
	"github.com/baton-serving/baton/internal/plan/costmodel"
)

// demand is a mean request and its targets, from which it works out rough capacities
// in conversations a second. They choose what is simulated, and are never reported.
type demand struct {
	prompt, cached, output int
	turns                  float64
	// firstToken and gap are limits in seconds.
	firstToken, gap float64
}

func newDemand(q Question, idle measure.Summary) demand {
	d := demand{
		prompt: idle.PromptTokens / idle.Completed, cached: idle.CachedTokens / idle.Completed, output: max(1, idle.OutputTokens/idle.Completed),
		turns: float64(q.Workload.Requests()) / float64(len(q.Workload.Conversations)),
	}
	strictest := func(limits ...time.Duration) float64 {
		least := time.Hour
		for _, limit := range limits {
			if limit > 0 {
				least = min(least, limit)
			}
		}
		return least.Seconds()
	}
	t := q.Targets
	d.firstToken, d.gap = strictest(t.TTFT, t.E2E), strictest(t.TPOT, t.ITL, t.E2E/time.Duration(d.output))
	return d
}

// promptSeconds is the time of a step that has so many prompts and nothing else.
func (d demand) promptSeconds(h *costmodel.Hardware, prompts int) float64 {
	var step costmodel.Step
	for range prompts {
		step.Add(min(d.cached, d.prompt-1), d.prompt, true)
	}
	return h.Crowded.Seconds(step)
}

// prefillRate leaves the workers the more idle time, the less the first token may wait.
func (d demand) prefillRate(h *costmodel.Hardware, workers int) float64 {
	alone, together := d.promptSeconds(h, 1), max(1, defaults.MaxBatchTokens/max(1, d.prompt-d.cached))
	slack := max(d.firstToken-alone, alone/100) // sizes that miss the target still rank by their speed
	busy := slack / (slack + alone/float64(workers))
	return busy * float64(workers*together) / (d.promptSeconds(h, together) * d.turns)
}

// decodeRate is that of the largest batch that fits in the pool and keeps to the gap.
// Each request also takes stall seconds from the worker, for its prompt.
func (d demand) decodeRate(h *costmodel.Hardware, workers int, stall float64) (rate float64) {
	var step costmodel.Step
	length := d.prompt + d.output/2
	for batch := 1; batch <= defaults.MaxSequences; batch++ {
		step.Add(length, length+1, true)
		_, took, tokens := h.Speculation.Best(step, speculate.MaxRows/batch-1, h.Crowded.Seconds)
		gap := took/tokens + stall*float64(batch)/float64(d.output)
		if batch > 1 && (gap > d.gap || batch*(length+h.StateTokens) > h.PoolTokens) {
			break
		}
		rate = float64(workers*batch) / (gap * float64(d.output) * d.turns)
	}
	return rate
}
