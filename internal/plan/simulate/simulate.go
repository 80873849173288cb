// Package simulate owns a discrete-event model of a cluster. The decisions in it are
// those of the real scheduler, router and eviction policy; only the time that steps, hand-offs
// and loads take comes from a cost model. The same inputs give the same result.
package simulate

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/load/measure"
	"github.com/baton-serving/baton/internal/load/workload"
	"github.com/baton-serving/baton/internal/plan/costmodel"
	"github.com/baton-serving/baton/internal/plan/layout"
	prompt "github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/routing"
	"github.com/baton-serving/baton/internal/routing/kvindex"
)

// indexBytes is so large that the index is never thinned, which it does at random.
const indexBytes = 1 << 40

// Result is a simulated run.
type Result struct {
	// Outcomes are in the workload's order.
	Outcomes []measure.Outcome
	Usage
}

// Usage is what the workers did, which explains the outcomes.
type Usage struct {
	// PrefillBusy and DecodeBusy are the shares of the run that those workers computed.
	// Undivided workers count as decode.
	PrefillBusy float64 `json:"prefill_busy"`
	DecodeBusy  float64 `json:"decode_busy"`
	// PrefillPoolFull and DecodePoolFull are the shares of the run that those workers kept a request queued for lack of KV memory.
	PrefillPoolFull float64 `json:"prefill_pool_full"`
	DecodePoolFull  float64 `json:"decode_pool_full"`
	// Stalled is the share of streams' time that went to other requests' prompts.
	Stalled float64 `json:"stalled_by_prompts"`
	// The mean wait from a first token until its KV had arrived has three parts: while
	// decode's KV pool was full, while its batch was, and the hand-off itself.
	PoolWaitMs  float64 `json:"mean_decode_pool_wait_ms"`
	BatchWaitMs float64 `json:"mean_decode_batch_wait_ms"`
	HandOffMs   float64 `json:"mean_hand_off_ms"`
	Preemptions int     `json:"preemptions"`
	// HitRate is the share of prompt tokens that nobody computed, and Sources are its parts.
	HitRate float64 `json:"hit_rate"`
	Sources Sources `json:"hit_rate_by_source"`
	// LoadMs is the mean time of a load from the tiers or a peer.
	LoadMs float64 `json:"mean_load_ms"`
}

// Sources are shares of the prompt tokens, by where their KV came from.
type Sources struct {
	Pool float64 `json:"pool"`
	Host float64 `json:"host"`
	Disk float64 `json:"disk"`
	Peer float64 `json:"peer"`
}

type cluster struct {
	clock
	// room is the most tokens of a request that every worker takes.
	room    int
	workers []*worker
	// busyOnHost counts the workers of each host that are in a step.
	busyOnHost []int
	router     routing.Router
	fleet      routing.Fleet
	index      *kvindex.Index
	thinkTime  time.Duration
	caching    bool
	longest    int
	// draftChance decides which drafts are accepted.
	draftChance *rand.Rand

	unfinished, preemptions, handOffs int
	streaming, stalled, handingOff    float64
	poolWait, batchWait               float64
	loads                             int
	loading                           float64
	sources                           prompt.PromptSources
}

