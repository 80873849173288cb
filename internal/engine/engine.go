// Package engine owns a worker's requests from submission to their last token.
// It is the same under every role, and knows nothing of HTTP, gRPC or ZMQ.
//
// One goroutine, in Run, owns the scheduler and the model and repeats plan, run,
// record. Everything else posts commands, which it takes between steps. Submit
// and the methods of Job are safe for concurrent use and never wait for a step.
//
// A prefix that goes on in a [Store] is loaded from there on another goroutine, under a
// deadline of about what computing it would cost. Whatever a load fails to bring is computed.
package engine

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/engine/scheduler"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/model"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/text/grammar"
	"github.com/baton-serving/baton/kvconnector"
)

// Runner computes batches. It is a [model.Model], whose methods give the contract,
// unless a test or a benchmark stands in for one.
type Runner interface {
	Launch(kv device.KVCache, batch *model.Batch) (device.Pending, error)
	RunsAhead() bool
}

// Config builds an engine. The caller keeps the model and KV open until Run returns
// and every transfer has ended.
type Config struct {
	Runner      Runner
	KV          device.KVCache
	Fingerprint [32]byte
	Limits      request.Limits
	Scheduler   scheduler.Config
	// Vocabulary is called, on any goroutine, only for requests with a grammar.
	Vocabulary func() *grammar.Vocabulary
	// PlainRequestIDs drops the random suffix, so a duplicate of a live id is refused.
	PlainRequestIDs bool
	// MaxQueued and MaxQueuedTokens bound the requests that have yet to get blocks. 0 is no bound.
	MaxQueued, MaxQueuedTokens int
	// OnImportStarved, if set, is asked to give up blocks that exports hold.
	OnImportStarved func()
	// Tiers, if set, has blocks that have left the pool. Peer, if set, returns the store of a request's holder.
	Tiers Tiers
	Peer  func(request.Holder) Store
	// Speculation is nil for an engine that computes one token of a stream in each step.
	Speculation *Speculation
	Metrics     *metrics.Worker
	Log         *slog.Logger
}

// Engine generates tokens for many requests at once.
type Engine struct {
	cfg        Config
	wake       chan struct{}
	maskQueues maskQueues
	progress   atomic.Uint64
	stepping   atomic.Bool
	load       atomic.Pointer[scheduler.Load]
	// unreadBytes is the size of the tokens that wait for their readers.
	unreadBytes  atomic.Int64
	unreadLimit  int64
	grammarLimit int
	// tierBuffers has the memory of each batch that may be read from the tiers at once.
	tierBuffers chan []byte

	// Owned by Run's goroutine.
	scheduler *scheduler.Scheduler
	jobs      map[*scheduler.Sequence]*Job
	recent    recentPrefixes

	mu       sync.Mutex
	commands []func()
	live     map[RequestID]*Job
	queue    queue
	stopped  error
}

// New returns an engine that accepts requests at once and serves them in Run.
func New(cfg Config) *Engine {
	e := &Engine{
		cfg: cfg, wake: make(chan struct{}, 1), maskQueues: newMaskQueues(), tierBuffers: make(chan []byte, maxTierBatches),
		jobs: map[*scheduler.Sequence]*Job{}, live: map[RequestID]*Job{},
		unreadLimit: maxUnreadBytes, grammarLimit: maxGrammarBytes,
	}
	for range maxTierBatches {
		e.tierBuffers <- nil
	}
	cfg.Scheduler.PlanLoad = e.planLoad
	e.scheduler = scheduler.New(cfg.Scheduler)
	e.reportLoad()
	return e
}

// Run serves until ctx ends or the model fails, and then fails every request.
func (e *Engine) Run(ctx context.Context) error {
	for ctx.Err() == nil {
		e.runCommands()
		worked, err := e.step(ctx)
		if err != nil {
			e.stop(request.Errorf(request.KindUnavailable, "the engine failed: %v", err))
			return err
		}
		if !worked {
			select {
			case <-e.wake:
			case <-ctx.Done():
			}
		}
	}
	e.stop(request.Errorf(request.KindUnavailable, "the worker is shutting down"))
	return nil
}

