package planner

import (
	"cmp"
	"slices"
)

const (
	// precision is how closely a search finds a rate. Layouts nearer than this are level.
	precision = 0.03
	// attainmentMargin is the same for the share of good requests.
	attainmentMargin = 0.01
)

// rank puts the best first: by rate, or else by good requests, and among those that are
// level by their median answer. Being level is not transitive, so each tier is what is
// level with the best that is left.
func (q Question) rank(entries []Entry) {
	slices.SortStableFunc(entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(b.MaxRate, a.MaxRate), cmp.Compare(b.Attainment, a.Attainment))
	})
	for tier := 0; len(entries) > 0; tier++ {
		size := 0
		for ; size < len(entries) && q.level(entries[0], entries[size]); size++ {
			entries[size].tier = tier
		}
		slices.SortStableFunc(entries[:size], func(a, b Entry) int { return cmp.Compare(a.E2E.Median, b.E2E.Median) })
		entries = entries[size:]
	}
}

func (q Question) level(best, other Entry) bool {
	if best.MaxRate > 0 {
		return other.MaxRate*(1+precision) >= best.MaxRate
	}
	// A layout that misses the attainment asked for never passes one that reaches it.
	return other.Attainment >= best.Attainment-attainmentMargin && (other.Attainment >= q.Attainment) == (best.Attainment >= q.Attainment)
}
