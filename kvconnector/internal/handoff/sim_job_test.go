package handoff

import (
	"slices"

	"github.com/baton-serving/baton/internal/engine"
	"github.com/baton-serving/baton/internal/engine/scheduler"
	"github.com/baton-serving/baton/kvconnector"
)

// simJob is a leg's state in the engine. The methods here do what those of [engine.Job] do.
type simJob struct {
	seq            *scheduler.Sequence
	done, reserved chan struct{}
	reservation    engine.Reservation
	failure        error

	sampled, finished, pinned, givenUp bool
}

func (l *simLeg) Done() <-chan struct{}           { return l.done }
func (l *simLeg) Err() error                      { return l.failure }
func (l *simLeg) GivenUp() bool                   { return l.givenUp }
func (l *simLeg) Reservation() engine.Reservation { return l.reservation }

func (l *simLeg) Reserve() <-chan struct{} {
	l.engine.commands.post(func() { l.engine.scheduler.Reserve(l.seq) })
	return l.reserved
}

func (l *simLeg) Imported(sameNumerics bool) {
	l.engine.commands.post(func() {
		l.pinned = false
		l.engine.scheduler.Imported(l.seq, sameNumerics)
	})
}

func (l *simLeg) Unpin() {
	l.engine.commands.post(func() {
		l.pinned = false
		importing := l.seq.Phase == scheduler.Importing
		if l.bug != keepsAbortedExport || l.export == nil || l.export.report.Outcome != kvconnector.Aborted || !l.finished {
			l.engine.scheduler.Unpin(l.seq)
		}
		if importing && l.seq.Blocks == nil {
			l.counts[requeuedImport]++
		}
	})
}

// Fail is the end of the request: its router hears of it, and cancels the other leg.
func (l *simLeg) Fail(cause error) {
	l.require(l.request.noFallback, "a request failed that could have been recomputed")
	l.counts[failed]++
	l.giveUp(cause)
	l.request.abandon()
}

func (l *simLeg) giveUp(cause error) {
	l.givenUp = true
	l.engine.commands.post(func() { l.finish(cause) })
}

// finish and handOverBlocks run on the engine's goroutine.
func (l *simLeg) finish(cause error) {
	if !l.finished {
		l.finished, l.failure = true, cause
		l.loading.cancel()
		l.engine.scheduler.Finish(l.seq)
		close(l.done)
	}
}

func (l *simLeg) handOverBlocks() {
	view := &simView{leg: l, blocks: slices.Clone(l.seq.Blocks), state: slices.Clone(l.seq.State)}
	switch {
	case l.seq.Phase == scheduler.Loading:
		l.load()
	case l.seq.Phase == scheduler.Importing:
		l.reservation = engine.Reservation{First: l.seq.Computed / l.format.BlockSize, Sink: view}
		close(l.reserved)
	case l.export != nil:
		l.node.commands.post(func() { l.node.exporter.offer(l.export, view) })
	}
}
