package handoff

import (
	"slices"
	"strconv"

	"github.com/baton-serving/baton/internal/engine/scheduler"
	"github.com/baton-serving/baton/kvconnector"
)

// simLeg is a request on one worker. As an actor it is the goroutine that the
// prefill or the decode package runs for it.
type simLeg struct {
	*simWorker
	request *simRequest
	seq     *scheduler.Sequence
	export  *export
	claim   *claim
	// reservation is the blocks that the engine has found and the connector has not been given.
	reservation *simView
	first       int

	sampled, finished, pinned   bool
	givenUp, reserved, aborting bool
}

func (w *simWorker) start(r *simRequest, source scheduler.KVSource, destination scheduler.KVDestination) *simLeg {
	leg := &simLeg{simWorker: w, request: r, pinned: source != scheduler.Compute || destination == scheduler.Export}
	if source == scheduler.Import && r.route == byProxy {
		source = scheduler.ImportWithToken
	}
	leg.seq = scheduler.NewSequence(r.root, slices.Clone(r.tokens[:r.promptTokens]), source, destination)
	leg.seq.Priority = r.priority
	// Opening a transfer waits for the node, which first runs what was posted before.
	w.node.commands.runAll()
	w.node.busy = true
	var err error
	switch {
	case destination == scheduler.Export:
		if _, early := w.node.exporter.early[r.id]; early {
			w.counts[claimedEarly]++
		}
		leg.export, err = w.node.exporter.open(r.id, r.prompt(), w.now)
	case source != scheduler.Compute:
		leg.claim, err = w.node.importer.open(r.id, r.prompt(), strconv.Itoa(r.from), w.now)
	}
	w.require(err == nil, "a new transfer id was refused")
	w.legs = append(w.legs, leg)
	w.engine.commands.post(func() { w.engine.scheduler.Add(leg.seq) })
	if leg.pinned {
		w.add(leg)
	}
	return leg
}

// finish and handOverBlocks run on the engine's goroutine.
func (l *simLeg) finish() {
	if !l.finished {
		l.finished = true
		l.engine.scheduler.Finish(l.seq)
	}
}

func (l *simLeg) handOverBlocks() {
	if l.export == nil && l.seq.Phase != scheduler.Importing {
		return
	}
	view := &simView{leg: l, blocks: slices.Clone(l.seq.Blocks)}
	if l.export != nil {
		l.node.commands.post(func() { l.node.exporter.offer(l.export, view) })
	} else {
		l.reservation, l.first = view, l.seq.Computed/l.format.BlockSize
	}
}

func (l *simLeg) transfer() *transfer {
	if l.export != nil {
		return &l.export.transfer
	}
	return &l.claim.transfer
}

func (l *simLeg) canReserve() bool {
	return l.claim != nil && !l.reserved && (l.claim.isOffered || l.bug == reservesBeforeOffer)
}

func (l *simLeg) canWant() bool { return l.reservation != nil && l.claim.isOffered }

func (l *simLeg) ready() bool {
	return (l.transfer().ended() || !l.aborting && (l.canReserve() || l.canWant() || l.givenUp && l.finished)) && l.running()
}

// act takes any of the cases that are ready, as a select does.
func (l *simLeg) act() {
	switch {
	case l.transfer().ended() && (l.aborting || l.oneIn(2)):
		l.conclude(l.transfer().report)
	case l.canReserve():
		l.reserved = true
		l.engine.commands.post(func() { l.engine.scheduler.Reserve(l.seq) })
	case l.canWant() && (!l.finished || l.oneIn(2)):
		first, sink := l.first, l.reservation
		l.reservation = nil
		l.node.commands.post(func() { l.node.importer.want(l.claim, first, sink, l.now) })
	case l.givenUp && l.finished:
		l.aborting = true
		if l.export != nil {
			l.node.commands.post(func() { l.node.exporter.fail(l.export, aborted(nil), l.now) })
			return
		}
		if l.bug == unpinsBeforeDone {
			l.conclude(kvconnector.Report{})
			return
		}
		l.node.commands.post(func() { l.node.importer.fail(l.claim, aborted(nil), l.now) })
	}
}

// conclude tells the engine what became of the transfer.
func (l *simLeg) conclude(report kvconnector.Report) {
	l.remove(l)
	l.count(report.Outcome)
	l.require(l.faulty || report.Outcome != kvconnector.Expired, "a transfer expired though nothing had gone wrong")
	l.engine.commands.post(func() {
		switch l.pinned = false; {
		case l.claim != nil && report.Outcome == kvconnector.OK:
			l.engine.scheduler.Imported(l.seq, report.SameNumerics)
		case l.bug == keepsAbortedExport && l.export != nil && report.Outcome == kvconnector.Aborted && l.finished:
		default:
			l.engine.scheduler.Unpin(l.seq)
		}
	})
}

func (l *simLeg) count(outcome kvconnector.Outcome) {
	for event, happened := range [...]bool{
		transferred:       l.claim != nil && outcome == kvconnector.OK,
		transferredInPart: l.claim != nil && outcome == kvconnector.OK && l.first > 0,
		recomputed:        l.claim != nil && outcome != kvconnector.OK && !l.givenUp,
		expiredLease:      l.export != nil && outcome == kvconnector.Expired,
		expiredClaim:      l.claim != nil && outcome == kvconnector.Expired,
		rejectedTransfer:  l.claim != nil && outcome == kvconnector.Rejected,
	} {
		if happened {
			l.counts[event]++
		}
	}
}

// simCancel is a cancellation on its way to a leg.
type simCancel struct{ leg *simLeg }

func (c *simCancel) ready() bool { return c.leg.running() }

func (c *simCancel) act() {
	c.leg.remove(c)
	c.leg.givenUp = true
	c.leg.engine.commands.post(c.leg.finish)
}
