package history

import (
	"slices"
	"sync"
	"time"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
)

const (
	departureShownFor = 10 * time.Minute
	departuresKept    = 64
)

// Departures are the workers that have left lately. It is ready for use as it is.
type Departures struct {
	mu   sync.Mutex
	list []departure
}

type departure struct {
	clusterapi.Departure
	at time.Time
}

// Add records that a worker has gone.
func (d *Departures) Add(worker clusterapi.Departure, at time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.list) == departuresKept {
		// A rolling update must not hide a crash.
		oldest := max(0, slices.IndexFunc(d.list, func(old departure) bool { return old.Drained || at.Sub(old.at) >= departureShownFor }))
		d.list = slices.Delete(d.list, oldest, oldest+1)
	}
	worker.Cause = cut(worker.Cause)
	d.list = append(d.list, departure{worker, at})
}

// List returns the workers that have left lately, newest first.
func (d *Departures) List(now time.Time) []clusterapi.Departure {
	d.mu.Lock()
	defer d.mu.Unlock()
	list := []clusterapi.Departure{}
	for _, one := range slices.Backward(d.list) {
		if ago := now.Sub(one.at); ago < departureShownFor {
			one.SecondsAgo = ago.Seconds()
			list = append(list, one.Departure)
		}
	}
	return list
}
