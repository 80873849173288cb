package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/baton-serving/baton/internal/load/measure"
)

// latencies are the times between tokens, from began to ended, while all streams decoded.
type latencies struct {
	milliseconds measure.Sample
	began, ended time.Time
}

func interTokenLatencies(streams int, steps []step) (latencies, error) {
	shared, err := sharedSteps(streams, steps)
	if err != nil {
		return latencies{}, err
	}
	l := latencies{began: shared[0].ended, ended: shared[len(shared)-1].ended}
	for i, s := range shared[1:] {
		l.milliseconds = append(l.milliseconds, measure.Milliseconds(s.ended.Sub(shared[i].ended)))
	}
	slices.Sort(l.milliseconds)
	return l, nil
}

func (l latencies) percentile(p float64) float64 { return l.milliseconds.Percentile(p) }

// rise is in percent.
func (l latencies) rise(quiet latencies, p float64) float64 {
	return 100 * (l.percentile(p)/quiet.percentile(p) - 1)
}

func (l latencies) overlaps(h handOff) bool {
	return h.ended.After(l.began) && h.ended.Add(-h.Duration).Before(l.ended)
}

func (l latencies) String() string {
	return fmt.Sprintf("ITL p50 %.3f, p90 %.3f, p99 %.3f, max %.3f ms over %d steps",
		l.percentile(50), l.percentile(90), l.percentile(99), l.percentile(100), len(l.milliseconds))
}
