package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/baton-serving/baton/bench/internal/summary"
	"github.com/baton-serving/baton/internal/load/measure"
)

const (
	// targetShare is the most that 1P1D's p99 may be of a baseline's.
	targetShare = 0.2
	// stallMs is a gap that a reader notices.
	stallMs = 100
)

// table compares each system with the first, and says whether a target was missed.
func (r *result) table() (summary.Table, error) {
	var missed []error
	table := summary.Table{Columns: []summary.Column{
		{Label: "System"}, {Label: "ITL p99", Unit: "ms", Format: "%.0f"}, {Label: "1P1D's p99 against it", Unit: "ratio", Format: "%.2f"},
		{Label: "Median ITL", Unit: "ms", Format: "%.0f"}, {Label: "Longest ITL", Unit: "ms", Format: "%.0f"},
		{Label: fmt.Sprintf("Gaps over %d ms", stallMs), Unit: "%", Format: "%.1f"},
		{Label: "Median TTFT of a long prompt", Unit: "ms", Format: "%.0f"}, {Label: "Output", Unit: "tokens/s", Format: "%.0f"},
	}}
	ours := measure.Summarize(r.Systems[0].Streams, measure.Targets{}).ITL.Percentile(99)
	for _, s := range r.Systems {
		streams, prompts := measure.Summarize(s.Streams, measure.Targets{}), measure.Summarize(s.Prompts, measure.Targets{})
		gaps, p99 := streams.ITL, streams.ITL.Percentile(99)
		smooth, _ := slices.BinarySearch(gaps, stallMs)
		table.Add(s.Name, p99, ours/p99, gaps.Median(), gaps.Percentile(100),
			100*float64(len(gaps)-smooth)/float64(len(gaps)), prompts.TTFT.Median(), float64(streams.OutputTokens+prompts.OutputTokens)/s.Seconds)
		if s.Baseline && !(ours <= targetShare*p99) {
			missed = append(missed, fmt.Errorf("1P1D's p99 is %.2f of that of %s, and the target is %v", ours/p99, s.Name, targetShare))
		}
	}
	return table, errors.Join(missed...)
}
