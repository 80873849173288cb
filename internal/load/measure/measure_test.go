package measure

import (
	"math"
	"strings"
	"testing"
	"time"
)

func TestStatisticsAreNumpys(t *testing.T) {
	s := Sample{1, 2, 4, 9}
	for name, pair := range map[string][2]float64{
		"median": {s.Median(), 3}, "p99": {s.Percentile(99), 8.85}, "max": {s.Percentile(100), 9},
		"mean": {s.Mean(), 4}, "deviation": {s.Deviation(), math.Sqrt(9.5)}, "empty": {Sample{}.Median() + Sample{}.Deviation(), 0},
	} {
		if !(math.Abs(pair[0]-pair[1]) < 1e-9) {
			t.Errorf("%s = %v, want %v", name, pair[0], pair[1])
		}
	}
}

func TestTargets(t *testing.T) {
	const ms = time.Millisecond
	o := Outcome{TTFT: 100 * ms, E2E: 200 * ms, Gaps: []time.Duration{90 * ms, 10 * ms}, OutputTokens: 3}
	for text, want := range map[string]bool{
		"ttft:100 tpot:50,e2el:200 itl:90": true, "ttft:99.9": false, "tpot:49": false, "e2el:199": false, "itl:89": false,
	} {
		var targets Targets
		if err := targets.Set(text); err != nil || targets.Met(o) != want {
			t.Errorf("%s: met is not %v (%v)", text, want, err)
		}
	}
	for _, bad := range []string{"ttft", "ttft:-1", "ttft:nan", "ttft:0", "latency:5"} {
		if new(Targets).Set(bad) == nil {
			t.Errorf("%s was accepted", bad)
		}
	}
}

func TestTheSearchEndsWhenEverythingOrNothingPasses(t *testing.T) {
	search := Search{Start: 1, Doublings: 3, Attainment: 0.9, Precision: 0.05}
	always := func(o Outcome) func(float64) (Summary, error) {
		return func(float64) (Summary, error) { return Summarize([]Outcome{o}, Targets{E2E: 10}), nil }
	}
	if found, _ := search.Run(always(Outcome{E2E: 10})); found.Rate != 8 || !found.Unbounded {
		t.Errorf("all good: %+v", found)
	}
	if found, _ := search.Run(always(Outcome{E2E: 11})); found.Rate != 0 || len(found.Trials) != 4 {
		t.Errorf("all slow: %+v", found)
	}
	if found, _ := search.Run(always(Outcome{Err: "refused"})); found.Rate != 0 || len(found.Trials) != 1 {
		t.Errorf("all failed: %+v", found)
	}
}

func TestAServersTextCannotDriveTheTerminal(t *testing.T) {
	var table strings.Builder
	if err := Summarize([]Outcome{{Err: "\x1b[2J"}}, Targets{}).WriteTable(&table, nil); err != nil || !strings.Contains(table.String(), `1  "\x1b[2J"`) {
		t.Errorf("%v:\n%s", err, &table)
	}
}
