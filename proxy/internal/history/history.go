// Package history owns what a proxy remembers for its operators: the requests in flight,
// the last that ended or were refused, and the workers that have left. It keeps no prompt
// or answer, and a bounded amount of everything else. It has no clock: callers give the time.
// Everything in it is safe for concurrent use.
package history

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
)

const (
	// requestsKept applies to those that ended and, apart, to those refused, so that
	// one client's flood of mistakes does not push out everybody's requests.
	requestsKept = 2048
	// mostListed bounds each list of an answer.
	mostListed    = 100
	maxCauseBytes = 512
)

// History is a proxy's requests. It is ready for use as it is.
type History struct {
	mu             sync.Mutex
	serial         uint64
	running        map[*Request]struct{}
	ended, refused ring
}

// Begin records a request, of which t has the ids, model, arrival and prompt length. The caller owes End.
func (h *History) Begin(t clusterapi.Timeline) *Request {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.running == nil {
		h.running = map[*Request]struct{}{}
	}
	h.serial++
	t.Serial = h.serial
	r := &Request{history: h, timeline: t}
	h.running[r] = struct{}{}
	return r
}

func (h *History) end(r *Request, t clusterapi.Timeline) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.running, r)
	h.ended.add(&t)
}

// Refused records that a request was answered with an error status. cause must not quote the client.
func (h *History) Refused(id, traceID string, status int, cause string, arrived, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	// One that got as far as a record of its own is not listed twice.
	known := false
	for t := range h.ended.newestFirst {
		if endOf(t).Before(arrived) {
			break
		}
		if t.ID == id && t.Arrived.Equal(arrived) {
			t.Status, t.Cause, known = status, cmp.Or(t.Cause, cut(cause)), true
		}
	}
	if known {
		return
	}
	h.serial++
	h.refused.add(&clusterapi.Timeline{
		Serial: h.serial, ID: id, TraceID: traceID, Arrived: arrived, Seconds: now.Sub(arrived).Seconds(),
		Finish: clusterapi.Refused, Status: status, Cause: cut(cause), Attempts: []clusterapi.Attempt{},
	})
}

// Query narrows a list. The zero value keeps everything.
type Query struct {
	// ID may be of any kind.
	ID string
	// Troubled keeps those that were refused, failed, were retried or had their prompt recomputed.
	Troubled bool
}

func (q Query) keeps(t *clusterapi.Timeline) bool {
	id := q.ID
	named := id == "" || id == t.ID || id == "cmpl-"+t.ID || id == "chatcmpl-"+t.ID || id == t.TraceID ||
		slices.ContainsFunc(t.Attempts, func(a clusterapi.Attempt) bool {
			return id == a.TransferID || id == a.PrefillRequestID || id == a.DecodeRequestID
		})
	return named && (!q.Troubled || t.Cause != "" || t.Retries > 0 ||
		slices.ContainsFunc(t.Attempts, func(a clusterapi.Attempt) bool { return a.Failure != "" || a.Recomputed != "" }))
}

// Find lists the requests that q keeps.
func (h *History) Find(q Query, now time.Time) clusterapi.Recent {
	found := clusterapi.Recent{Running: []clusterapi.Timeline{}, Requests: []clusterapi.Timeline{}}
	h.mu.Lock()
	running := slices.Collect(maps.Keys(h.running))
	for _, kept := range []*ring{&h.ended, &h.refused} {
		limit := len(found.Requests) + mostListed
		for t := range kept.newestFirst {
			if len(found.Requests) < limit && q.keeps(t) {
				found.Requests = append(found.Requests, *t)
			}
		}
	}
	found.EndedReach, found.RefusedReach = h.ended.reach(now), h.refused.reach(now)
	h.mu.Unlock()

	slices.SortStableFunc(found.Requests, func(a, b clusterapi.Timeline) int { return endOf(&b).Compare(endOf(&a)) })
	found.Requests = found.Requests[:min(len(found.Requests), mostListed)]
	// A serial never changes, so it is read without the request's lock.
	slices.SortFunc(running, func(a, b *Request) int { return cmp.Compare(a.timeline.Serial, b.timeline.Serial) })
	for _, r := range running {
		if t := r.describe(now); q.keeps(&t) {
			found.Running = append(found.Running, t)
			if len(found.Running) == mostListed {
				break
			}
		}
	}
	return found
}

func endOf(t *clusterapi.Timeline) time.Time {
	return t.Arrived.Add(time.Duration(t.Seconds * float64(time.Second)))
}

func brief(cause error) string {
	if cause == nil {
		return ""
	}
	return cut(cause.Error())
}

func cut(text string) string {
	if len(text) <= maxCauseBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxCauseBytes], "") + "…"
}
