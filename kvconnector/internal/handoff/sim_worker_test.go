package handoff

import (
	"log/slog"
	"slices"
	"strconv"
	"time"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/engine/scheduler"
	"github.com/baton-serving/baton/kvconnector"
)

var simLog = slog.New(slog.DiscardHandler)

// simWorker is a process with an engine, a connector and a pool.
type simWorker struct {
	*world
	index, poolBlocks int
	engine            *simEngine
	node              *simNode
	kv                *simPool
	tier              simTier
	// segments are lent, or being filled for no request.
	segments []*scheduler.Segment
	// legs are those that may hold blocks, by the simulation's own account.
	legs        []*simLeg
	pausedUntil time.Time
	dead        bool
}

func (w *world) newWorker(index, poolBlocks int) *simWorker {
	worker := &simWorker{world: w, index: index, poolBlocks: poolBlocks, kv: newSimPool(w, poolBlocks)}
	if w.loads && !w.oneIn(4) {
		worker.tier = simTier{}
	}
	worker.engine = &simEngine{simWorker: worker}
	worker.engine.scheduler = scheduler.New(scheduler.Config{
		Blocks: poolBlocks, BlockSize: w.format.BlockSize, Groups: w.groups, StateBlocks: w.stateBlocks,
		MaxSequences: 1 + w.IntN(4), MaxBatchTokens: 1 + w.IntN(w.maxBatchTokens), PrefixCaching: !w.oneIn(4),
		Observer: worker.copyDown, PlanLoad: worker.engine.planLoad,
	})
	s, err := newSettings(kvconnector.Config{
		Format: w.format, Numerics: strconv.FormatBool(w.oneIn(8)), Lease: simLease, PeerTimeout: simPeerTimeout, Log: simLog,
		SendType: []kvconnector.SendType{kvconnector.PutAsync, kvconnector.Get}[w.IntN(2)],
	}, simNetwork{simWorker: worker}, []Carrier{newSimCarrier(worker)})
	w.require(err == nil, "the settings are refused")
	worker.node = &simNode{simWorker: worker, exporter: newExporter(s), importer: newImporter(s)}
	w.add(worker.engine)
	w.add(worker.node)
	return worker
}

func (w *simWorker) running() bool { return !w.dead && !w.now.Before(w.pausedUntil) }

func (w *simWorker) requireEmpty() {
	load, x := w.engine.scheduler.Load(), w.node.exporter
	w.require(load.Blocks.Held+load.Running+load.Queued+load.Deferred == 0, "blocks or sequences are left at the end")
	w.require(len(x.exports)+len(x.offered)+len(w.node.importer.imports) == 0, "transfers are left at the end")
}

// mailbox holds what other goroutines have posted to one.
type mailbox []func()

func (m *mailbox) post(command func()) { *m = append(*m, command) }

func (m *mailbox) runAll() {
	for i := 0; i < len(*m); i++ { // a command may post another
		(*m)[i]()
	}
	*m = (*m)[:0]
}

// simNode does what Node's goroutine does.
type simNode struct {
	*simWorker
	exporter      *exporter
	importer      *importer
	commands      mailbox
	busy, tickDue bool
}

func (n *simNode) ready() bool { return (n.busy || n.tickDue || len(n.commands) > 0) && n.running() }

func (n *simNode) act() {
	n.commands.runAll()
	if n.tickDue {
		n.tickDue = false
		n.exporter.tick(n.now)
		n.importer.tick(n.now)
	}
	n.busy = max(n.importer.pump(n.now), n.exporter.pump(n.now)) != resting
	for _, p := range n.exporter.peers {
		if p.unconsumed == Window {
			n.counts[filledWindow]++
		}
	}
}

// simEngine does what the engine's goroutine does, a layer at a time. Like that
// one it sleeps until it is sent a command, so a lost wake-up is a deadlock.
type simEngine struct {
	*simWorker
	scheduler *scheduler.Scheduler
	// afterCommands are run with the next commands, and do not wake the engine.
	commands, afterCommands mailbox
	awake                   bool
	// plan is the step under way, if any, and layer its next.
	plan  *scheduler.Plan
	layer int
}

func (e *simEngine) ready() bool { return (e.awake || len(e.commands) > 0) && e.running() }

func (e *simEngine) act() {
	if e.plan == nil {
		e.commands, e.afterCommands = append(e.commands, e.afterCommands...), nil
		e.commands.runAll()
		e.begin(e.scheduler.Plan())
	} else if e.computeLayer(); e.layer == e.format.Layers {
		e.land()
	}
	e.audit()
}

