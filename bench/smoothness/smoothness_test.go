package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baton-serving/baton/internal/load/measure"
)

func TestABuildWithoutTheHostsVectorsIsRefused(t *testing.T) {
	const processor = "flags : sse3 avx avx2 fma"
	for info, want := range map[string][]string{
		"system_info: CPU : SSE3 = 1 | AVX = 1 | AVX2 = 1 | FMA = 1 |": nil,
		"system_info: CPU : SSE3 = 1 | AVX2 = 1 | FMA = 0 |":           {"AVX", "FMA"},
		"": {"AVX", "AVX2", "FMA"},
	} {
		if got := missingFeatures(info, processor); !slices.Equal(got, want) {
			t.Errorf("%q lacks %v, want %v", info, got, want)
		}
	}
}

func TestOnlyBaselinesHaveATarget(t *testing.T) {
	withGap := func(name string, baseline bool, ms time.Duration) *system {
		return &system{Name: name, Baseline: baseline, Seconds: 1, Streams: []measure.Outcome{{Gaps: []time.Duration{ms * time.Millisecond}}}}
	}
	r := result{Systems: []*system{withGap("ours", false, 20), withGap("beaten", true, 100), withGap("tuned", false, 10), withGap("close", true, 99)}}
	if _, err := r.table(); err == nil || !strings.Contains(err.Error(), "close") || strings.Contains(err.Error(), "\n") {
		t.Errorf("the verdict is %v", err)
	}
}
