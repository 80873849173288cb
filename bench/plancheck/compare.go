package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/baton-serving/baton/bench/internal/harness"
	"github.com/baton-serving/baton/internal/load/measure"
	"github.com/baton-serving/baton/internal/plan/costmodel"
	"github.com/baton-serving/baton/internal/plan/simulate"
)

const tolerance = 0.15

type figure struct {
	Key     string  `json:"key"`
	Real    float64 `json:"real"`
	Planned float64 `json:"planned"`
}

// miss is the planner's error, as a share of the real figure.
func (f figure) miss() float64 {
	if f.Planned == f.Real {
		return 0
	}
	return f.Planned/f.Real - 1
}

type row struct {
	Name       string   `json:"name"`
	Layout     string   `json:"layout"`
	Requests   int      `json:"requests"`
	Attainment float64  `json:"real_attainment"`
	Figures    []figure `json:"figures"`
}

type comparison struct {
	harness.Heading
	Drift float64 `json:"calibration_drift"`
	Rows  []row   `json:"rows"`
}

func compare(ctx context.Context, calibration costmodel.Calibration, r runs) (c comparison, err error) {
	hardware, err := calibration.Fit()
	if err != nil {
		return c, err
	}
	c = comparison{Heading: r.Heading, Drift: calibration.Drift()}
	for _, check := range r.Checks {
		t, err := check.trial(r.Head)
		if err != nil {
			return c, err
		}
		result, err := simulate.Run(ctx, hardware, t.layout, t.load)
		if err != nil {
			return c, err
		}
		seen, planned := measure.Summarize(check.Outcomes, t.targets), measure.Summarize(result.Outcomes, t.targets)
		var figures []figure
		for i, latency := range seen.Latencies() {
			figures = append(figures, figure{"median_" + latency.Key + "_ms", latency.Median(), planned.Latencies()[i].Median()})
		}
		figures = append(figures, figure{"request_goodput", seen.PerSecond(seen.Good), planned.PerSecond(planned.Good)})
		c.Rows = append(c.Rows, row{check.Name, check.Layout, len(check.Outcomes), seen.Attainment(), figures})
	}
	return c, nil
}

// misses are the sizes of all the errors, in order.
func (c comparison) misses() (misses measure.Sample, within int) {
	for _, r := range c.Rows {
		for _, f := range r.Figures {
			if misses = append(misses, math.Abs(f.miss())); math.Abs(f.miss()) <= tolerance {
				within++
			}
		}
	}
	slices.Sort(misses)
	return misses, within
}

func (c comparison) table() string {
	var text strings.Builder
	text.WriteString("| Workload | Layout | Requests | Good | First token, ms | Per token, ms | Inter-token, ms | End to end, ms | Goodput, /s |\n")
	text.WriteString("|---|---|--:|--:|--:|--:|--:|--:|--:|\n")
	for _, r := range c.Rows {
		fmt.Fprintf(&text, "| %s | %s | %d | %.0f%% |", r.Name, r.Layout, r.Requests, 100*r.Attainment)
		for _, f := range r.Figures {
			fmt.Fprintf(&text, " %s (%+.0f%%) |", measure.Brief(f.Real), 100*f.miss())
		}
		text.WriteString("\n")
	}
	misses, within := c.misses()
	fmt.Fprintf(&text, "\n%d of %d figures are within %v%%. The median error is %.0f%% and the largest %.0f%%. The host's speed varied by %.0f%% over the run.\n",
		within, len(misses), 100*tolerance, 100*misses.Median(), 100*misses.Percentile(100), 100*c.Drift)
	return text.String()
}

func (c comparison) verdict() error {
	if misses, within := c.misses(); within < len(misses) {
		return fmt.Errorf("%d figures are off by more than %v%%", len(misses)-within, 100*tolerance)
	}
	return nil
}
