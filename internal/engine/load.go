package engine

import (
	"context"
	"errors"
	"time"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/engine/scheduler"
	"github.com/baton-serving/baton/internal/host/awake"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/request"
)

const (
	// loadSlack is how much longer than computing a load may be expected to take. Unlike
	// computing, it takes no time from other requests' steps.
	loadSlack = 50 * time.Millisecond
	// loadGrace is how much longer than computing all of a job's loads may really take.
	// A peer lends between its steps, so this is the length of a full one.
	loadGrace = 500 * time.Millisecond
	// unmeasuredTokenCost is assumed until a prompt has been computed.
	unmeasuredTokenCost = time.Millisecond
	// maxHolders bounds the peers that one job asks.
	maxHolders = 4
)

// ErrLoadExpired is the cause with which a load's context ends at its deadline.
var ErrLoadExpired = errors.New("it was taking longer than computing would")

// Store is somewhere outside the pool that has KV: this worker's tiers, or a peer.
type Store interface {
	// Estimate says up to which of names the store could fill a segment that starts at
	// first, and how long that has taken lately. It is called between steps, and must not wait.
	Estimate(names []blockname.Name, first int) (end int, cost time.Duration)
	// Fill writes whole runs at the start of a segment, and counts the tokens of those that
	// it has verified, even if it fails. It returns soon after ctx ends, and never writes afterwards.
	Fill(ctx context.Context, segment Segment) (request.PromptSources, error)
	// Peer is the store's address, or empty for the tiers.
	Peer() string
}

// Loaded describes a load that has ended.
type Loaded struct {
	// Peer is as in [Store].
	Peer         string
	Began, Ended time.Time
	Tokens       int
	Outcome      metrics.LoadOutcome
	Cause        error
}

// loads is a job's state for loading. It is owned by the engine's goroutine.
type loads struct {
	// untried are asked in order. chosen fills the job's segment, if it has one.
	untried []Store
	chosen  Store
	// overrun is the part of loadGrace that is spent.
	overrun time.Duration
	cancel  context.CancelFunc
	history []Loaded
}

// ownStores are those that a job may try again each time that it needs blocks.
func (e *Engine) ownStores() []Store {
	if e.cfg.Tiers == nil {
		return nil
	}
	return []Store{tierStore{e}}
}

func (e *Engine) storesOf(req *request.Request) []Store {
	stores := e.ownStores()
	if e.cfg.Peer != nil {
		for _, holder := range req.Holders[:min(len(req.Holders), maxHolders)] {
			stores = append(stores, e.cfg.Peer(holder))
		}
	}
	return stores
}

// planLoad picks the next store that has more of a job's prefix, and is not slower than computing it.
func (e *Engine) planLoad(seq *scheduler.Sequence, names []blockname.Name, first int) int {
	state := &e.jobs[seq].loads
	for len(state.untried) > 0 && state.overrun < loadGrace {
		state.chosen, state.untried = state.untried[0], state.untried[1:]
		end, cost := state.chosen.Estimate(names, first)
		if end <= first {
			continue
		}
		if cost <= e.computeCost(first, end)+loadSlack {
			return end
		}
		e.cfg.Metrics.LoadSkipped(state.chosen.Peer() != "")
	}
	return first
}

func (e *Engine) computeCost(first, end int) time.Duration {
	size := e.cfg.Scheduler.BlockSize
	if cost := e.scheduler.Cost(first*size, (end-first)*size); cost > 0 {
		return cost
	}
	return time.Duration((end-first)*size) * unmeasuredTokenCost
}

// startLoad fills a job's segment on a goroutine of its own.
func (e *Engine) startLoad(job *Job) {
	state, segment := &job.loads, e.segment(job.seq.Segment)
	store := state.chosen
	segment.TimeLimit = e.computeCost(segment.First, len(segment.Names)) + loadGrace - state.overrun
	var ctx context.Context
	ctx, state.cancel = context.WithCancel(context.Background())
	go func() {
		got, load := e.fill(ctx, store, segment)
		if load.Cause != nil && load.Outcome != metrics.LoadAborted {
			job.log.Warn("a load of cached KV failed, so those tokens are computed",
				"peer", load.Peer, "outcome", load.Outcome, "loaded", load.Tokens, "cause", load.Cause)
		}
		e.post(func() { e.endLoad(job, got, load) })
	}()
}

// fill runs a load under its time limit, and counts it.
func (e *Engine) fill(ctx context.Context, store Store, segment Segment) (request.PromptSources, Loaded) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer awake.AfterFunc(segment.TimeLimit, func() { stop(ErrLoadExpired) }).Stop()
	load := Loaded{Peer: store.Peer(), Began: time.Now(), Outcome: metrics.LoadOK}
	got, err := store.Fill(ctx, segment)
	load.Ended, load.Tokens, load.Cause = time.Now(), got.Total(), err
	switch {
	case err != nil && errors.Is(context.Cause(ctx), ErrLoadExpired):
		load.Outcome, load.Cause = metrics.LoadExpired, ErrLoadExpired
	case err != nil && ctx.Err() != nil:
		load.Outcome = metrics.LoadAborted
	case err != nil:
		load.Outcome = metrics.LoadFailed
	case load.Tokens == 0:
		load.Outcome = metrics.LoadMissed
	}
	e.cfg.Metrics.LoadEnded(load.Peer != "", load.Outcome, load.Ended.Sub(load.Began))
	return got, load
}

func (e *Engine) endLoad(job *Job, got request.PromptSources, load Loaded) {
	state, first := &job.loads, job.seq.Segment.First
	state.stop()
	saved := e.computeCost(first, first+load.Tokens/e.cfg.Scheduler.BlockSize)
	state.overrun += max(0, load.Ended.Sub(load.Began)-saved)
	e.scheduler.Loaded(job.seq, got)
	if e.jobs[job.seq] == nil {
		return
	}
	state.history = append(state.history, load)
	e.countSources(job)
	if job.seq.Phase != scheduler.Queued {
		job.handOverBlocks()
	}
}

func (l *loads) stop() {
	if l.cancel != nil {
		l.cancel()
	}
}

// Loads waits for Done and returns the loads that ended before it.
func (j *Job) Loads() []Loaded {
	<-j.done
	return j.loads.history
}