// Progress returns a counter that rises as the model computes, and whether
// a step is under way. An engine that is busy and does not advance is stuck.
func (e *Engine) Progress() (count uint64, busy bool) { return e.progress.Load(), e.stepping.Load() }

// Prompt binds the KV of req's known tokens to this model and req's salt.
func (e *Engine) Prompt(req *request.Request) kvconnector.Prompt {
	tokens := slices.Concat(req.Prompt, req.Output)
	return kvconnector.Prompt{Digest: blockname.Root(e.cfg.Fingerprint, req.CacheSalt).Extend(tokens), Tokens: len(tokens)}
}

// Submit queues a request to be served whole.
func (e *Engine) Submit(req *request.Request) (*Job, error) {
	return e.submit(e.newJob(req, scheduler.Compute, scheduler.Local))
}

func (e *Engine) submit(job *Job) (*Job, error) {
	if err := e.check(job); err != nil {
		return nil, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stopped != nil {
		return nil, e.stopped
	}
	if e.live[job.id] != nil {
		return nil, request.Invalid("request_id",
			"request id %q is in use; with %s set, live ids must be unique", job.id, PlainRequestIDsVariable)
	}
	if err := e.enqueueLocked(job); err != nil {
		return nil, err
	}
	e.live[job.id] = job
	job.log.Info("request accepted", "prompt_tokens", len(job.req.Prompt), "max_tokens", job.req.MaxTokens)
	e.postLocked(func() {
		e.jobs[job.seq] = job
		e.scheduler.Add(job.seq)
	})
	return job, nil
}

func (e *Engine) check(job *Job) error {
	limits := e.cfg.Limits
	if job.seq.Destination == scheduler.Export {
		if err := limits.CheckExport(len(job.seq.Tokens)); err != nil {
			return err
		}
		limits.PoolTokens = limits.MaxModelLen
	}
	return limits.Check(job.req)
}

// retire frees a job's id for a new request.
func (e *Engine) retire(job *Job) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.dequeueLocked(job)
	if e.live[job.id] == job {
		delete(e.live, job.id)
	}
}

func (e *Engine) post(command func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stopped == nil {
		e.postLocked(command)
	}
}

// call runs command between steps and waits for it. If it returns an error, because the
// engine has stopped or ctx ended during a step, the command never runs.
func (e *Engine) call(ctx context.Context, command func()) error {
	// The command runs only if the caller is still there to take this.
	turn, ran := make(chan struct{}), make(chan struct{})
	e.mu.Lock()
	stopped := e.stopped
	if stopped == nil {
		e.postLocked(func() {
			select {
			case turn <- struct{}{}:
				command()
				close(ran)
			case <-ctx.Done():
			}
		})
	}
	e.mu.Unlock()
	if stopped != nil {
		return stopped
	}
	select {
	case <-turn:
		<-ran
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (e *Engine) postLocked(command func()) {
	e.commands = append(e.commands, command)
	select {
	case e.wake <- struct{}{}:
	default:
	}
}

// interrupted reports whether a command is waiting.
func (e *Engine) interrupted() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.commands) > 0
}

func (e *Engine) runCommands() {
	e.mu.Lock()
	commands := e.commands
	e.commands = nil
	e.mu.Unlock()
	for _, command := range commands {
		command()
	}
}

func (e *Engine) stop(cause error) {
	e.mu.Lock()
	e.stopped = cause
	e.mu.Unlock()
	e.runCommands()
	for _, job := range e.jobs {
		e.finish(job, request.FinishError, cause, time.Now())
	}
}

func (e *Engine) reportLoad() {
	load := e.scheduler.Load()
	if before := e.load.Swap(&load); before != nil && before.Snapshots != load.Snapshots {
		now := load.Snapshots
		e.cfg.Metrics.Snapshots(now.Held, now.Taken-before.Snapshots.Taken, now.Skipped-before.Snapshots.Skipped)
	}
	e.cfg.Metrics.SetLoad(metrics.Load{
		Running: load.Running, Queued: load.Queued, Deferred: load.Deferred,
		FreeBlocks: load.Blocks.Free, CachedBlocks: load.Blocks.Cached, HeldBlocks: load.Blocks.Held,
	})
}
