package handoff

import (
	"slices"
	"strconv"
	"time"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/engine/leg"
	"github.com/baton-serving/baton/internal/engine/scheduler"
	"github.com/baton-serving/baton/internal/fetch"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/kvconnector"
)

const simLoadDeadline = 2 * simTick

// simTier has copies of some of the blocks that a pool has published. It is nil on a worker with no tier.
type simTier map[blockname.Name][]uint64

func (t simTier) has(name blockname.Name) bool { return t[name] != nil }

func (w *simWorker) copyDown(change blockname.Change) {
	if w.tier != nil && !change.Removed && !w.oneIn(16) {
		w.tier[change.Name()] = w.kv.read(int(change.ID))
	}
}

// planLoad tries the worker's tier, and then peers that a proxy may have named in error.
func (e *simEngine) planLoad(seq *scheduler.Sequence, names []blockname.Name, first int) int {
	for l := e.legOf(seq); len(l.untried) > 0; {
		l.chosen, l.untried = l.untried[0], l.untried[1:]
		if l.chosen != e.index {
			return len(names)
		}
		if end := e.scheduler.Reach(names, first, e.tier.has); end > first {
			return end
		}
	}
	return first
}

// simLoad is the goroutine that fills a segment. Like a lender, it is a leg with no job.
type simLoad struct {
	*simLeg
	segment *scheduler.Segment
	// stop is closed when the load's request ends, or at its deadline.
	stop     chan struct{}
	deadline time.Time
}

// simDeadline ends a load that is late.
type simDeadline struct{ *simLoad }

func (d simDeadline) ready() bool { return d.running() && !d.now.Before(d.deadline) }

func (d simDeadline) act() {
	d.remove(d)
	d.counts[expiredLoad]++
	d.cancel()
}

func (l *simLoad) cancel() {
	if l != nil && !isClosed(l.stop) {
		close(l.stop)
	}
}

// startLoad fills a segment from the worker with an index, and then has the engine call ended with the runs that it got.
func (w *simWorker) startLoad(segment *scheduler.Segment, from int, ended func(runs int)) *simLoad {
	w.fetches++
	l := &simLoad{
		simLeg:  &simLeg{simWorker: w, request: &simRequest{id: "fetch-" + strconv.Itoa(w.fetches)}},
		segment: segment, stop: make(chan struct{}), deadline: w.now.Add(simLoadDeadline),
	}
	w.add(simDeadline{l})
	l.spawn(func() {
		var end int
		if from == w.index {
			end = l.readParts(segment, segment.Parts(len(segment.Names)), l.stop)
		} else {
			end = l.fetch(w.workers[from])
		}
		w.remove(simDeadline{l})
		w.engine.commands.post(func() { ended(end - segment.First) })
	})
	return l
}

// load does what the engine does for a job that is Loading.
func (l *simLeg) load() {
	segment, from := l.seq.Segment, l.chosen
	l.loading = l.startLoad(segment, from, func(runs int) {
		got, event := request.PromptSources{Peer: runs * l.format.BlockSize}, fetched
		if from == l.index {
			got, event = request.PromptSources{Host: got.Peer}, loadedFromTier
		}
		if runs > 0 {
			l.counts[event]++
			l.counts[loadedSnapshot] += min(l.stateBlocks, 1)
		}
		l.engine.scheduler.Loaded(l.seq, got)
		if l.finished {
			l.counts[outlivedItsRequest]++
		} else if l.seq.Phase != scheduler.Queued {
			l.handOverBlocks()
		}
	})
}

// warmUp has a worker fetch a request's tokens from another, for no request.
func (w *simWorker) warmUp(r *simRequest, from int) {
	var names []blockname.Name
	for parent, rest := r.root, r.tokens; len(rest) >= w.format.BlockSize; rest = rest[w.format.BlockSize:] {
		parent = parent.Extend(rest[:w.format.BlockSize])
		names = append(names, parent)
	}
	w.engine.commands.post(func() {
		if segment := w.engine.scheduler.Preload(names); segment != nil {
			w.segments = append(w.segments, segment)
			w.startLoad(segment, from, func(runs int) {
				w.counts[preloaded] += min(runs, 1)
				w.giveBack(segment, runs)
			})
		}
	})
}

func (w *simWorker) giveBack(segment *scheduler.Segment, filled int) {
	w.segments = slices.DeleteFunc(w.segments, func(other *scheduler.Segment) bool { return other == segment })
	w.engine.scheduler.Return(segment, filled)
}

