package handoff

import (
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	"github.com/baton-serving/baton/internal/engine/scheduler"
	"github.com/baton-serving/baton/kvconnector"
)

const (
	simTick        = time.Second
	simPeerTimeout = 3 * simTick
	simLease       = 4 * simTick
	// A run that needs more idle ticks or more steps than these has hung.
	maxIdleTicks = 60
	maxSteps     = 100_000
)

// actor is what would be a goroutine, a process or a wire. Each step of the
// simulation lets one that is ready do one thing.
type actor interface {
	ready() bool
	act()
}

type pacedActor struct {
	actor
	// pace differs widely, so that some actors lag far behind.
	pace int
}

// world is one run.
type world struct {
	*rand.Rand
	bug    bug
	counts *coverage
	now    time.Time
	format kvconnector.Format
	layers []Layer
	// groups leaves out the recurrent state, which has stateBlocks.
	groups      []scheduler.Group
	stateBlocks int
	// maxBatchTokens bounds that of each worker.
	maxBatchTokens int

	workers  []*simWorker
	requests []*simRequest
	links    []*simLink
	actors   []pacedActor
	// coroutines has a function that ends each role's coroutine.
	coroutines []func()
	// laggard acts only when no other can.
	laggard actor
	// faulty runs may need deadlines to end. In others the clock never reaches one.
	faulty     bool
	faultsLeft int
	// loads says that workers load from tiers and peers, and fetches counts those loads.
	loads   bool
	fetches int
}

// simulate runs one seed, and returns the first broken rule.
func simulate(seed int, planted bug, counts *coverage) error {
	w := &world{Rand: rand.New(rand.NewPCG(uint64(seed), 0)), bug: planted, counts: counts, now: epoch}
	w.populate()
	return w.run(seed)
}

func (w *world) populate() {
	w.faulty, w.loads = w.oneIn(2), w.bug >= trustsFailedFetch || (w.bug == noBug && w.oneIn(2))
	if w.faulty {
		w.faultsLeft = 1 + w.IntN(4)
	}
	w.drawModel()
	poolBlocks := 3 + w.IntN(6)
	if w.format.Groups != "" {
		poolBlocks = len(w.groups)*(3+w.IntN(9)) + w.stateBlocks*(1+w.IntN(4))
	}
	smallest := scheduler.Config{Blocks: poolBlocks, BlockSize: w.format.BlockSize, Groups: w.groups, StateBlocks: w.stateBlocks, MaxBatchTokens: w.maxBatchTokens}
	for index := range 2 + w.IntN(4)/3 {
		w.workers = append(w.workers, w.newWorker(index, poolBlocks+w.IntN(3)))
	}
	// Unless worker 0 is the only prefill, each worker both exports and imports.
	onePrefill := w.oneIn(3)
	for index := range 3 + w.IntN(4) {
		from := 0
		if !onePrefill {
			from = w.IntN(len(w.workers))
		}
		to := (from + 1 + w.IntN(len(w.workers)-1)) % len(w.workers)
		w.requests = append(w.requests, w.newRequest(index, from, to, smallest.PoolTokens(0)))
	}
}

// drawModel gives half of all runs one full group, and a quarter a recurrent state.
func (w *world) drawModel() {
	groups := []kvconnector.Group{{Layers: 1 + w.IntN(3)}}
	w.maxBatchTokens = 17
	if w.oneIn(2) {
		groups, w.maxBatchTokens = nil, 1+w.IntN(6) // short steps, so that a reserve is less than a prompt
		for range 1 + w.IntN(3) {
			groups = append(groups, kvconnector.Group{Layers: 1 + w.IntN(2), Window: w.IntN(5)})
		}
		if w.oneIn(2) {
			w.stateBlocks = 1 + w.IntN(3)
			groups = append(groups, kvconnector.Group{Layers: 1 + w.IntN(2), Blocks: w.stateBlocks})
		}
	}
	blockSize := 1 + w.IntN(3)
	w.format = kvconnector.Format{BlockSize: blockSize, BlockBytes: blockSize * slotBytes, Groups: kvconnector.DescribeGroups(groups)}
	for _, group := range groups {
		w.format.Layers += group.Layers
		if group.Blocks == 0 {
			w.groups = append(w.groups, scheduler.Group{Window: group.Window})
		}
	}
	w.layers, _ = LayersOf(w.format) // newSettings reports the error
}

