package proxy

import (
	"cmp"
	"crypto/sha256"
	"maps"
	"slices"
	"time"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/internal/cluster/discovery"
	"github.com/baton-serving/baton/internal/request"
)

// capacityMemory is how long a worker that has left still counts for its model's
// limits, so that a request which only it could hold gets a 503 and not a 400.
const capacityMemory = 5 * time.Minute

// capacity is the size of request that a worker can hold.
type capacity struct {
	model      modelKey
	textDigest [sha256.Size]byte
	limits     request.Limits
	// decodes is false for a prefill worker, which finishes a request only as a fallback.
	decodes bool
	// expected says that the worker takes requests, or has failed and has not been replaced.
	expected bool
}

func (c capacity) tokens() int { return c.limits.Room(0) }

func (w *worker) capacity(expected bool) capacity {
	return capacity{w.model, w.textDigest, w.limits, w.role() != discovery.Prefill, expected}
}

// inService reports whether a worker takes requests, or will with its next report.
func (w *worker) inService() bool {
	return w.state() == clusterapi.Ready || w.state() == clusterapi.Suspect
}

// pastCapacities has those of the workers that have left lately, with the time of each.
type pastCapacities map[capacity]time.Time

// replaced notes that a worker of the model has joined. It may well be a failed
// one restarted with less room, so the old size is no longer expected back.
func (p pastCapacities) replaced(model modelKey) {
	for c, left := range maps.Clone(p) {
		if c.model == model && c.expected {
			delete(p, c)
			c.expected = false
			p[c] = left
		}
	}
}

// forget drops the old ones, and reports whether there were any.
func (p pastCapacities) forget(now time.Time) bool {
	before := len(p)
	maps.DeleteFunc(p, func(_ capacity, left time.Time) bool { return now.Sub(left) > capacityMemory })
	return len(p) < before
}

// capacities lists those of the workers that are here, and that were. The caller holds the lock.
func (r *registry) capacities() []capacity {
	all := slices.Collect(maps.Keys(r.past))
	for _, w := range r.workers {
		if w.joined {
			all = append(all, w.capacity(w.inService()))
		}
	}
	return all
}

// decoders leaves out the prefill workers, unless there are no others.
func decoders(all []capacity) []capacity {
	if kept := slices.DeleteFunc(slices.Clone(all), func(c capacity) bool { return !c.decodes }); len(kept) > 0 {
		return kept
	}
	return all
}

func largest(all []capacity) capacity {
	return slices.MaxFunc(all, func(a, b capacity) int {
		return cmp.Or(cmp.Compare(a.tokens(), b.tokens()), cmp.Compare(a.limits.MaxModelLen, b.limits.MaxModelLen))
	})
}

// defaultContext is how far a request with no max_tokens may run: as far as the
// largest decode worker allows. Pools that are sized from free memory differ a
// little on like hosts, and all of those should be able to take such a request.
func defaultContext(all []capacity) int {
	all = decoders(all)
	most := largest(all).tokens()
	tokens := most
	for _, c := range all {
		if c.limits.PoolTokens < c.limits.MaxModelLen && c.tokens() >= most-most/8 {
			tokens = min(tokens, c.tokens())
		}
	}
	return tokens
}