func (e *simEngine) legOf(seq *scheduler.Sequence) *simLeg {
	return e.legs[slices.IndexFunc(e.legs, func(leg *simLeg) bool { return leg.seq == seq })]
}

func (e *simEngine) begin(plan *scheduler.Plan) {
	e.counts[preempted] += len(plan.Preempted)
	for _, seq := range plan.Admitted {
		if seq.Computed > 0 {
			e.counts[hitCache]++
			if e.stateBlocks > 0 && seq.Phase == scheduler.Running {
				e.counts[hitSnapshot]++
			}
		}
		if seq.Phase == scheduler.Running && slices.Contains(seq.Blocks[len(e.groups)*(seq.Computed/e.format.BlockSize):], device.NoBlock) {
			e.counts[rolledReserve]++
		}
		e.legOf(seq).handOverBlocks()
	}
	if plan.ImportStarved && e.bug != neverEvicts {
		e.node.commands.post(func() {
			before := len(e.node.exporter.offered)
			e.node.exporter.evictUnwanted(e.now)
			e.counts[evicted] += before - len(e.node.exporter.offered)
		})
	}
	if e.awake = len(plan.Chunks) > 0; e.awake {
		e.plan, e.layer = plan, 0
	}
}

func (e *simEngine) computeLayer() {
	layer := e.layer
	for i, chunk := range e.plan.Chunks {
		leg, announced := e.legOf(chunk.Seq), chunk.End
		if e.layers[layer].of.Blocks == 0 {
			e.attend(leg.request, chunk)
		} else {
			e.recur(leg.request, chunk, e.plan.States[i])
			if e.bug == sendsStateEarly {
				announced = leg.request.promptTokens
			}
		}
		if leg.export != nil {
			e.node.commands.post(func() { e.node.exporter.computed(leg.export, layer, announced, e.now) })
		}
	}
	e.layer++
}

// attend reads the earlier positions that attention would, and writes the new ones.
func (e *simEngine) attend(r *simRequest, chunk scheduler.Chunk) {
	for position := e.firstSeen(e.layer, chunk.Start); position < chunk.End; position++ {
		slot, right := e.kv.slot(e.layer, chunk.Seq.Blocks, position), r.kv(e.layer, position)
		if position >= chunk.Start {
			*slot = right
		}
		e.require(*slot == right, "a request read wrong KV")
	}
}

// recur reads the state that a chunk starts from, and writes those that it saves.
func (e *simEngine) recur(r *simRequest, chunk scheduler.Chunk, state scheduler.ChunkState) {
	for slot := range e.stateBlocks * e.format.BlockSize {
		if chunk.Start > 0 {
			e.require(*e.kv.slot(e.layer, state.From, slot) == r.state(e.layer, slot, chunk.Start), "a request read a wrong state")
		}
		for _, save := range state.Saves {
			*e.kv.slot(e.layer, save.Blocks, slot) = r.state(e.layer, slot, save.Tokens)
		}
	}
}

func (e *simEngine) firstSeen(layer, position int) int {
	window := e.layers[layer].of.Window
	if e.bug == slidesTooEarly && window > 0 {
		window++ // so the scheduler and the connector take it for shorter than it is
	}
	return device.KVLayer{Window: window}.FirstSeen(position)
}

func (e *simEngine) land() {
	e.scheduler.Record(e.plan, 0)
	for _, chunk := range e.plan.Chunks {
		if leg := e.legOf(chunk.Seq); chunk.Sampled > 0 {
			e.scheduler.Append(leg.seq, leg.request.tokens[len(leg.seq.Tokens)])
			if leg.sampled = true; leg.export != nil || len(leg.seq.Tokens) == len(leg.request.tokens) {
				leg.finish(nil)
			}
		}
	}
	e.plan = nil
}

// audit runs after every step of the engine, which alone changes the accounts.
func (e *simEngine) audit() {
	e.legs = slices.DeleteFunc(e.legs, func(leg *simLeg) bool { return leg.finished && !leg.pinned && leg.seq.Segment == nil })
	owners := make([]*scheduler.Sequence, 0, 8)
	for _, leg := range e.legs {
		owners = append(owners, leg.seq)
	}
	if err := e.scheduler.Audit(owners, e.segments...); err != nil {
		e.require(false, err.Error())
	}
}
