package engine

import (
	"testing"

	"github.com/baton-serving/baton/internal/blockname"
)

// A long prompt that is cancelled early has many names, of which few are of cached blocks.
func TestRecentPrefixesKeepNoMoreNamesThanTheyCount(t *testing.T) {
	var recent recentPrefixes
	for range 3 {
		recent.add(make([]blockname.Name, 1, maxRecentNames/2))
	}
	kept := 0
	for _, prefix := range recent.prefixes {
		kept += cap(prefix)
	}
	if len(recent.prefixes) != 3 || kept > maxRecentNames {
		t.Errorf("%d prefixes keep memory for %d names", len(recent.prefixes), kept)
	}
}
