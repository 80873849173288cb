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

// firstStep is about how far off a rough rate is. Two bisections of it are within the precision.
const firstStep = 1.125

// idle runs the start of the workload on one worker, a conversation at a time. The worker
// is the smallest that takes all of those requests, or else the largest.
func (q Question) idle(ctx context.Context, sizes []costmodel.Hardware) (summary measure.Summary, h costmodel.Hardware, err error) {
	const conversations, apart = 200, 24 * time.Hour
	w, arrivals := q.Workload.Head(conversations), q.Arrivals
	w.Timed, arrivals.Rate, arrivals.Burstiness = false, 1/apart.Seconds(), math.Inf(1)
	for _, h = range sizes {
		result, err := simulate.Run(ctx, q.Hardware, layout.Layout{Undivided: 1, DecodeTP: h.Ranks}, w.Paced(arrivals))
		summary = measure.Summarize(result.Outcomes, q.Targets)
		if err != nil || summary.Failed == 0 {
			return summary, h, err
		}
	}
	if summary.Completed == 0 {
		err = fmt.Errorf("the requests are too long: the model takes %d tokens, and the KV pool %d", h.MaxModelLen, h.PoolTokens-h.StateTokens)
	}
	return summary, h, err
}

func (q Question) evaluate(ctx context.Context, l layout.Layout, startRate float64) (Entry, error) {
	// A search only ever closes in, so the latest trial of each kind is the nearest to the limit.
	var passed, failed trial
	try := func(rate float64) (measure.Summary, error) {
		arrivals := q.Arrivals
		arrivals.Rate = rate
		result, err := simulate.Run(ctx, q.Hardware, l, q.Workload.Paced(arrivals))
		t := trial{measure.Summarize(result.Outcomes, q.Targets), result.Usage}
		if q.searches() && t.summary.Attainment() >= q.Attainment {
			passed = t
		} else {
			failed = t
		}
		return t.summary, err
	}
	var found measure.Found
	var err error
	if q.searches() {
		found, err = measure.Search{Start: startRate, Doublings: 8, FirstStep: firstStep, Attainment: q.Attainment, Precision: precision}.Run(try)
	} else {
		_, err = try(q.Arrivals.Rate)
	}
	if found.Rate == 0 {
		passed = failed
	}
	entry := newEntry(l, passed)
	entry.MaxRate, entry.Unbounded, entry.Misses, entry.MemoryLimited = found.Rate, found.Unbounded, mostMissed(failed.summary), failed.lacksMemory(q.Attainment)
	return entry, err
}

// trial is one simulated run.
type trial struct {
	summary measure.Summary
	usage   simulate.Usage
}

// lacksMemory reports whether the run missed the attainment with a KV pool that was too small.
func (t trial) lacksMemory(attainment float64) bool {
	const noticeable = 0.02
	s, u := t.summary, t.usage
	// Prefill's pool also fills with finished prompts when decode's batch has no place for them.
	prefillFull := u.PrefillPoolFull > noticeable && u.BatchWaitMs <= u.HandOffMs
	return s.Attainment() < attainment && (prefillFull || u.DecodePoolFull > noticeable || float64(u.Preemptions) > noticeable*float64(s.Completed))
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
