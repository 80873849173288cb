package history

import (
	"cmp"
	"slices"
	"time"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
)

// span is a phase. One that has not ended has no to.
type span struct {
	name, worker string
	from, to     time.Time
}

// spans returns the phases that have begun.
func (a *Attempt) spans() []span {
	var all []span
	if a.Prefill == nil {
		all = append(a.prompt(clusterapi.Queue, a.Decode), span{clusterapi.Decode, a.Decode.worker, a.Decode.firstToken, time.Time{}})
	} else {
		all = append(a.prompt(clusterapi.PrefillQueue, a.Prefill), a.handOff()...)
	}
	return slices.DeleteFunc(all, func(s span) bool { return s.from.IsZero() })
}

// prompt is the way to a leg's first token.
func (a *Attempt) prompt(queue string, l *Leg) []span {
	// A worker need not report admission. Its queue then counts as prefill.
	if l.admitted.IsZero() && !l.firstToken.IsZero() {
		return []span{{clusterapi.Prefill, l.worker, a.began, l.firstToken}}
	}
	return []span{{queue, l.worker, a.began, l.admitted}, {clusterapi.Prefill, l.worker, l.admitted, l.firstToken}}
}

// handOff is decode's part, which begins when prefill has blocks to offer.
func (a *Attempt) handOff() []span {
	d := a.Decode
	var spans []span
	if d.queued.IsZero() {
		// The offer is on its way, or was lost with the link. Without it decode queues only to recompute.
		spans = []span{{clusterapi.Transfer, d.worker, cmp.Or(a.Prefill.admitted, a.Prefill.firstToken), d.transferEnded}}
		if d.recomputed != "" {
			spans = append(spans, span{clusterapi.DecodeQueue, d.worker, d.transferEnded, cmp.Or(d.admitted, d.firstToken)})
		}
	} else {
		spans = []span{{clusterapi.DecodeQueue, d.worker, d.queued, cmp.Or(d.admitted, d.firstToken)}, {clusterapi.Transfer, d.worker, d.admitted, d.transferEnded}}
		// An offer that comes after the first token, as over a link that is being set up, was the transfer's delay.
		if first := a.Prefill.firstToken; !first.IsZero() && d.queued.After(first) {
			spans = slices.Insert(spans, 0, span{clusterapi.Transfer, d.worker, first, d.queued})
		}
	}
	if d.recomputed != "" {
		return append(spans,
			span{clusterapi.Recompute, d.worker, lastOf(d.transferEnded, d.admitted), d.firstToken},
			span{clusterapi.Decode, d.worker, d.firstToken, time.Time{}})
	}
	return append(spans, span{clusterapi.Decode, d.worker, lastOf(a.Prefill.firstToken, d.transferEnded), time.Time{}})
}

// lastOf is zero until both moments have come.
func lastOf(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && a.After(b)) {
		return a
	}
	return b
}
