// Package comparison owns the rows in which a benchmark sets Baton beside something else, with
// their targets. bench/table.py reads them from the file that Save writes.
package comparison

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"

	"github.com/baton-serving/baton/bench/internal/harness"
	"github.com/baton-serving/baton/bench/internal/summary"
	"github.com/baton-serving/baton/internal/load/measure"
)

const formatVersion = 1

// Target bounds a row's result. The zero value is no target.
type Target struct {
	AtLeast float64 `json:"at_least,omitempty"`
	AtMost  float64 `json:"at_most,omitempty"`
}

// Row is one measurement, round by round.
type Row struct {
	Work    string    `json:"work"`
	Against string    `json:"against,omitempty"`
	Unit    string    `json:"unit"`
	Ours    []float64 `json:"baton"`
	Theirs  []float64 `json:"other,omitempty"`
	// Result is the ratio of the medians, or with no other side our median.
	Result float64 `json:"result"`
	Target Target  `json:"target"`
	Met    bool    `json:"met"`
}

// Compare sets our figures beside another side's.
func Compare(work, against, unit string, ours, theirs []float64, goal Target) Row {
	r := Row{Work: work, Against: against, Unit: unit, Ours: ours, Theirs: theirs, Result: measure.Median(ours), Target: goal}
	if theirs != nil {
		r.Result /= measure.Median(theirs)
	}
	r.Met = (goal.AtLeast == 0 || r.Result >= goal.AtLeast) && (goal.AtMost == 0 || r.Result <= goal.AtMost)
	return r
}

// Alone is a row with no other side.
func Alone(work, unit string, ours []float64, goal Target) Row {
	return Compare(work, "", unit, ours, nil, goal)
}

// Table shows the medians.
func Table(rows []Row) summary.Table {
	t := summary.Table{Columns: []summary.Column{
		{Label: "Measurement"}, {Label: "Unit"}, {Label: "Figure"}, {Label: "Baseline"}, {Label: "Baseline's figure"}, {Label: "Ratio"},
	}}
	for _, r := range rows {
		theirs, ratio := "", ""
		if r.Theirs != nil {
			theirs, ratio = rounded(measure.Median(r.Theirs)), rounded(r.Result)
		}
		t.Add(r.Work, r.Unit, rounded(measure.Median(r.Ours)), r.Against, theirs, ratio)
	}
	return t
}

func rounded(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.2f", value)
}

// Missed names each row that misses its target.
func Missed(rows []Row) (missed error) {
	for _, r := range rows {
		if !r.Met {
			missed = errors.Join(missed, fmt.Errorf("%s: %.4g misses the target of %g", r.Work, r.Result, cmp.Or(r.Target.AtLeast, r.Target.AtMost)))
		}
	}
	return missed
}

// Save writes every round of the rows as JSON, unless path is empty.
func Save(path string, rows []Row) error {
	if path == "" {
		return nil
	}
	return harness.WriteJSON(path, map[string]any{"format_version": formatVersion, "cores": runtime.NumCPU(), "rows": rows})
}
