package main

import (
	"strings"
	"testing"
	"time"

	"github.com/baton-serving/baton/internal/load/measure"
)

func TestEachTargetIsJudgedOnItsOwnTurns(t *testing.T) {
	took := func(ttft time.Duration, seconds float64) []batch {
		return []batch{{Outcomes: []measure.Outcome{{TTFT: ttft, OutputTokens: 32}}, Seconds: seconds, CPUSeconds: seconds}}
	}
	release := &system{First: took(3*time.Second, 100), Later: took(3*time.Second, 100)}
	for missed, ours := range map[string]*system{
		"":                          {First: took(3*time.Second, 102), Later: took(300*time.Millisecond, 33)},
		"TTFT of later turns":       {First: took(3*time.Second, 102), Later: took(301*time.Millisecond, 33)},
		"throughput of later turns": {First: took(3*time.Second, 102), Later: took(300*time.Millisecond, 34)},
		"throughput of first turns": {First: took(3*time.Second, 103), Later: took(300*time.Millisecond, 33)},
	} {
		_, err := (&result{Systems: []*system{release, ours}}).tables()
		if (err == nil) != (missed == "") || err != nil && (!strings.Contains(err.Error(), missed) || strings.Contains(err.Error(), "\n")) {
			t.Errorf("the verdict is %v, want a miss of just %q", err, missed)
		}
	}
}
