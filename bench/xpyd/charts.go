package main

import (
	"html/template"
	"math"
	"slices"
	"time"

	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"

	"github.com/baton-serving/baton/internal/load/measure"
)

// charts draws layouts: against the rate, or at the rate whose index is focus.
type charts struct {
	series  []*series
	focus   int
	targets measure.Targets
}

func (c charts) goodput() (template.HTML, error) {
	chart, err := c.againstRate("goodput, requests/s", func(s measure.Summary) float64 { return s.PerSecond(s.Good) })
	return chart.svg(err)
}

func (c charts) attainment() (template.HTML, error) {
	chart, err := c.againstRate("good requests, %", func(s measure.Summary) float64 { return 100 * s.Attainment() })
	chart.Y.Max = 102
	chart.guide(plotter.XY{X: 0, Y: 100 * attainment}, plotter.XY{X: chart.X.Max, Y: 100 * attainment})
	return chart.svg(err)
}

func (c charts) againstRate(label string, value func(measure.Summary) float64) (*chart, error) {
	chart := newChart("offered rate, conversations/s", label)
	for i, s := range c.series {
		var points plotter.XYs
		for _, p := range s.Points {
			points = append(points, plotter.XY{X: p.Rate, Y: value(p.summary)})
		}
		if err := chart.line(i, s.Name, points, true); err != nil {
			return chart, err
		}
	}
	chart.X.Min, chart.Y.Min = 0, 0
	return chart, nil
}

func (c charts) firstToken() (template.HTML, error) {
	return c.distribution("time to first token, ms", c.targets.TTFT, func(s measure.Summary) measure.Sample { return s.TTFT })
}

func (c charts) perToken() (template.HTML, error) {
	return c.distribution("time per output token, ms", c.targets.TPOT, func(s measure.Summary) measure.Sample { return s.TPOT })
}

func (c charts) distribution(label string, target time.Duration, of func(measure.Summary) measure.Sample) (template.HTML, error) {
	chart := newChart(label, "requests that were quicker, %")
	err := c.curves(chart, of, func(_ int, step float64) (percentile, y float64) { return 100 * step, 100 * step })
	if ms := measure.Milliseconds(target); ms > 0 {
		chart.guide(plotter.XY{X: ms, Y: 0}, plotter.XY{X: ms, Y: 100})
	}
	logarithmic(&chart.X)
	return chart.svg(err)
}

// gaps spreads its points evenly over the logarithm of the tail.
func (c charts) gaps() (template.HTML, error) {
	chart := newChart("inter-token latency, ms", "gaps that were longer, %")
	err := c.curves(chart, func(s measure.Summary) measure.Sample { return s.ITL }, func(count int, step float64) (percentile, y float64) {
		longer := 100 * math.Pow(float64(count), -step)
		return 100 - longer, longer
	})
	logarithmic(&chart.X)
	logarithmic(&chart.Y)
	return chart.svg(err)
}

// curves draws each layout's sample. place maps a step from 0 to 1 to a percentile and its height.
func (c charts) curves(chart *chart, of func(measure.Summary) measure.Sample, place func(count int, step float64) (percentile, y float64)) error {
	const steps, leastMs = 150, 0.1
	for i, s := range c.series {
		sample := of(s.Points[c.focus].summary)
		if len(sample) == 0 {
			continue
		}
		points := make(plotter.XYs, steps+1)
		for j := range points {
			percentile, y := place(len(sample), float64(j)/steps)
			points[j] = plotter.XY{X: max(leastMs, sample.Percentile(percentile)), Y: y}
		}
		if err := chart.line(i, s.Name, points, false); err != nil {
			return err
		}
	}
	return nil
}

func (c charts) phases() (template.HTML, error) {
	parts := []string{"queue", "prefill", "transfer", "decode", "other"}
	var names []string
	values := make([]plotter.Values, len(parts))
	for _, s := range slices.Backward(c.series) { // the first is drawn at the bottom
		if p := s.Points[c.focus].Phases; p != nil {
			names = append(names, s.Name)
			for i, ms := range []float64{p.Queue, p.Prefill, p.Transfer, p.Decode, p.Other} {
				values[i] = append(values[i], ms)
			}
		}
	}
	if names == nil {
		return "", nil
	}
	chart := newChart("mean time of a request, ms", "")
	var below *plotter.BarChart
	for i, part := range parts {
		bars, err := plotter.NewBarChart(values[i], vg.Points(min(30, 150/float64(len(names)))))
		if err != nil {
			return "", err
		}
		bars.Horizontal, bars.Color, bars.LineStyle.Width = true, phaseColors[i], 0
		if below != nil {
			bars.StackOn(below)
		}
		chart.Add(bars)
		chart.legend.Add(part, bars)
		below = bars
	}
	chart.NominalY(names...)
	return chart.svg(nil)
}
