package proxy

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/internal/cluster/discovery"
	"github.com/baton-serving/baton/internal/failover"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/routing"
	pb "github.com/baton-serving/baton/proto"
)

// worker is one connection to one worker process.
type worker struct {
	// address is its gRPC address, as a heartbeat or a list gave it.
	address string
	// life ends, with the reason, when calls to the worker are to be broken off.
	life context.Context
	end  context.CancelCauseFunc
	// status is nil until the worker has joined.
	status atomic.Pointer[pb.Status]
	// saidDraining is set by a call's end, which may overtake the report that says so.
	saidDraining atomic.Bool
	// answered is set once the process at the address has sent a report.
	answered atomic.Bool
	// stall belongs to the goroutine that follows the worker.
	stall discovery.StallDetector

	// The rest is guarded by the registry. profile does not change once joined is set.
	profile
	joined, gone bool
	joinedAt     time.Time
	// alias means that the process has joined under another address.
	alias               bool
	suspected, unlisted bool
	// absence is why the last try at this address failed.
	absence error
	view    routing.Worker
	// own is the work that this proxy has on the worker, and reported is what
	// that was at the worker's last report.
	own, reported share
	// sources counts the tokens of the prompts that this proxy has had it compute.
	sources clusterapi.Sources
}

// share is an amount of work. Until its first token, a prompt counts as
// promptTokens to compute and cachedTokens that the worker is thought to hold.
type share struct{ requests, promptTokens, cachedTokens, kvTokens int }

func (w *worker) id() failover.WorkerID { return failover.WorkerID(w.status.Load().GetIncarnation()) }

// fellSilent reports whether the proxy has given the worker up for sending nothing.
func (w *worker) fellSilent() bool {
	left, ok := errors.AsType[*departure](context.Cause(w.life))
	return ok && left.how == metrics.Silent
}

// fits reports whether the worker could serve a request of total tokens by itself.
func (w *worker) fits(total int) bool { return w.limits.Room(0) >= total }

func (w *worker) role() discovery.Role { return discovery.Role(w.status.Load().GetRole()) }

// draining is for good: a process never takes work again.
func (w *worker) draining() bool { return w.saidDraining.Load() || w.status.Load().GetDraining() }

func (w *worker) String() string { return fmt.Sprintf("%s worker %s", w.role(), w.http) }

// take records a report, unless a newer one has overtaken it.
func (w *worker) take(status *pb.Status) {
	if status.GetSerial() > w.status.Load().GetSerial() {
		w.status.Store(status)
		if w.view.Holder != nil && w.own.requests == 0 && w.reported.requests == 0 {
			w.view.Sent = routing.Sent{} // its own reports have had time to cover all that it was sent
		}
		w.suspected, w.reported = false, w.own
		w.refreshView()
	}
}

func (w *worker) charge(work share) {
	w.own.requests += work.requests
	w.own.promptTokens += work.promptTokens
	w.own.cachedTokens += work.cachedTokens
	w.own.kvTokens += work.kvTokens
	w.refreshView()
}

// refreshView corrects the last report, which covers every proxy's work, by
// what this proxy has sent or seen end since.
func (w *worker) refreshView() {
	load, role := w.status.Load().GetLoad(), w.role()
	corrected := func(reported, ownNow, ownThen int) int { return max(ownNow, reported+ownNow-ownThen) }
	// With sliding windows a token has no fixed number of blocks, so the tokens held are the same share of the pool's.
	blocks := int(load.GetFreeBlocks() + load.GetCachedBlocks() + load.GetHeldBlocks())
	held := w.view.PoolTokens * int(load.GetHeldBlocks()) / max(1, blocks)
	// A worker counts a waiting prompt in full, as it has yet to look in its cache.
	hits := int(load.GetUnplacedTokens()) * w.reported.cachedTokens / max(1, w.reported.cachedTokens+w.reported.promptTokens)
	w.view.Exports, w.view.Imports = role.Exports(), role.Imports()
	w.view.Load = routing.Load{
		Requests: corrected(int(load.GetRunning()+load.GetQueued()+load.GetDeferred()), w.own.requests, w.reported.requests),
		Running:  int(load.GetRunning()), Queued: int(load.GetQueued()),
		PromptTokens: corrected(int(load.GetPromptTokens())-hits, w.own.promptTokens, w.reported.promptTokens),
		HeldTokens:   held, SecondsPerToken: load.GetSecondsPerToken(),
		FreeTokens: w.view.PoolTokens - max(0, held+int(load.GetUnplacedTokens())+w.own.kvTokens-w.reported.kvTokens),
	}
}
