package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/baton-serving/baton/bench/internal/summary"
	"github.com/baton-serving/baton/internal/load/measure"
)

const formatVersion = 1

// figures are what one side showed in one round, by name.
type figures map[string]float64

// series has each figure of one side, round by round.
type series map[string][]float64

type side func() (figures, error)

// alternate measures the sides in turn. Each round starts with another.
func (b *bench) alternate(sides ...side) ([]series, error) { return alternate(b.rounds, sides...) }

func alternate(rounds int, sides ...side) ([]series, error) {
	all := make([]series, len(sides))
	for i := range all {
		all[i] = series{}
	}
	for round := range rounds {
		for turn := range sides {
			i := (round + turn) % len(sides)
			measured, err := sides[i]()
			if err != nil {
				return nil, err
			}
			for name, value := range measured {
				all[i][name] = append(all[i][name], value)
			}
		}
	}
	return all, nil
}

// target bounds a row's result. The zero value is no target.
type target struct {
	AtLeast float64 `json:"at_least,omitempty"`
	AtMost  float64 `json:"at_most,omitempty"`
}

type row struct {
	Work    string    `json:"work"`
	Against string    `json:"against,omitempty"`
	Unit    string    `json:"unit"`
	Ours    []float64 `json:"baton"`
	Theirs  []float64 `json:"other,omitempty"`
	// Result is the ratio of the medians, or with no other side our median.
	Result float64 `json:"result"`
	Target target  `json:"target"`
	Met    bool    `json:"met"`
}

func compare(work, against, unit string, ours, theirs []float64, goal target) row {
	r := row{Work: work, Against: against, Unit: unit, Ours: ours, Theirs: theirs, Result: measure.Median(ours), Target: goal}
	if theirs != nil {
		r.Result /= measure.Median(theirs)
	}
	r.Met = (goal.AtLeast == 0 || r.Result >= goal.AtLeast) && (goal.AtMost == 0 || r.Result <= goal.AtMost)
	return r
}

func alone(work, unit string, ours []float64, goal target) row {
	return compare(work, "", unit, ours, nil, goal)
}

func table(rows []row) summary.Table {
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

// missedTargets names each row that misses its target.
func missedTargets(rows []row) (missed error) {
	for _, r := range rows {
		if !r.Met {
			missed = errors.Join(missed, fmt.Errorf("%s: %.4g misses the target of %g", r.Work, r.Result, cmp.Or(r.Target.AtLeast, r.Target.AtMost)))
		}
	}
	return missed
}
