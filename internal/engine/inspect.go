package engine

import (
	"context"

	"github.com/baton-serving/baton/internal/engine/scheduler"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/request"
)

// Load is an engine's work as of its last plan, with what has been submitted since.
type Load struct {
	scheduler.Load
	// PromptTokens have yet to be computed here, and UnplacedTokens have yet to get blocks.
	PromptTokens, UnplacedTokens int
}

// Load never waits for a step.
func (e *Engine) Load() Load {
	e.mu.Lock()
	defer e.mu.Unlock()
	planned := *e.load.Load()
	return Load{Load: planned, PromptTokens: planned.Backlog + e.queue.tokens - e.queue.imports, UnplacedTokens: e.queue.tokens}
}

// Progress is how far a job has come.
type Progress struct {
	Phase                string
	Blocks, OutputTokens int
}

// Inspect says where each job stands, once the step under way has ended.
func (e *Engine) Inspect(ctx context.Context, jobs []*Job) ([]Progress, error) {
	answer := make(chan []Progress, 1)
	e.post(func() {
		standings := make([]Progress, len(jobs))
		for i, job := range jobs {
			standings[i] = Progress{job.phase(), job.seq.HeldBlocks(), len(job.output())}
		}
		answer <- standings
	})
	select {
	case standings := <-answer:
		return standings, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// phase gives the scheduler's phase the name that operators see.
func (j *Job) phase() string {
	switch j.seq.Phase {
	case scheduler.AwaitingKV, scheduler.QueuedToImport:
		return "awaiting_kv"
	case scheduler.Importing:
		return "importing"
	case scheduler.Loading:
		return "loading"
	case scheduler.Queued, scheduler.AwaitingToken:
		return "queued"
	case scheduler.Running, scheduler.AdmittedAwaitingToken:
		if j.seq.Computed < j.knownTokens() {
			return "prefill"
		}
	case scheduler.AwaitingUnpin, scheduler.Finished:
		if j.seq.Destination == scheduler.Export {
			return "exporting"
		}
		if j.seq.Phase == scheduler.AwaitingUnpin {
			return "importing"
		}
	}
	return "decode"
}

// Timeline waits for Done and returns the job's moments.
func (j *Job) Timeline() metrics.Timeline {
	<-j.done
	return j.timeline
}

// Sources waits for Done and says where the KV of the job's first tokens came from.
func (j *Job) Sources() request.PromptSources {
	<-j.done
	return j.counted
}
