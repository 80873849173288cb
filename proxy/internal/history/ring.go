package history

import (
	"time"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
)

const windowSeconds = 60

// ring keeps the last timelines, and counts all of the last window's.
type ring struct {
	kept  [requestsKept]*clusterapi.Timeline
	added int
	// counts has a slot for each second of the window.
	counts [windowSeconds]struct {
		second int64
		count  int
	}
}

func (r *ring) add(t *clusterapi.Timeline) {
	r.kept[r.added%requestsKept] = t
	r.added++
	second := endOf(t).Unix()
	slot := &r.counts[second%windowSeconds]
	if slot.second != second {
		slot.second, slot.count = second, 0
	}
	slot.count++
}

func (r *ring) newestFirst(yield func(*clusterapi.Timeline) bool) {
	for i := r.added - 1; i >= max(0, r.added-requestsKept); i-- {
		if !yield(r.kept[i%requestsKept]) {
			return
		}
	}
}

func inWindow(second int64, now time.Time) bool { return now.Unix()-second < windowSeconds }

// countInWindow includes those that are no longer kept.
func (r *ring) countInWindow(now time.Time) (count int) {
	for _, slot := range r.counts {
		if inWindow(slot.second, now) {
			count += slot.count
		}
	}
	return count
}

func (r *ring) reach(now time.Time) clusterapi.Reach {
	if r.added <= requestsKept {
		return clusterapi.Reach{Requests: r.added, Complete: true}
	}
	return clusterapi.Reach{Requests: requestsKept, Seconds: now.Sub(endOf(r.kept[r.added%requestsKept])).Seconds()}
}