func (w *world) run(seed int) (err error) {
	steps := 0
	defer func() {
		for _, stop := range w.coroutines {
			stop()
		}
		w.counts[ranSeed]++
		w.counts[tookStep] += steps
		if cause := recover(); cause != nil {
			err = fmt.Errorf("seed %d, step %d: %v", seed, steps, cause)
			if _, expected := cause.(finding); !expected {
				err = fmt.Errorf("%w\n%s", err, debug.Stack())
			}
		}
	}()
	for idleTicks := 0; ; steps++ {
		w.require(steps < maxSteps && idleTicks < maxIdleTicks, "hung in spite of the deadlines")
		switch next := w.pick(); {
		case next != nil:
			next.act()
			w.disturb(next)
		case w.finished():
			for _, worker := range w.workers {
				worker.requireEmpty()
			}
			return nil
		default:
			w.require(w.faulty, "deadlock: nothing has gone wrong, and only a timeout could end this wait")
			idleTicks++
			w.passTime(simTick)
		}
	}
}

// finding is a broken rule.
type finding string

func (w *world) require(holds bool, rule string) {
	if !holds {
		panic(finding(rule))
	}
}

func (w *world) oneIn(n int) bool { return w.IntN(n) == 0 }

func (w *world) add(a actor) { w.actors = append(w.actors, pacedActor{a, 1 << (2 * w.IntN(3))}) }

func (w *world) remove(a actor) {
	w.actors = slices.DeleteFunc(w.actors, func(other pacedActor) bool { return other.actor == a })
}

// pick draws one of the actors that are ready, by pace.
func (w *world) pick() (picked actor) {
	total := 0
	for _, a := range w.actors {
		switch {
		case !a.ready():
		case a.actor != w.laggard:
			if total += a.pace; w.IntN(total) < a.pace {
				picked = a.actor
			}
		case picked == nil:
			picked = a.actor
		}
	}
	return picked
}

func (w *world) finished() bool {
	return !slices.ContainsFunc(w.requests, func(r *simRequest) bool { return !r.over }) &&
		!slices.ContainsFunc(w.workers, func(worker *simWorker) bool {
			return len(worker.legs)+len(worker.segments)+len(worker.node.exporter.early) > 0
		})
}

func (w *world) passTime(by time.Duration) {
	w.now = w.now.Add(by)
	for _, worker := range w.workers {
		worker.node.tickDue = true
	}
}

// disturb now and then cancels a request, lets renewals go out, holds back the
// actor that has just acted, aborts an export, injects a fault, or warms a worker up.
func (w *world) disturb(last actor) {
	switch roll := w.IntN(600); {
	case roll < 6:
		w.requests[w.IntN(len(w.requests))].cancel()
	case roll < 8:
		w.passTime(time.Millisecond)
	case roll < 28:
		w.laggard = last
	case roll < 36 && len(w.links) > 0:
		w.links[w.IntN(len(w.links))].abortBehindData()
	case roll < 48 && w.faultsLeft > 0 && w.injectFault():
		w.faultsLeft--
	case roll >= 597 && w.loads:
		from := w.IntN(len(w.workers))
		w.workers[(from+1)%len(w.workers)].warmUp(w.requests[w.IntN(len(w.requests))], from)
	}
}

// injectFault reports whether the fault that it drew had something to strike.
func (w *world) injectFault() bool {
	worker, until := w.workers[w.IntN(len(w.workers))], w.now.Add(time.Duration(1+w.IntN(10))*simTick)
	switch w.IntN(24) {
	case 0:
		worker.pausedUntil = until
		w.counts[pausedWorker]++
	case 1:
		w.restart(worker)
	case 2:
		w.passTime(until.Sub(w.now))
	case 3, 4:
		return w.requests[w.IntN(len(w.requests))].loseALeg()
	default:
		return len(w.links) > 0 && w.links[w.IntN(len(w.links))].spoil(until)
	}
	return true
}

// restart replaces a worker with an empty one at its address. The proxy gives up its requests.
func (w *world) restart(old *simWorker) {
	w.counts[restartedWorker]++
	old.dead = true
	w.workers[old.index] = w.newWorker(old.index, old.poolBlocks)
	w.workers[old.index].tier = old.tier // as on a disk
	for _, link := range w.links {
		if link.dialler == old {
			link.down.frames, link.hungUp = nil, true
		} else if link.target == old.index {
			link.reconnect()
		}
	}
	for _, leg := range old.legs {
		leg.request.abandon()
	}
}
