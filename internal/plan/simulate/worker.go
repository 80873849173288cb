package simulate

import (
	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/cluster/defaults"
	"github.com/baton-serving/baton/internal/cluster/discovery"
	"github.com/baton-serving/baton/internal/engine/scheduler"
	"github.com/baton-serving/baton/internal/plan/costmodel"
	"github.com/baton-serving/baton/internal/routing"
	"github.com/baton-serving/baton/internal/routing/kvindex"
)

// worker follows the engine's loop: commands between steps, then plan, run, record.
type worker struct {
	cluster     *cluster
	hardware    costmodel.Hardware
	host        int
	scheduler   *scheduler.Scheduler
	batchTokens int
	legs        map[*scheduler.Sequence]*leg
	commands    []func()
	stepping    bool
	// routed is what the router sees.
	routed routing.Worker
	// waitingTokens are those of legs that have yet to get blocks. owedTokens are the
	// prompts that the proxy has booked here, each until its first token.
	waitingTokens, owedTokens int
	link                      channel
	busy                      float64
	full                      fullClock

	tiers []*tier
	// If there are tiers, contents has what each block of the pool last held, and inPool the names of those that it has now.
	contents []blockname.Block
	inPool   map[blockname.Name]bool
}

func newWorker(c *cluster, hardware costmodel.Hardware, role discovery.Role, host, batchTokens int) *worker {
	blocks, stateBlocks := hardware.PoolTokens/defaults.BlockSize, hardware.StateTokens/defaults.BlockSize
	poolTokens := (blocks - stateBlocks) * defaults.BlockSize
	if !c.caching && !role.Exports() { // no more could ever be in use
		blocks = min(blocks, defaults.MaxSequences*(c.longest/defaults.BlockSize+2+stateBlocks))
	}
	w := &worker{
		cluster: c, hardware: hardware, host: host, batchTokens: batchTokens, legs: map[*scheduler.Sequence]*leg{},
		routed: routing.Worker{
			Exports: role.Exports(), Imports: role.Imports(), MaxModelLen: hardware.MaxModelLen,
			PoolTokens: poolTokens,
		},
	}
	w.scheduler = scheduler.New(scheduler.Config{
		Blocks: blocks, BlockSize: defaults.BlockSize, StateBlocks: stateBlocks, MaxSequences: defaults.MaxSequences,
		MaxBatchTokens: batchTokens, StepTarget: defaults.StepTarget, PrefixCaching: c.caching,
		Observer: w.poolChanged, OnCached: w.copyDown, PlanLoad: w.planLoad,
	})
	windows := []int{0}
	if stateBlocks > 0 {
		windows = append(windows, blockname.StateWindow)
	}
	w.routed.Holder = c.index.Open(kvindex.Layout{BlockSize: defaults.BlockSize, Windows: windows})
	if role != discovery.Undivided && !hardware.Reuse.NoFetch { // an undivided worker has no KV socket
		w.routed.Class = routing.ClassOf(hardware.Model)
	}
	w.reportLoad()
	return w
}

func (w *worker) reportLoad() {
	load := w.scheduler.Load()
	held := w.routed.PoolTokens * load.Blocks.Held / (w.hardware.PoolTokens / defaults.BlockSize)
	w.routed.Load = routing.Load{
		Requests: len(w.legs), Running: load.Running, Queued: load.Queued, PromptTokens: max(load.Backlog, w.owedTokens),
		HeldTokens: held, FreeTokens: w.routed.PoolTokens - held - w.waitingTokens, SecondsPerToken: load.SecondsPerToken,
	}
}

// post has a command run before the next step. It never runs inside its caller.
func (w *worker) post(command func()) {
	w.commands = append(w.commands, command)
	if !w.stepping {
		w.stepping = true
		w.cluster.at(w.cluster.now, w.step)
	}
}

func (w *worker) step() {
	c, commands := w.cluster, w.commands
	w.commands = nil
	for _, command := range commands {
		command()
	}
	plan := w.scheduler.Plan()
	w.full.planned(c.now, w.scheduler.Load(), w.spendsBudget(plan))
	c.preemptions += len(plan.Preempted)
	for _, seq := range plan.Preempted {
		w.legs[seq].loads = loads{}
	}
	for _, seq := range plan.Admitted {
		w.legs[seq].admitted()
	}
	w.reportLoad()
	if len(plan.Chunks) == 0 {
		w.stepping = false
		return
	}
	took := duration(w.account(plan, w.addDrafts(plan)))
	c.busyOnHost[w.host]++
	c.at(c.now+took, func() {
		c.busyOnHost[w.host]--
		w.scheduler.Record(plan, took)
		for i, chunk := range plan.Chunks {
			if chunk.Sampled > 0 {
				w.legs[chunk.Seq].sampled()
				w.acceptDrafts(plan, i)
			}
		}
		w.scheduler.DropDrafts(plan)
		w.step()
	})
}

// spendsBudget reports whether a step has no tokens left for a prompt that waits. An import needs none.
func (w *worker) spendsBudget(plan *scheduler.Plan) bool {
	if w.routed.Imports {
		return false
	}
	tokens, cutShort := 0, false
	for _, chunk := range plan.Chunks {
		tokens, cutShort = tokens+chunk.End-chunk.Start, cutShort || chunk.Sampled == 0
	}
	return cutShort || tokens >= w.batchTokens
}

// account returns a step's time, and notes how much of it streams spend on prompts. drafted is as addDrafts returns it.
func (w *worker) account(plan *scheduler.Plan, drafted float64) float64 {
	var all, streams costmodel.Step
	for _, chunk := range plan.Chunks {
		all.Add(chunk.Start, chunk.End, chunk.Sampled > 0)
		if chunk.End-chunk.Start == 1 {
			streams.Add(chunk.Start, chunk.End, chunk.Sampled > 0)
		} else if chunk.Seq.Destination == scheduler.Export {
			all.Eager = true // each layer's KV is announced as it is done
		}
	}
	c, seconds := w.cluster, max(w.seconds(all), drafted)
	w.busy += seconds
	c.streaming += float64(streams.Tokens) * seconds
	if streams.Tokens > 0 && streams != all {
		c.stalled += float64(streams.Tokens) * (seconds - w.seconds(streams))
	}
	return seconds
}

func (w *worker) seconds(step costmodel.Step) float64 {
	return w.cost(func(costs *costmodel.Costs) float64 { return costs.Seconds(step) })
}

// cost lies between alone and crowded, by how many of the host's other workers are busy.
func (w *worker) cost(of func(*costmodel.Costs) float64) float64 {
	hardware, busy := &w.hardware, w.cluster.busyOnHost[w.host]
	alone := of(&hardware.Alone)
	if busy == 0 || hardware.WorkersPerHost == 1 {
		return alone
	}
	return alone + (of(&hardware.Crowded)-alone)*min(1, float64(busy)/float64(hardware.WorkersPerHost-1))
}
