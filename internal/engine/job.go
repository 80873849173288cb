package engine

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/engine/scheduler"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/kvconnector"
)

// Job is a request that the engine has accepted.
type Job struct {
	engine *Engine
	id     RequestID
	req    *request.Request
	log    *slog.Logger
	// export is used if seq.Destination is Export, and the next two if seq.Source is not Compute.
	export            kvconnector.Export
	reserved          chan struct{}
	reservation       Reservation // written before reserved is closed
	givenUp           atomic.Bool
	offered, admitted *Milestone
	// queued is guarded by the engine's lock.
	queued bool

	// Owned by the engine's goroutine.
	seq      *scheduler.Sequence
	timeline metrics.Timeline
	counted  request.PromptSources
	loads    loads
	guide    guide
	drafting drafting
	// scores are those of the prompt so far, until the first token takes them along.
	scores []request.PromptLogprob

	// The engine never waits for a reader. boundUnread limits what can queue up.
	mu     sync.Mutex
	events []request.Event
	// unwanted says that the reader has left, so no event is kept.
	unwanted bool
	arrived  chan struct{}
	// failure is written before done is closed.
	failure error
	done    chan struct{}
}

func (e *Engine) newJob(req *request.Request, source scheduler.KVSource, destination scheduler.KVDestination) *Job {
	id := newRequestID(req.Name, e.cfg.PlainRequestIDs)
	log := e.cfg.Log.With("id", req.ID.String(), "request_id", id.String(), "trace_id", req.TraceID())
	if req.Transfer != nil {
		log = log.With("transfer_id", req.Transfer.TransferID.String())
	}
	root := blockname.Root(e.cfg.Fingerprint, req.CacheSalt)
	seq := scheduler.NewSequence(root, slices.Concat(req.Prompt, req.Output), source, destination)
	seq.Priority = req.Priority
	// The scores go with the first token, so they fall to whoever samples that.
	seq.ScoresPrompt = req.PromptLogprobs != nil && len(req.Output) == 0 && source != scheduler.ImportWithToken
	return &Job{
		engine: e, id: id, req: req, log: log, seq: seq,
		timeline: metrics.NewTimeline(req), loads: loads{untried: e.storesOf(req)},
		arrived: make(chan struct{}, 1), done: make(chan struct{}),
		offered: newMilestone(), admitted: newMilestone(),
	}
}

// ID returns the engine's id for the request.
func (j *Job) ID() RequestID { return j.id }

// Log returns a logger that carries all of the request's ids.
func (j *Job) Log() *slog.Logger { return j.log }

// Done is closed once the job will make no more tokens.
func (j *Job) Done() <-chan struct{} { return j.done }

// Offered is reached once an import has been offered its KV, and so queues for room.
func (j *Job) Offered() *Milestone { return j.offered }

// Admitted is reached when the job first leaves the queue.
func (j *Job) Admitted() *Milestone { return j.admitted }

// Err waits for Done and returns why the job ended early, or nil if it did not.
func (j *Job) Err() error {
	<-j.done
	return j.failure
}

// Next waits for the next token. After the last it returns io.EOF.
func (j *Job) Next(ctx context.Context) (request.Event, error) {
	for {
		if event, ok := j.pop(); ok {
			return event, nil
		}
		select {
		case <-j.arrived:
		case <-ctx.Done():
			return request.Event{}, context.Cause(ctx)
		case <-j.done:
			if event, ok := j.pop(); ok {
				return event, nil
			}
			return request.Event{}, cmp.Or(j.failure, io.EOF)
		}
	}
}

// Cancel ends the job, if it has not ended, and records reason. Tokens that have not
// been read are dropped. A reader that stops early owes this call.
func (j *Job) Cancel(reason request.FinishReason) {
	j.dropEvents()
	j.end(reason, request.Errorf(request.KindUnavailable, "the request was cancelled"))
}

// Fail ends the job, if it has not ended, with an error for its reader.
func (j *Job) Fail(cause error) { j.end(request.FinishError, cause) }

// GivenUp reports whether Cancel or Fail has been called. Done follows only
// after the step that is under way.
func (j *Job) GivenUp() bool { return j.givenUp.Load() }

func (j *Job) end(reason request.FinishReason, cause error) {
	j.givenUp.Store(true)
	j.engine.retire(j)
	j.engine.post(func() { j.engine.finish(j, reason, cause, time.Now()) })
}

// push returns how many tokens now wait for the reader.
func (j *Job) push(event request.Event) int {
	j.mu.Lock()
	if !j.unwanted {
		j.events = append(j.events, event)
		j.engine.unreadBytes.Add(eventBytes(&event))
	}
	unread := len(j.events)
	j.mu.Unlock()
	select {
	case j.arrived <- struct{}{}:
	default:
	}
	return unread
}

func (j *Job) dropEvents() {
	j.mu.Lock()
	defer j.mu.Unlock()
	for i := range j.events {
		j.engine.unreadBytes.Add(-eventBytes(&j.events[i]))
	}
	j.events, j.unwanted = nil, true
}

func (j *Job) pop() (request.Event, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.events) == 0 {
		return request.Event{}, false
	}
	event := j.events[0]
	j.events[0] = request.Event{}
	j.events = j.events[1:]
	j.engine.unreadBytes.Add(-eventBytes(&event))
	return event, true
}

func (j *Job) output() []int32 { return j.seq.Tokens[len(j.req.Prompt):] }

// knownTokens counts the tokens that the job was submitted with.
func (j *Job) knownTokens() int { return len(j.req.Prompt) + len(j.req.Output) }
