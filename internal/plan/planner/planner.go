// Package planner owns the choice of a layout: which to simulate and at what rates,
// how they rank, and the account of why the first is first.
package planner

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/baton-serving/baton/internal/load/measure"
	"github.com/baton-serving/baton/internal/load/workload"
	"github.com/baton-serving/baton/internal/plan/costmodel"
	"github.com/baton-serving/baton/internal/plan/layout"
)

const (
	// splitsAtFirst is how many splits are spread over the range, before closing in on the best.
	splitsAtFirst = 7
	// defaultSlowdown gives targets where the user has none, from an idle worker's latencies.
	defaultSlowdown = 5
	// answersPerRun is how many times a median answer a run must last.
	answersPerRun = 10
)

// chunks are tried for undivided workers. 0 is the default.
var chunks = []int{0, 512, 128, 32}

// Question is what a user wants to know.
type Question struct {
	Hardware costmodel.Hardware
	Devices  int
	// Layouts, if there are any, are the only ones to try.
	Layouts  []layout.Layout
	Workload workload.Workload
	// With a rate, or a trace's own times, layouts rank by how many requests are good
	// at that load. Otherwise they rank by the highest rate that reaches Attainment.
	Arrivals   workload.Arrivals
	Targets    measure.Targets
	Attainment float64
	// OnLayout, if set, is called as each is done, from many goroutines.
	OnLayout func(Entry)
}

func (q Question) searches() bool { return math.IsInf(q.Arrivals.Rate, 1) && !q.Workload.Timed }

// Rank simulates the layouts, and returns the best first.
func Rank(ctx context.Context, q Question) (Answer, error) {
	idle, err := q.idle(ctx)
	if err != nil {
		return Answer{}, err
	}
	a := newAnswer(q, idle)
	if q.Targets == (measure.Targets{}) {
		limit := func(s measure.Sample) time.Duration {
			return time.Duration(math.Ceil(defaultSlowdown*s.Percentile(90))) * time.Millisecond
		}
		q.Targets = measure.Targets{TTFT: limit(idle.TTFT), TPOT: limit(idle.TPOT)}
		a.Notes = append(a.Notes, fmt.Sprintf("with no --goodput, the targets are %d times an idle worker's latencies", defaultSlowdown))
	}
	a.Targets = q.Targets.String()

	layouts, stride := q.Layouts, 1
	if len(layouts) == 0 {
		layouts, stride = firstLayouts(q.Devices)
	}
	for {
		entries, err := q.evaluateAll(ctx, layouts, q.roughCapacity(idle))
		if err != nil {
			return a, err
		}
		a.Layouts = append(a.Layouts, entries...)
		q.rank(a.Layouts)
		if stride == 1 {
			a.EnoughConversations = q.enoughFor(a.Layouts[0])
			a.Why = a.explain()
			return a, nil
		}
		stride = (stride + 1) / 2
		layouts = a.untriedNeighbours(stride, q.Devices)
	}
}

// enoughFor returns how many conversations would show that a rate lasts, or 0 if
// there were enough. In a short run most are in before any queue has formed.
func (q Question) enoughFor(e Entry) int {
	enough := int(answersPerRun * e.MaxRate * e.E2E.Median / 1000)
	if enough <= len(q.Workload.Conversations) {
		return 0
	}
	return enough
}

func firstLayouts(devices int) (layouts []layout.Layout, stride int) {
	for _, chunk := range chunks {
		layouts = append(layouts, layout.Layout{Undivided: devices, Chunk: chunk})
	}
	stride = (devices + splitsAtFirst) / (splitsAtFirst + 1)
	for prefill := stride; prefill < devices; prefill += stride {
		layouts = append(layouts, layout.Layout{Prefill: prefill, Decode: devices - prefill})
	}
	return layouts, stride
}

// untriedNeighbours are the splits a stride to either side of the best so far.
func (a Answer) untriedNeighbours(stride, devices int) (layouts []layout.Layout) {
	best, _ := a.best(true)
	for _, prefill := range []int{best.Layout.Prefill - stride, best.Layout.Prefill + stride} {
		l := layout.Layout{Prefill: prefill, Decode: devices - prefill}
		if min(l.Prefill, l.Decode) > 0 && !slices.ContainsFunc(a.Layouts, func(e Entry) bool { return e.Layout == l }) {
			layouts = append(layouts, l)
		}
	}
	return layouts
}

func (q Question) evaluateAll(ctx context.Context, layouts []layout.Layout, workerRate float64) ([]Entry, error) {
	const maxParallel = 8 // each simulation holds every token's time
	entries := make([]Entry, len(layouts))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), maxParallel))
	for i, l := range layouts {
		group.Go(func() (err error) {
			if entries[i], err = q.evaluate(ctx, l, workerRate*float64(l.Workers())); err == nil && q.OnLayout != nil {
				q.OnLayout(entries[i])
			}
			return err
		})
	}
	return entries, group.Wait()
}
