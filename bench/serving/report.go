package main

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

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

func median(values []float64) float64 {
	return measure.Sample(slices.Sorted(slices.Values(values))).Median()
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
	r := row{Work: work, Against: against, Unit: unit, Ours: ours, Theirs: theirs, Result: median(ours), Target: goal}
	if theirs != nil {
		r.Result /= median(theirs)
	}
	r.Met = (goal.AtLeast == 0 || r.Result >= goal.AtLeast) && (goal.AtMost == 0 || r.Result <= goal.AtMost)
	return r
}

func alone(work, unit string, ours []float64, goal target) row {
	return compare(work, "", unit, ours, nil, goal)
}

func table(rows []row) string {
	var text strings.Builder
	text.WriteString("| Work | Against | Baton | The other | Measured | Target | Met |\n|---|---|--:|--:|--:|--:|---|\n")
	for _, r := range rows {
		ours, theirs, unit := "", "", r.Unit
		if r.Theirs != nil {
			ours, theirs, unit = quantity(median(r.Ours), unit), quantity(median(r.Theirs), unit), "×"
		}
		goal, met := "", map[bool]string{true: "yes", false: "**no**"}[r.Met]
		switch {
		case r.Target.AtLeast > 0:
			goal = fmt.Sprintf("≥ %g %s", r.Target.AtLeast, unit)
		case r.Target.AtMost > 0:
			goal = fmt.Sprintf("≤ %g %s", r.Target.AtMost, unit)
		default:
			met = ""
		}
		fmt.Fprintf(&text, "| %s |\n", strings.Join([]string{r.Work, r.Against, ours, theirs, quantity(r.Result, unit), goal, met}, " | "))
	}
	return text.String()
}

func quantity(value float64, unit string) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f %s", value, unit)
	}
	return fmt.Sprintf("%.2f %s", value, unit)
}

func writeJSON(path string, rows []row) error {
	text, err := json.MarshalIndent(map[string]any{"format_version": formatVersion, "cores": runtime.NumCPU(), "rows": rows}, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o600)
}
