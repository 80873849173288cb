package engine

import (
	"context"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/engine/scheduler"
	"github.com/baton-serving/baton/kvconnector"
)

// Loan is cached KV that is pinned for a peer.
type Loan struct {
	// End is the number of runs in the prefix that Source reads, from the first that was asked for.
	End    int
	Source kvconnector.Source
	// Return unpins the blocks. It is called once, when nothing reads them any more.
	Return func()
}

// Lend pins as much of a prefix, from its run first on, as this worker has in its pool and
// tiers. It waits for the step under way, until ctx ends, and never for room. The loan is nil
// if there is nothing to lend.
func (e *Engine) Lend(ctx context.Context, names []blockname.Name, first int) (*Loan, error) {
	var pinned *scheduler.Segment
	var missing []scheduler.Part
	if err := e.call(ctx, func() { pinned, missing = e.scheduler.Lend(names, first, e.inTiers) }); err != nil || pinned == nil {
		return nil, err
	}
	unpin, segment := func() { e.post(func() { e.scheduler.Return(pinned, 0) }) }, e.segment(pinned)
	end, err := e.readParts(ctx, segment, missing)
	if err != nil && ctx.Err() == nil {
		e.cfg.Log.Warn("a tier failed to give a block, so less is lent to a peer", "cause", err)
	}
	if end == first {
		unpin()
		return nil, context.Cause(ctx)
	}
	return &Loan{End: end, Source: segment.KV(end), Return: unpin}, nil
}
