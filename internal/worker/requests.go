package worker

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/baton-serving/baton/internal/engine"
	"github.com/baton-serving/baton/internal/engine/leg"
	"github.com/baton-serving/baton/internal/request"
)

// entry is a request for as long as it may hold blocks, which for an export is past its last token.
type entry struct {
	req *request.Request
	job *engine.Job
	// leg is nil if the request is served whole.
	leg *leg.Leg
}

func (e *entry) transferID() string {
	if e.leg == nil {
		return ""
	}
	return e.req.Transfer.TransferID.String()
}

func (e *entry) has(id string) bool {
	return id != "" && (id == e.req.ID.String() || id == e.job.ID().String() || id == e.transferID())
}

func (e *entry) fail(cause error) {
	e.job.Fail(cause)
	if e.leg != nil {
		e.leg.AbortTransfer(cause)
	}
}

// requestTable is a worker's live requests. It is safe for concurrent use.
type requestTable struct {
	mu      sync.Mutex
	entries map[*entry]struct{}
}

func (l *requestTable) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.entries)
}

// list returns the entries, oldest first.
func (l *requestTable) list() []*entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.SortedFunc(maps.Keys(l.entries), func(a, b *entry) int { return a.req.Arrived.Compare(b.req.Arrived) })
}

// track keeps e in the table, and a drain waiting, until it has let go of everything.
func (w *worker) track(e *entry) {
	w.gate.Extend()
	w.requests.mu.Lock()
	defer w.requests.mu.Unlock()
	w.requests.entries[e] = struct{}{}
	go func() {
		defer w.gate.Leave()
		<-e.job.Done()
		if e.leg != nil {
			<-e.leg.Settled()
		}
		w.trace(e, time.Now())
		w.requests.mu.Lock()
		defer w.requests.mu.Unlock()
		delete(w.requests.entries, e)
	}()
}
