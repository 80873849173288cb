package engine

import (
	"slices"
	"time"

	"github.com/baton-serving/baton/internal/engine/scheduler"
	"github.com/baton-serving/baton/internal/engine/speculate"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/sampler"
)

// Speculation lets a step compute drafts of each stream's next tokens. A draft's row is
// drawn from as if the drafts before it were known, and counts only if they prove to be. So
// every token is the draw that a step of its own would have made.
type Speculation struct {
	*speculate.Speculator
	Metrics *metrics.Speculation
}

// drafting is a job's state for speculation.
type drafting struct {
	stream speculate.Stream
	// draws has the draw after the known tokens, and after each draft that has been checked since.
	draws []sampler.Input
	// tokens and guide are as they would be after those drafts. The job's own never see a draft.
	tokens []int32
	guide  guide
}

// streamsOf returns nil unless the plan is one that may have drafts. A step that works
// on a prompt is not: it has no arithmetic to spare, and its time says nothing of others.
func (e *Engine) streamsOf(plan *scheduler.Plan) (streams []*speculate.Stream) {
	if e.cfg.Speculation == nil || !plan.OnlyDecodes() {
		return nil
	}
	for i, chunk := range plan.Chunks {
		if job := e.jobs[chunk.Seq]; job != nil {
			s := &job.drafting.stream
			s.Tokens, s.Remaining, s.Limit = chunk.Seq.Tokens, job.req.MaxTokens-len(job.output()), e.scheduler.DraftLimit(plan, i)
			s.Draw, job.drafting.draws = job.drawAfter, job.drafting.draws[:0]
			streams = append(streams, s)
		}
	}
	return streams
}

// wantsDrafts reports whether the step after a running one should wait for its tokens, to draft from them.
func (e *Engine) wantsDrafts(running *scheduler.Plan) bool {
	streams := e.streamsOf(running)
	return streams != nil && e.cfg.Speculation.Promising(streams, e.scheduler.DraftRows(running))
}

// addDrafts gives a plan the drafts that are worth verifying.
func (e *Engine) addDrafts(plan *scheduler.Plan) error {
	streams := e.streamsOf(plan)
	if streams == nil {
		return nil
	}
	if err := e.cfg.Speculation.Propose(streams, e.scheduler.DraftRows(plan)); err != nil {
		return err
	}
	for i, s := range streams {
		count := 0
		for ; count < len(s.Drafts); count++ {
			if _, verifiable := s.Draw(s.Drafts[:count+1]); !verifiable {
				break
			}
		}
		e.scheduler.AddDrafts(plan, i, s.Drafts[:count])
	}
	return nil
}

// drawAfter is the job's [speculate.Stream.Draw].
func (j *Job) drawAfter(drafts []int32) (sampler.Input, bool) {
	d := &j.drafting
	if len(d.draws) == 0 {
		d.tokens, d.guide = j.seq.Tokens, j.guide.fork()
		d.draws = append(d.draws, j.draw(d.tokens, d.guide.allowed))
	}
	if len(drafts) == len(d.draws) {
		draft := drafts[len(drafts)-1]
		if slices.Contains(j.req.StopTokens, draft) || !d.guide.tryAdvance(j, draft) {
			return sampler.Input{}, false
		}
		d.tokens = append(d.tokens, draft) // in room that the real tokens will take
		d.draws = append(d.draws, j.draw(d.tokens, d.guide.allowed))
	}
	return d.draws[len(drafts)], true
}

// acceptedDrafts counts the leading drafts that are the tokens drawn before them.
func acceptedDrafts(drafts []int32, drawn []sampler.Drawn) (count int) {
	for count < len(drafts) && drawn[count].Err == nil && drawn[count].Token == drafts[count] {
		count++
	}
	return count
}

// deliverDrafted gives a job what came of a plan's chunk with drafts: a token, and one more for each accepted draft.
func (e *Engine) deliverDrafted(job *Job, plan *scheduler.Plan, index int, drawn []sampler.Drawn) {
	chunk := plan.Chunks[index]
	accepted := acceptedDrafts(chunk.Drafts, drawn)
	e.cfg.Speculation.Metrics.Verified(len(chunk.Drafts), accepted)
	e.deliver(job, chunk, drawn[:1])
	for i := 0; i < accepted && e.jobs[chunk.Seq] != nil; i++ {
		e.scheduler.AcceptDraft(plan, index)
		e.deliver(job, chunk, drawn[i+1:i+2])
	}
}

// observeStep tells the speculator what a step cost.
func (e *Engine) observeStep(plan *scheduler.Plan, took time.Duration) {
	if e.cfg.Speculation == nil || !plan.OnlyDecodes() {
		return
	}
	step := speculate.Step{Streams: len(plan.Chunks), Took: took}
	for _, chunk := range plan.Chunks {
		step.Context += chunk.End
		step.Drafts += len(chunk.Drafts)
	}
	e.cfg.Speculation.Observe(step)
}

func (e *Engine) stopDrafting(job *Job) {
	if e.cfg.Speculation != nil {
		e.cfg.Speculation.Forget(&job.drafting.stream)
		job.drafting = drafting{}
	}
}
