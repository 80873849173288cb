package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/baton-serving/baton/bench/internal/summary"
	"github.com/baton-serving/baton/internal/load/measure"
)

// The targets, against the release: on later turns, and the share of throughput that may be lost on first turns.
const (
	targetTTFTGain       = 10
	targetThroughputGain = 3
	targetLoss           = 0.02
)

// totals are the figures of several batches.
type totals struct {
	measure.Summary
	seconds, cpuSeconds float64
}

func total(batches []batch) (t totals) {
	var outcomes []measure.Outcome
	for _, b := range batches {
		outcomes, t.seconds, t.cpuSeconds = append(outcomes, b.Outcomes...), t.seconds+b.Seconds, t.cpuSeconds+b.CPUSeconds
	}
	t.Summary = measure.Summarize(outcomes, measure.Targets{})
	return t
}

func (t totals) throughput() float64 { return float64(t.OutputTokens) / t.seconds }

// gains are above 1 where t is better than base.
func (t totals) gains(base totals) (ttft, throughput float64) {
	return base.TTFT.Median() / t.TTFT.Median(), t.throughput() / base.throughput()
}

// tables compare each system with the release. The error says which targets were missed.
func (r *result) tables() ([]summary.Table, error) {
	later := func(s *system) []batch { return s.Later }
	all := func(s *system) []batch { return slices.Concat(s.First, s.Later) }
	return []summary.Table{r.gainTable("Later turns", later), r.gainTable("All turns", all), r.lossTable()}, r.verdict()
}

func (r *result) gainTable(title string, batches func(*system) []batch) summary.Table {
	table := summary.Table{Title: title, Columns: []summary.Column{
		{Label: "System"}, {Label: "Median TTFT", Unit: "ms", Format: "%.0f"}, {Label: "The release's against it", Unit: "ratio", Format: "%.1f"},
		{Label: "TTFT p90", Unit: "ms", Format: "%.0f"},
		{Label: "Output", Unit: "tokens/s", Format: "%.1f"}, {Label: "Against the release", Unit: "ratio", Format: "%.1f"},
		{Label: "Mean prompt", Unit: "tokens"}, {Label: "Computed of it", Unit: "tokens"},
	}}
	release := total(batches(r.Systems[0]))
	for _, s := range r.Systems {
		if s.firstTurnsOnly {
			continue
		}
		t := total(batches(s))
		ttft, throughput := t.gains(release)
		table.Add(s.Name, t.TTFT.Median(), ttft, t.TTFT.Percentile(90), t.throughput(), throughput,
			t.PromptTokens/t.Completed, (t.PromptTokens-t.CachedTokens)/t.Completed)
	}
	return table
}

func (r *result) lossTable() summary.Table {
	table := summary.Table{Title: "First turns, with nothing to reuse", Columns: []summary.Column{
		{Label: "System"}, {Label: "Median TTFT", Unit: "ms", Format: "%.0f"},
		{Label: "Output", Unit: "tokens/s", Format: "%.2f"}, {Label: "Against the release", Unit: "ratio", Format: "%.3f"},
		{Label: "In its worst batch", Unit: "ratio", Format: "%.3f"}, {Label: "In its best batch", Unit: "ratio", Format: "%.3f"},
		{Label: "CPU time", Unit: "s", Format: "%.1f"}, {Label: "CPU time against the release", Unit: "ratio", Format: "%.3f"},
	}}
	release := total(r.Systems[0].First)
	for _, s := range r.Systems {
		var byBatch []float64
		for i, b := range s.First {
			byBatch = append(byBatch, r.Systems[0].First[i].Seconds/b.Seconds)
		}
		t := total(s.First)
		_, throughput := t.gains(release)
		table.Add(s.Name, t.TTFT.Median(), t.throughput(), throughput, slices.Min(byBatch), slices.Max(byBatch), t.cpuSeconds, t.cpuSeconds/release.cpuSeconds)
	}
	return table
}

func (r *result) verdict() (missed error) {
	release, tiered := r.Systems[0], r.Systems[1]
	atLeast := func(what string, got, target float64) {
		if !(got >= target) {
			missed = errors.Join(missed, fmt.Errorf("%s is %.3f times as good as the release's, and the target is %v", what, got, target))
		}
	}
	ttft, throughput := total(tiered.Later).gains(total(release.Later))
	_, withoutReuse := total(tiered.First).gains(total(release.First))
	atLeast("the median TTFT of later turns", ttft, targetTTFTGain)
	atLeast("the throughput of later turns", throughput, targetThroughputGain)
	atLeast("the throughput of first turns", withoutReuse, 1-targetLoss)
	return missed
}
