package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/baton-serving/baton/internal/engine/scheduler"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/sampler"
)

// deliver gives a job what came of a chunk's draws.
func (e *Engine) deliver(job *Job, chunk scheduler.Chunk, drawn []sampler.Drawn) {
	for _, one := range drawn {
		if one.Err != nil {
			e.finish(job, request.FinishError, request.Errorf(request.KindInternal, "cannot sample: %v", one.Err), time.Now())
			return
		}
	}
	if chunk.Kind == scheduler.Score {
		job.scores = job.scores[:chunk.Start] // a preempted prompt starts again
		for _, one := range drawn[:chunk.Scored()] {
			job.scores = append(job.scores, request.PromptLogprob{Logprob: one.Logprob, Rank: one.Rank, Top: one.Top})
		}
	}
	if chunk.Sampled > 0 {
		e.emit(job, drawn[chunk.Scored()])
	}
}

// emit gives a job its next token, and ends the job if that is its last.
func (e *Engine) emit(job *Job, drawn sampler.Drawn) {
	req, now := job.req, time.Now()
	event := request.Event{
		Position: len(job.output()), Token: drawn.Token, Logprob: drawn.Logprob, Top: drawn.Top,
		CachedTokens: min(job.seq.Counts.Reused(), len(req.Prompt)), Prompt: job.scores,
	}
	job.scores = nil
	if job.timeline.Tokens == 0 {
		event.Sources = new(job.seq.Counts)
	}
	switch {
	case slices.Contains(req.StopTokens, drawn.Token):
		event.Finish = request.FinishStop
	case event.Position+1 == req.MaxTokens:
		event.Finish = request.FinishLength
	}
	e.scheduler.Append(job.seq, drawn.Token)
	e.cfg.Metrics.Token(&job.timeline, now)
	if event.Finish == request.NotFinished && job.seq.Destination == scheduler.Local {
		e.boundUnread(job, job.push(event))
		return
	}
	// A client that has its answer must find the id free and the metrics up to date.
	e.record(job, cmp.Or(event.Finish, request.FinishLength), nil, now)
	job.push(event)
	close(job.done)
}

// finish ends a job early, unless it has ended.
func (e *Engine) finish(job *Job, reason request.FinishReason, cause error, now time.Time) {
	if e.jobs[job.seq] != nil {
		e.record(job, reason, cause, now)
		close(job.done)
	}
}

// record is the one path by which a job leaves the engine's tables.
func (e *Engine) record(job *Job, reason request.FinishReason, cause error, now time.Time) {
	delete(e.jobs, job.seq)
	e.retire(job)
	job.guide.drop()
	job.loads.stop()
	e.stopDrafting(job)
	e.recent.add(job.seq.Prefix())
	e.scheduler.Finish(job.seq)
	e.cfg.Metrics.Finished(&job.timeline, reason, now)
	job.failure = cause
	sources := job.seq.Counts
	log := job.log.With("finish", reason, "output_tokens", job.timeline.Tokens,
		"computed", sources.Computed, "cached", sources.Cache, "transferred", sources.Transfer,
		"from_tiers", sources.Host+sources.Disk, "from_peers", sources.Peer,
		"took", now.Sub(job.timeline.Arrived).Round(time.Microsecond))
	if reason == request.FinishError {
		log.Error("request failed", "cause", cause)
	} else {
		log.Info("request finished")
	}
}

// countSources exports what is new in a job's account of its prompt.
func (e *Engine) countSources(job *Job) {
	if now, before := job.seq.Counts, job.counted; now != before {
		job.counted = now
		e.cfg.Metrics.PromptTokens(request.PromptSources{
			Computed: now.Computed - before.Computed, Cache: now.Cache - before.Cache, Host: now.Host - before.Host,
			Disk: now.Disk - before.Disk, Peer: now.Peer - before.Peer, Transfer: now.Transfer - before.Transfer,
		}, job.seq.Source != scheduler.Compute)
	}
}
