package engine

import (
	"context"
	"slices"

	"github.com/baton-serving/baton/internal/blockname"
)

// An engine remembers the prefixes of up to maxRecent requests, with up to maxRecentNames names in all.
const maxRecent, maxRecentNames = 1024, 1 << 18

// recentPrefixes are those of the requests that have ended last, the oldest first.
type recentPrefixes struct {
	prefixes [][]blockname.Name
	names    int
}

// add copies prefix, which may be a small part of the names of a long prompt.
func (r *recentPrefixes) add(prefix []blockname.Name) {
	if len(prefix) == 0 {
		return
	}
	r.prefixes, r.names = append(r.prefixes, slices.Clone(prefix)), r.names+len(prefix)
	for len(r.prefixes) > maxRecent || r.names > maxRecentNames {
		r.names -= len(r.prefixes[0])
		r.prefixes[0], r.prefixes = nil, r.prefixes[1:]
	}
}

// RecentPrefixes returns what the pool still has of the prefixes that it used last, the
// latest first, with up to limit names in all. None is the start of an earlier one.
// The tiers are left out, since lending from them would evict blocks from the pool.
func (e *Engine) RecentPrefixes(ctx context.Context, limit int) (prefixes [][]blockname.Name, err error) {
	err = e.call(ctx, func() {
		listed := map[blockname.Name]bool{}
		for _, prefix := range slices.Backward(e.recent.prefixes) {
			if limit <= 0 || listed[prefix[len(prefix)-1]] {
				continue
			}
			prefix = prefix[:e.scheduler.Cached(prefix[:min(len(prefix), limit)])]
			if len(prefix) == 0 || listed[prefix[len(prefix)-1]] {
				continue
			}
			for _, name := range prefix {
				listed[name] = true
			}
			prefixes, limit = append(prefixes, prefix), limit-len(prefix)
		}
	})
	return prefixes, err
}

// StateRuns is how many runs of tokens take as many blocks as a snapshot of recurrent state, if the model has one.
func (e *Engine) StateRuns() int {
	return e.cfg.Scheduler.StateBlocks / max(1, len(e.cfg.Scheduler.Groups))
}

// Preload fills the prefix cache with what it lacks of a prefix, for no request. It takes
// only blocks that are free and not waited for. It returns the tokens that it has loaded.
func (e *Engine) Preload(ctx context.Context, store Store, names []blockname.Name) (tokens int, err error) {
	var room Segment
	if err := e.call(ctx, func() {
		room = e.segment(e.scheduler.Preload(names))
		if room.Segment != nil {
			room.TimeLimit = e.computeCost(room.First, len(room.Names)) + loadGrace
		}
	}); err != nil || room.Segment == nil {
		return 0, err
	}
	_, load := e.fill(ctx, store, room)
	e.post(func() {
		runs := load.Tokens / e.cfg.Scheduler.BlockSize
		e.scheduler.Return(room.Segment, runs)
		if runs > 0 {
			e.recent.add(names[:room.First+runs])
		}
	})
	e.cfg.Metrics.Preloaded(load.Tokens)
	return load.Tokens, load.Cause
}
