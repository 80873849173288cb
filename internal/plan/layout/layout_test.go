package layout

import (
	"slices"
	"testing"
)

func TestNames(t *testing.T) {
	layouts, err := ParseAll([]string{"1p3d", " 4U:512"})
	if want := []Layout{{Prefill: 1, Decode: 3}, {Undivided: 4, Chunk: 512}}; err != nil || !slices.Equal(layouts, want) || want[1].String() != "4U:512" {
		t.Errorf("got %v and %v", layouts, err)
	}
	for _, bad := range []string{"", "0P1D", "1P", "4U:0", "5000U", "1P1D2U"} {
		if _, err := ParseAll([]string{bad}); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}
