package llamaserver

import (
	"slices"
	"testing"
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
