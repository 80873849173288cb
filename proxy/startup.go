package proxy

import (
	"slices"
	"time"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/internal/cluster/discovery"
)

// A proxy that starts beside a running fleet learns of it one worker at a time.
// Until it has them all, it would go by the limits, template and models of the first.
const (
	// returnTime lets every worker send a heartbeat.
	returnTime = 2 * discovery.Interval
	// startupTime bounds the wait for workers that are slow to join, and is how
	// long an unknown model is taken for one that has yet to return.
	startupTime = 15 * time.Second
	startupPoll = 20 * time.Millisecond
)

// starting reports whether a running fleet may not all be back. The caller holds the lock.
func (r *registry) starting() bool { return r.foundFleet && time.Since(r.began) < startupTime }

// gathering reports whether requests should wait for more workers. The caller holds the lock.
func (r *registry) gathering() bool {
	if !r.starting() || r.gathered {
		return false
	}
	// A worker that has not answered at all by now is frozen or cut off, and is not waited for.
	describing := func(w *worker) bool { return w.state() == clusterapi.Joining && w.answered.Load() && !w.alias }
	r.gathered = time.Since(r.began) >= returnTime && !slices.ContainsFunc(r.workers, describing)
	return !r.gathered
}

// awaitFleet returns once the fleet has gathered. The caller holds the lock, which is let go meanwhile.
func (r *registry) awaitFleet() {
	for r.gathering() && r.life.Err() == nil {
		r.mu.Unlock()
		time.Sleep(startupPoll)
		r.mu.Lock()
	}
}
