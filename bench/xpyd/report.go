package main

import (
	"bytes"
	"cmp"
	_ "embed" // the page
	"fmt"
	"html/template"
	"slices"
	"strings"

	"github.com/baton-serving/baton/internal/load/measure"
)

//go:embed report.html
var pageText string

var pageTemplate = template.Must(template.New("report").Funcs(template.FuncMap{
	"brief":   measure.Brief,
	"percent": func(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) },
	"join":    strings.Join,
}).Parse(pageText))

// Summary is for the page.
func (p point) Summary() measure.Summary { return p.summary }

// highestRate is the last at which enough requests were good, or 0.
func (s *series) highestRate() (rate float64) {
	for _, p := range s.Points {
		if p.summary.Attainment() >= attainment {
			rate = p.Rate
		}
	}
	return rate
}

func (s *series) totalGoodput() (total float64) {
	for _, p := range s.Points {
		total += p.summary.PerSecond(p.summary.Good)
	}
	return total
}

// ranked has the best layout first.
func (s *sweep) ranked() []*series {
	return slices.SortedStableFunc(slices.Values(s.Series), func(a, b *series) int {
		return cmp.Or(cmp.Compare(b.highestRate(), a.highestRate()), cmp.Compare(b.totalGoodput(), a.totalGoodput()))
	})
}

// plotted leaves out every chunk size but the default and the best.
func (s *sweep) plotted() []*series {
	ranked := s.ranked()
	best := slices.IndexFunc(ranked, func(one *series) bool { return one.tuned })
	return slices.DeleteFunc(slices.Clone(s.Series), func(one *series) bool { return one.tuned && one != ranked[best] })
}

func (s *sweep) verdict() string {
	var reached []string
	for _, one := range s.ranked() {
		if rate := one.highestRate(); rate > 0 {
			reached = append(reached, fmt.Sprintf("%s at %v/s", one.Name, rate))
		} else {
			reached = append(reached, one.Name+" at none")
		}
	}
	return fmt.Sprintf("The highest rate at which %v%% of requests met %s: %s.", 100*attainment, s.Targets, strings.Join(reached, ", "))
}

func (s *sweep) page() ([]byte, error) {
	// The details are of the highest rate that any layout could take.
	focus := max(0, slices.Index(s.Rates, s.ranked()[0].highestRate()))
	c := charts{series: s.plotted(), focus: focus, targets: s.targets}
	figures := map[string]template.HTML{}
	for name, draw := range map[string]func() (template.HTML, error){
		"goodput": c.goodput, "attainment": c.attainment, "ttft": c.firstToken, "tpot": c.perToken, "itl": c.gaps, "phases": c.phases,
	} {
		figure, err := draw()
		figures[name] = figure
		if err != nil {
			return nil, fmt.Errorf("the plot of %s: %w", name, err)
		}
	}
	var page bytes.Buffer
	err := pageTemplate.Execute(&page, map[string]any{
		"Sweep": s, "Verdict": s.verdict(), "Focus": s.Rates[focus], "Figures": figures, "Requests": s.load.Requests(),
	})
	return page.Bytes(), err
}