// Run plays a paced workload on a layout.
func Run(ctx context.Context, sizes costmodel.Sizes, l layout.Layout, w workload.Workload) (Result, error) {
	c := &cluster{
		room: math.MaxInt, busyOnHost: make([]int, l.Workers()), thinkTime: w.ThinkTime, unfinished: w.Requests(),
		router: routing.Router{Policy: routing.ByPrefix, Rand: rand.New(rand.NewPCG(1, 1))},
		fleet:  routing.Fleet{Link: func(int, int) routing.Link { return routing.Link{Usable: true} }},
		index:  kvindex.New(indexBytes), draftChance: rand.New(rand.NewPCG(2, 2)),
	}
	c.caching, c.longest = survey(w)
	var hardware costmodel.Hardware
	for i, member := range l.Members() {
		if member.Ranks != hardware.Ranks {
			var err error
			if hardware, err = sizes(member.Ranks); err != nil {
				return Result{}, fmt.Errorf("%s: %w", l, err)
			}
		}
		c.workers = append(c.workers, newWorker(c, hardware, member.Role, i/hardware.WorkersPerHost, l.BatchTokens()))
		c.room = min(c.room, hardware.MaxModelLen, c.workers[i].routed.PoolTokens)
		c.fleet.Workers = append(c.fleet.Workers, &c.workers[i].routed)
	}
	if c.caching {
		c.fleet.Lenders = c.fleet.Workers
		c.addTiers()
	}
	outcomes := make([]measure.Outcome, c.unfinished)
	rest := outcomes
	for _, conversation := range w.Conversations {
		if err := c.runUntil(ctx, conversation.Due); err != nil {
			return Result{}, err
		}
		c.now = conversation.Due
		c.arrive(&request{turns: conversation.Turns, outcomes: rest})
		rest = rest[len(conversation.Turns):]
	}
	if err := c.runUntil(ctx, never); err != nil {
		return Result{}, err
	}
	if c.unfinished > 0 {
		return Result{}, errors.New("the simulated cluster stopped with requests unanswered, which is a bug")
	}
	return Result{outcomes, c.usage(l)}, nil
}

func (c *cluster) addTiers() {
	last := c.workers[len(c.workers)-1].hardware
	disk := newTier(blockname.Disk, last.Reuse.Disk, last.KVBytesPerToken)
	for _, w := range c.workers {
		w.addTier(newTier(blockname.Host, w.hardware.Reuse.Host, w.hardware.KVBytesPerToken))
		w.addTier(disk)
	}
}

func (c *cluster) countSources(of prompt.PromptSources) {
	all := &c.sources
	all.Computed, all.Cache, all.Host, all.Disk, all.Peer = all.Computed+of.Computed, all.Cache+of.Cache, all.Host+of.Host, all.Disk+of.Disk, all.Peer+of.Peer
}

// survey reports whether one request could use another's cache, and the most tokens in
// a first turn. With nothing shared, naming blocks would be most of the work, for nothing.
func survey(w workload.Workload) (shares bool, longest int) {
	seen := map[uint64]bool{}
	for _, conversation := range w.Conversations {
		first := conversation.Turns[0]
		shares = shares || seen[first.Prompt[0].Seed] || len(conversation.Turns) > 1
		seen[first.Prompt[0].Seed], longest = true, max(longest, first.PromptTokens()+first.OutputTokens)
	}
	return shares, longest
}

func (c *cluster) usage(l layout.Layout) Usage {
	share := func(part, whole float64) float64 {
		if whole == 0 {
			return 0
		}
		return part / whole
	}
	ofRun := func(workers []*worker, spent func(*worker) float64) (seconds float64) {
		for _, w := range workers {
			seconds += spent(w)
		}
		return share(seconds, c.now.Seconds()*float64(len(workers)))
	}
	busy, full := func(w *worker) float64 { return w.busy }, func(w *worker) float64 { return w.full.read(c.now).pool.Seconds() }
	prefill, decode := c.workers[:l.Prefill], c.workers[l.Prefill:]
	ofPrompts := func(tokens int) float64 { return share(float64(tokens), float64(c.sources.Total())) }
	return Usage{
		HitRate: ofPrompts(c.sources.Reused()), LoadMs: share(1000*c.loading, float64(c.loads)),
		Sources:     Sources{ofPrompts(c.sources.Cache), ofPrompts(c.sources.Host), ofPrompts(c.sources.Disk), ofPrompts(c.sources.Peer)},
		PrefillBusy: ofRun(prefill, busy), DecodeBusy: ofRun(decode, busy), Preemptions: c.preemptions,
		PrefillPoolFull: ofRun(prefill, full), DecodePoolFull: ofRun(decode, full),
		Stalled: share(c.stalled, c.streaming), HandOffMs: share(1000*c.handingOff, float64(c.handOffs)),
		PoolWaitMs: share(1000*c.poolWait, float64(c.handOffs)), BatchWaitMs: share(1000*c.batchWait, float64(c.handOffs)),
	}
}
