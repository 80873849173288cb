package planner

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/baton-serving/baton/internal/load/measure"
	"github.com/baton-serving/baton/internal/plan/costmodel"
	"github.com/baton-serving/baton/internal/plan/layout"
	"github.com/baton-serving/baton/internal/plan/simulate"
)

// idle runs the start of the workload on one worker, a conversation at a time.
func (q Question) idle(ctx context.Context) (measure.Summary, error) {
	const conversations, apart = 200, 24 * time.Hour
	w, arrivals := q.Workload.Head(conversations), q.Arrivals
	w.Timed, arrivals.Rate, arrivals.Burstiness = false, 1/apart.Seconds(), math.Inf(1)
	result, err := simulate.Run(ctx, q.Hardware, layout.Layout{Undivided: 1}, w.Paced(arrivals))
	summary := measure.Summarize(result.Outcomes, q.Targets)
	if err == nil && summary.Completed == 0 {
		err = fmt.Errorf("the requests are too long: the model takes %d tokens, and the KV pool %d", q.Hardware.MaxModelLen, q.Hardware.PoolTokens)
	}
	return summary, err
}

// roughCapacity is where the search starts: the conversations a second that one
// worker computes, with prompts alone in a step and streams 32 at a time.
func (q Question) roughCapacity(idle measure.Summary) float64 {
	const batch = 32
	prompt, cached, output := idle.PromptTokens/idle.Completed, idle.CachedTokens/idle.Completed, idle.OutputTokens/idle.Completed
	var prefill, decode costmodel.Step
	prefill.Add(min(cached, prompt-1), prompt, true)
	for range batch {
		decode.Add(prompt, prompt+1, true)
	}
	costs, turns := &q.Hardware.Crowded, float64(q.Workload.Requests())/float64(len(q.Workload.Conversations))
	return 1 / (turns * (costs.Seconds(prefill) + float64(output)*costs.Seconds(decode)/batch))
}

func (q Question) evaluate(ctx context.Context, l layout.Layout, startRate float64) (Entry, error) {
	entries := map[float64]Entry{}
	try := func(rate float64) (measure.Summary, error) {
		arrivals := q.Arrivals
		arrivals.Rate = rate
		result, err := simulate.Run(ctx, q.Hardware, l, q.Workload.Paced(arrivals))
		summary := measure.Summarize(result.Outcomes, q.Targets)
		entries[rate] = newEntry(l, summary, result.Usage)
		return summary, err
	}
	if !q.searches() {
		_, err := try(q.Arrivals.Rate)
		return entries[q.Arrivals.Rate], err
	}
	found, err := measure.Search{Start: startRate, Doublings: 8, Attainment: q.Attainment, Precision: precision}.Run(try)
	if err != nil {
		return Entry{}, err
	}
	if found.Rate == 0 {
		return entries[found.Trials[len(found.Trials)-1].Rate], nil
	}
	entry := entries[found.Rate]
	entry.MaxRate, entry.Unbounded, entry.Misses = found.Rate, found.Unbounded, mostMissed(found.Beyond)
	return entry, nil
}

// mostMissed names the target that the most requests missed, or is empty.
func mostMissed(s measure.Summary) (name string) {
	most := 0
	for _, target := range s.Targets.Each() {
		missed := 0
		for _, o := range s.Outcomes {
			if o.Err == "" && !target.Met(o) {
				missed++
			}
		}
		if missed > most {
			most, name = missed, target.String()
		}
	}
	return name
}
