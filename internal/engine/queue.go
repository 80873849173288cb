package engine

import (
	"github.com/baton-serving/baton/internal/engine/scheduler"
	"github.com/baton-serving/baton/internal/request"
)

// queue counts the jobs that have been accepted and have never had blocks.
type queue struct {
	jobs int
	// tokens counts all their known tokens, and imports those that are to come from elsewhere.
	tokens, imports int
}

func (q *queue) add(job *Job, sign int) {
	tokens := sign * job.knownTokens()
	q.jobs += sign
	q.tokens += tokens
	if job.seq.Source != scheduler.Compute {
		q.imports += tokens
	}
}

// enqueueLocked refuses a job if the queue is full. A stream that has begun
// elsewhere is always let in: it is not new work, and its client has a 200.
func (e *Engine) enqueueLocked(job *Job) error {
	switch cfg := &e.cfg; {
	case len(job.req.Output) > 0:
	case cfg.MaxQueued > 0 && e.queue.jobs >= cfg.MaxQueued:
		return request.Errorf(request.KindOverloaded, "the queue is full: %d requests are waiting (--max-num-queued-reqs)", e.queue.jobs)
	case cfg.MaxQueuedTokens > 0 && e.queue.tokens >= cfg.MaxQueuedTokens:
		return request.Errorf(request.KindOverloaded, "the queue is full: %d prompt tokens are waiting (--max-num-queued-tokens)", e.queue.tokens)
	}
	job.queued = true
	e.queue.add(job, 1)
	return nil
}

func (e *Engine) dequeue(job *Job) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.dequeueLocked(job)
}

func (e *Engine) dequeueLocked(job *Job) {
	if job.queued {
		job.queued = false
		e.queue.add(job, -1)
	}
}
