package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-serving/baton/internal/load/measure"
)

const (
	// targetShare is the most that 1P1D's p99 may be of a baseline's.
	targetShare = 0.2
	// stallMs is a gap that a reader notices.
	stallMs = 100
)

// table compares each system with the first, and says whether a target was missed.
func (r *result) table() (string, error) {
	var text strings.Builder
	var missed []error
	fmt.Fprintf(&text, "| System | Inter-token p99, ms | 1P1D's share of it | Median | Longest | Gaps over %d ms | First token of a long prompt, median ms | Output tokens/s |\n", stallMs)
	text.WriteString("|---|--:|--:|--:|--:|--:|--:|--:|\n")
	ours := measure.Summarize(r.Systems[0].Streams, measure.Targets{}).ITL.Percentile(99)
	for _, s := range r.Systems {
		streams, prompts := measure.Summarize(s.Streams, measure.Targets{}), measure.Summarize(s.Prompts, measure.Targets{})
		gaps, p99 := streams.ITL, streams.ITL.Percentile(99)
		smooth, _ := slices.BinarySearch(gaps, stallMs)
		fmt.Fprintf(&text, "| %s | %.0f | %.2f | %.0f | %.0f | %.1f%% | %.0f | %.0f |\n", s.Name, p99, ours/p99, gaps.Median(), gaps.Percentile(100),
			100*float64(len(gaps)-smooth)/float64(len(gaps)), prompts.TTFT.Median(), float64(streams.OutputTokens+prompts.OutputTokens)/s.Seconds)
		if s.Baseline && !(ours <= targetShare*p99) {
			missed = append(missed, fmt.Errorf("1P1D's p99 is %.2f of that of %s, and the target is %v", ours/p99, s.Name, targetShare))
		}
	}
	return text.String(), errors.Join(missed...)
}