var always = func() leg.Signal {
	closed := make(chan struct{})
	close(closed)
	return closed
}()

// readParts copies from the tier while others act. A block may turn out to be damaged once it has been written.
func (l *simLeg) readParts(segment *scheduler.Segment, parts []scheduler.Part, stop leg.Signal) (end int) {
	slices.SortStableFunc(parts, func(a, b scheduler.Part) int { return a.Run - b.Run })
	for _, part := range parts {
		if l.wait([4]leg.Signal{always, stop}) == stop || !l.tier.has(part.Name()) {
			return segment.Before(part.Run)
		}
		if l.oneIn(16) {
			l.counts[damagedInTier]++
			l.kv.write(int(part.ID), make([]uint64, len(l.tier[part.Name()])))
			delete(l.tier, part.Name())
			return segment.Before(part.Run)
		}
		l.kv.write(int(part.ID), l.tier[part.Name()])
	}
	return len(segment.Names)
}

// simLend is a call to lend.
type simLend struct {
	answered, hungUp chan struct{}
	end              int
}

// fetch asks a holder to lend, and runs the real [fetch.Receive]. It returns up to which run the segment is good.
func (l *simLoad) fetch(holder *simWorker) (end int) {
	first, call := l.segment.First, &simLend{answered: make(chan struct{}), hungUp: make(chan struct{})}
	lender := &simLeg{simWorker: holder, request: l.request}
	l.request.prefill = lender
	lender.spawn(func() { lender.lend(l.segment.Names, first, call) })
	if l.wait([4]leg.Signal{call.answered, l.stop}) == l.stop || call.end == first {
		close(call.hungUp)
		return first
	}
	var err error
	l.onNode(func() {
		l.claim, err = l.node.importer.open(l.request.id, fetch.Prompt(l.segment.Names[:call.end], l.format.BlockSize), strconv.Itoa(holder.index), l.now)
	})
	if err == nil {
		err = fetch.Receive(l.wait, l.stop, simImport{simTransfer{l.simLeg}}, first, &simView{l.simLeg, l.segment.Table(call.end), l.segment.State})
	}
	l.require(l.faulty || l.claim.report.Outcome != kvconnector.Expired, "a fetch expired though nothing had gone wrong")
	if err != nil && l.bug != trustsFailedFetch {
		l.counts[failedFetch]++
		close(call.hungUp)
		return first
	}
	if call.end < len(l.segment.Names) {
		l.counts[fetchedLess]++
	}
	return call.end
}

// lend does what the holder's service does, around the real scheduler and [fetch.Settle].
func (l *simLeg) lend(names []blockname.Name, first int, call *simLend) {
	l.wait([4]leg.Signal{always})
	segment, missing := l.pin(names, first)
	call.end = first
	if segment == nil {
		close(call.answered)
		return
	}
	unpin := func() { l.engine.commands.post(func() { l.giveBack(segment, 0) }) }
	call.end = l.readParts(segment, missing, call.hungUp)
	if call.end == first {
		close(call.answered)
		unpin()
		return
	}
	l.counts[lentFromTier] += min(len(missing), 1)
	prompt := fetch.Prompt(names[:call.end], l.format.BlockSize)
	l.onNode(func() {
		l.export, _ = l.node.exporter.open(l.request.id, prompt, l.now)
		l.node.exporter.offer(l.export, &simView{l, segment.Table(call.end), segment.State})
		for layer := range l.format.Layers {
			l.node.exporter.computed(l.export, layer, prompt.Tokens, l.now)
		}
	})
	close(call.answered)
	if l.bug != returnsLoanEarly {
		fetch.Settle(l.wait, call.hungUp, simTransfer{l})
	}
	unpin()
}

// pin waits for the engine to answer between two steps.
func (l *simLeg) pin(names []blockname.Name, first int) (segment *scheduler.Segment, missing []scheduler.Part) {
	ran := make(chan struct{})
	var try func()
	try = func() {
		s := l.engine.scheduler
		segment, missing = s.Lend(names, first, l.tier.has)
		if segment == nil && l.bug == lendsWaitForRoom && max(s.Cached(names), s.Reach(names, first, l.tier.has)) > first {
			l.engine.afterCommands.post(try)
			return
		}
		if segment != nil {
			l.segments = append(l.segments, segment)
		}
		close(ran)
	}
	l.engine.commands.post(try)
	l.wait([4]leg.Signal{ran})
	return segment, missing
}
