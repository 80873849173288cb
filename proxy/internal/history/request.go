package history

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
)

// attemptsKept bounds a request's record. A long stream may outlive any number of workers.
const attemptsKept = 8

// Request is the record of one choice that is in flight.
type Request struct {
	history *History

	// mu also guards the request's attempts and their legs.
	mu sync.Mutex
	// timeline has what is not derived from the attempts.
	timeline clusterapi.Timeline
	attempts []*Attempt
}

// Attempt is the record of one hand-off, or of one worker serving a request whole.
type Attempt struct {
	// Prefill is nil if Decode serves the request whole.
	Prefill, Decode *Leg

	request             *Request
	transferID, failure string
	sources             *clusterapi.Sources
	// The request was at the proxy from waitingSince until began.
	waitingSince, began, ended time.Time
}

// Leg is the record of one worker's part in an attempt. A moment that has not come is zero.
type Leg struct {
	attempt           *Attempt
	worker, requestID string

	queued, admitted, firstToken, transferEnded time.Time
	// recomputed is why a transfer failed, if the worker went on without it.
	recomputed string
}

// Attempt notes that the request is sent to workers. For one worker, prefill and transferID are empty.
func (r *Request) Attempt(prefill, decode, transferID string, at time.Time) *Attempt {
	r.mu.Lock()
	defer r.mu.Unlock()
	a := &Attempt{request: r, transferID: transferID, waitingSince: r.timeline.Arrived, began: at}
	a.Decode = (&Leg{attempt: a, worker: decode})
	if prefill != "" {
		a.Prefill = &Leg{attempt: a, worker: prefill}
	}
	if len(r.attempts) > 0 {
		a.waitingSince = cmp.Or(r.attempts[len(r.attempts)-1].ended, at)
		r.timeline.Retries++
	}
	r.attempts = append(r.attempts[max(0, len(r.attempts)+1-attemptsKept):], a)
	return a
}

// End closes the attempt. failure may be nil, and must not quote the client.
func (a *Attempt) End(failure error, at time.Time) {
	a.request.mu.Lock()
	defer a.request.mu.Unlock()
	a.ended, a.failure = at, brief(failure)
}

// note drops what a worker says after the attempt was given up.
func (l *Leg) note(change func()) {
	l.attempt.request.mu.Lock()
	defer l.attempt.request.mu.Unlock()
	if l.attempt.ended.IsZero() {
		change()
	}
}

// Accepted notes the worker's own id for the request.
func (l *Leg) Accepted(requestID string) { l.note(func() { l.requestID = requestID }) }

// Queued notes that an import has been offered its KV, and waits for room. Any other leg waits from its start.
// Like Admitted, it takes the time since the attempt began, by the worker's own clock.
func (l *Leg) Queued(after time.Duration) { l.note(func() { l.queued = l.attempt.began.Add(after) }) }

// Admitted notes that the leg has its blocks and its place in the batch.
func (l *Leg) Admitted(after time.Duration) {
	l.note(func() { l.admitted = l.attempt.began.Add(after) })
}

// Sources notes where the leg that computed the prompt got its KV.
func (l *Leg) Sources(sources clusterapi.Sources) { l.note(func() { l.attempt.sources = &sources }) }

// TransferEnded notes the end of an import. recomputed is why the worker computes the prompt, if it does.
func (l *Leg) TransferEnded(recomputed string, at time.Time) {
	l.note(func() { l.transferEnded, l.recomputed = at, cut(recomputed) })
}

// Token notes the token at a position of the output.
func (l *Leg) Token(position int, at time.Time) {
	l.note(func() {
		t := &l.attempt.request.timeline
		l.firstToken = cmp.Or(l.firstToken, at)
		t.OutputTokens, t.LastTokenSeconds = max(t.OutputTokens, position+1), at.Sub(t.Arrived).Seconds()
		t.FirstTokenSeconds = cmp.Or(t.FirstTokenSeconds, t.LastTokenSeconds)
	})
}

// End moves the request to those that have ended. outputTokens are those that the client was
// given, which a worker may have run ahead of. cause may be nil, and must not quote the client.
func (r *Request) End(finish string, cause error, outputTokens int, at time.Time) {
	t := r.describe(at)
	t.Phase, t.Finish, t.Cause, t.OutputTokens = "", finish, brief(cause), outputTokens
	r.history.end(r, t)
}

// describe returns the timeline as it stands at now.
func (r *Request) describe(now time.Time) clusterapi.Timeline {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.timeline
	t.Seconds, t.Attempts = now.Sub(t.Arrived).Seconds(), []clusterapi.Attempt{}
	seconds := func(s span) clusterapi.Phase {
		start := s.from.Sub(t.Arrived).Seconds()
		return clusterapi.Phase{Name: s.name, Worker: s.worker, Start: start, End: max(start, s.to.Sub(t.Arrived).Seconds())}
	}
	atProxySince := t.Arrived
	for _, a := range r.attempts {
		t.Waits = append(t.Waits, seconds(span{clusterapi.AtProxy, "", a.waitingSince, a.began}))
		described := clusterapi.Attempt{
			TransferID: a.transferID, DecodeRequestID: a.Decode.requestID, Failure: a.failure, Recomputed: a.Decode.recomputed,
			Sources: a.sources,
		}
		if a.Prefill != nil {
			described.PrefillRequestID = a.Prefill.requestID
		}
		spans := a.spans()
		// Of phases that overlap, the earlier holds up the later.
		if open := slices.IndexFunc(spans, func(s span) bool { return s.to.IsZero() }); open >= 0 {
			t.Phase = spans[open].name
		}
		for _, s := range spans {
			s.to = cmp.Or(s.to, a.ended, now)
			described.Phases = append(described.Phases, seconds(s))
		}
		t.Attempts, atProxySince = append(t.Attempts, described), a.ended
	}
	if !atProxySince.IsZero() && now.After(atProxySince) {
		t.Phase, t.Waits = clusterapi.AtProxy, append(t.Waits, seconds(span{clusterapi.AtProxy, "", atProxySince, now}))
	}
	return t
}
