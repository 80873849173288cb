package main

import (
	"strings"
	"testing"
	"time"

	"github.com/baton-serving/baton/internal/load/measure"
)

func TestOnlyBaselinesHaveATarget(t *testing.T) {
	withGap := func(name string, baseline bool, ms time.Duration) *system {
		return &system{Name: name, Baseline: baseline, Seconds: 1, Streams: []measure.Outcome{{Gaps: []time.Duration{ms * time.Millisecond}}}}
	}
	r := result{Systems: []*system{withGap("ours", false, 20), withGap("beaten", true, 100), withGap("tuned", false, 10), withGap("close", true, 99)}}
	if _, err := r.table(); err == nil || !strings.Contains(err.Error(), "close") || strings.Contains(err.Error(), "\n") {
		t.Errorf("the verdict is %v", err)
	}
}
