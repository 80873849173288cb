package handoff

import (
	"errors"
	"iter"
	"slices"
	"strconv"

	decoderole "github.com/baton-serving/baton/decode"
	"github.com/baton-serving/baton/internal/engine/leg"
	"github.com/baton-serving/baton/internal/engine/scheduler"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/kvconnector"
	"github.com/baton-serving/baton/prefill"
)

// simLeg is a request on one worker. As an actor it is the goroutine that runs the
// real [prefill.Hold] or decode.Receive, as a coroutine that stops at each wait.
type simLeg struct {
	*simWorker
	simJob
	request *simRequest
	export  *export
	claim   *claim
	// untried and chosen are the indexes of workers to load from, where the leg's own stands for its tier.
	untried []int
	chosen  int
	loading *simLoad

	// resume runs the role until its next wait, and returns what that is for.
	resume  func() ([4]leg.Signal, bool)
	awaited [4]leg.Signal
	yield   func([4]leg.Signal) bool
}

var errRunOver = errors.New("the run is over")

func (w *simWorker) start(r *simRequest, source scheduler.KVSource, destination scheduler.KVDestination) *simLeg {
	l := &simLeg{simWorker: w, request: r}
	l.pinned, l.done, l.reserved = source != scheduler.Compute || destination == scheduler.Export, make(chan struct{}), make(chan struct{})
	if source == scheduler.Import && r.route == byProxy {
		source = scheduler.ImportWithToken
	}
	l.seq = scheduler.NewSequence(r.root, slices.Clone(r.tokens[:r.promptTokens]), source, destination)
	l.seq.Priority = r.priority
	if w.loads {
		l.untried = []int{w.index, w.IntN(len(w.workers)), w.IntN(len(w.workers))}
	}
	var err error
	w.onNode(func() {
		switch {
		case destination == scheduler.Export:
			if _, early := w.node.exporter.early[r.id]; early {
				w.counts[claimedEarly]++
			}
			l.export, err = w.node.exporter.open(r.id, r.prompt(), w.now)
		case source != scheduler.Compute:
			l.claim, err = w.node.importer.open(r.id, r.prompt(), strconv.Itoa(r.from), w.now)
		}
	})
	w.require(err == nil, "a new transfer id was refused")
	w.legs = append(w.legs, l)
	w.engine.commands.post(func() { w.engine.scheduler.Add(l.seq) })
	if l.pinned {
		l.spawn(l.runRole)
	}
	return l
}

// onNode is a call that waits for the node, which first runs what was posted before.
func (w *simWorker) onNode(call func()) {
	w.node.commands.runAll()
	w.node.busy = true
	call()
}

// spawn runs a goroutine's code up to its first wait.
func (l *simLeg) spawn(code func()) {
	var stop func()
	l.resume, stop = iter.Pull(func(yield func([4]leg.Signal) bool) {
		defer func() {
			if cause := recover(); cause != nil && cause != any(errRunOver) {
				panic(cause)
			}
		}()
		l.yield = yield
		code()
	})
	l.coroutines = append(l.coroutines, stop)
	l.add(l)
	l.act()
}

func (l *simLeg) runRole() {
	var report kvconnector.Report
	if l.export != nil {
		report = prefill.Hold(l.wait, l, simExport{simTransfer: simTransfer{l}})
	} else {
		report = decoderole.Receive(l.wait, l, simImport{simTransfer{l}}, !l.request.noFallback)
	}
	l.count(report.Outcome)
	l.require(l.faulty || l.transfer().report.Outcome != kvconnector.Expired, "a transfer expired though nothing had gone wrong")
}

// wait takes any of the signals that are closed, as a select does.
func (l *simLeg) wait(signals [4]leg.Signal) leg.Signal {
	if !l.yield(signals) {
		panic(errRunOver)
	}
	closed := slices.DeleteFunc(signals[:], func(signal leg.Signal) bool { return !isClosed(signal) })
	return closed[l.IntN(len(closed))]
}

func isClosed(signal leg.Signal) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func (l *simLeg) ready() bool { return l.running() && slices.ContainsFunc(l.awaited[:], isClosed) }

func (l *simLeg) act() {
	var waits bool
	if l.awaited, waits = l.resume(); !waits {
		l.remove(l)
	}
}

func (l *simLeg) transfer() *transfer {
	if l.export != nil {
		return &l.export.transfer
	}
	return &l.claim.transfer
}

func (l *simLeg) count(outcome kvconnector.Outcome) {
	ended := l.transfer().report.Outcome
	for event, happened := range [...]bool{
		transferred:       l.claim != nil && outcome == kvconnector.OK,
		transferredInPart: l.claim != nil && outcome == kvconnector.OK && l.reservation.First > 0,
		transferredWindow: l.claim != nil && outcome == kvconnector.OK && slices.ContainsFunc(l.node.importer.spans(l.claim.prompt, 0), func(s span) bool { return s.next > l.reservation.First }),
		transferredState:  l.claim != nil && outcome == kvconnector.OK && l.stateBlocks > 0 && l.reservation.First > 0,
		recomputed:        outcome == metrics.Recomputed,
		expiredLease:      l.export != nil && ended == kvconnector.Expired,
		expiredClaim:      l.claim != nil && ended == kvconnector.Expired,
		rejectedTransfer:  l.claim != nil && ended == kvconnector.Rejected,
	} {
		if happened {
			l.counts[event]++
		}
	}
}

// simTransfer, simExport and simImport do what a Node's handles do.
type simTransfer struct{ leg *simLeg }

func (t simTransfer) Done() <-chan struct{} { return t.leg.transfer().done }

func (t simTransfer) Report() kvconnector.Report {
	if t.leg.bug != unpinsBeforeDone || t.leg.export != nil {
		t.leg.wait([4]leg.Signal{t.Done()})
	}
	return t.leg.transfer().report
}

func (t simTransfer) Abort(cause error) {
	l := t.leg
	l.node.commands.post(func() {
		switch {
		case l.export != nil:
			l.node.exporter.fail(l.export, aborted(cause), l.now)
		case l.bug != unpinsBeforeDone:
			l.node.importer.fail(l.claim, aborted(cause), l.now)
		}
	})
}

// simExport leaves the engine's calls to simEngine.
type simExport struct{ simTransfer }

func (simExport) Offer(kvconnector.Source) { panic("only the engine offers") }
func (simExport) Computed(_, _ int)        { panic("only the engine computes") }
func (simExport) Flush()                   { panic("only the engine flushes") }

type simImport struct{ simTransfer }

func (c simImport) Offered() <-chan struct{} {
	if c.leg.bug == reservesBeforeOffer {
		early := make(chan struct{})
		close(early)
		return early
	}
	return c.leg.claim.offered
}

func (c simImport) Want(first int, sink kvconnector.Sink) {
	l := c.leg
	if l.bug == reservesBeforeOffer && l.wait([4]leg.Signal{l.claim.offered, l.claim.done, l.done}) != l.claim.offered {
		return
	}
	l.node.commands.post(func() { l.node.importer.want(l.claim, first, sink, l.now) })
}

// simCancel is a cancellation on its way to a leg. It does what a worker does when a call ends.
type simCancel struct{ leg *simLeg }

func (c *simCancel) ready() bool { return c.leg.running() }

func (c *simCancel) act() {
	l, cause := c.leg, errors.New("cancelled")
	l.remove(c)
	l.giveUp(cause)
	// An export whose job is still running is left to prefill, to show that it aborts it.
	if l.export != nil {
		l.engine.commands.post(func() {
			if l.failure == nil {
				simTransfer{l}.Abort(cause)
			}
		})
	}
}
