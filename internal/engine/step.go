package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/engine/scheduler"
	"github.com/baton-serving/baton/internal/model"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/sampler"
	"github.com/baton-serving/baton/internal/text/grammar"
	"github.com/baton-serving/baton/kvconnector"
)

// launched is a step that has yet to be waited for.
type launched struct {
	plan    *scheduler.Plan
	began   time.Time
	exports []kvconnector.Export
	pending device.Pending
	// holdsNext says that a draw needs the host, or the token before it, or that there are drafts.
	// Whatever follows this step must then wait for its tokens.
	holdsNext bool
}

// step plans, runs and records a batch, and reports whether there was one.
//
// On a runner that can, each further step is planned and launched while the one
// before it runs, for as long as the same streams just go on. No step is in
// flight when this returns, so commands and transfers never meet one.
func (e *Engine) step(ctx context.Context) (bool, error) {
	e.prepareMasks()
	plan := e.scheduler.Plan()
	e.announce(plan)
	e.reportLoad()
	if len(plan.Chunks) == 0 {
		return false, nil
	}
	e.stepping.Store(true)
	defer e.stepping.Store(false)

	if err := e.addDrafts(plan); err != nil {
		return true, err
	}
	current, err := e.launch(plan)
	for current != nil && err == nil {
		var next *launched
		if ahead := e.planAhead(ctx, current); ahead != nil {
			next, err = e.launch(ahead)
		}
		err = cmp.Or(e.complete(current), err)
		current = next
		if current != nil {
			current.began = time.Now()
			e.reportLoad()
		}
	}
	return true, err
}

// planAhead returns the step after current, if it can be known without current's tokens.
func (e *Engine) planAhead(ctx context.Context, current *launched) *scheduler.Plan {
	if !e.cfg.Runner.RunsAhead() || current.holdsNext || e.interrupted() || ctx.Err() != nil || e.wantsDrafts(current.plan) {
		return nil
	}
	return e.scheduler.PlanAhead(current.plan, func(seq *scheduler.Sequence) bool {
		job := e.jobs[seq]
		return len(job.output())+1 < job.req.MaxTokens
	})
}

// announce passes on what the plan decided about blocks.
func (e *Engine) announce(plan *scheduler.Plan) {
	for _, seq := range plan.Preempted {
		e.cfg.Metrics.Preempted()
		e.jobs[seq].loads.untried = e.ownStores()
		e.jobs[seq].log.Info("request preempted: the KV pool is full, so it will be recomputed")
	}
	for _, seq := range plan.Admitted {
		job := e.jobs[seq]
		job.admitted.reach()
		e.dequeue(job)
		e.countSources(job)
		job.handOverBlocks()
	}
	if plan.ImportStarved && e.cfg.OnImportStarved != nil {
		e.cfg.OnImportStarved()
	}
}

func (e *Engine) launch(plan *scheduler.Plan) (*launched, error) {
	step := &launched{plan: plan, began: time.Now()}
	batch := &model.Batch{Sequences: make([]model.Sequence, len(plan.Chunks)), Carried: plan.Carried}
	var exported []scheduler.Chunk
	for i, chunk := range plan.Chunks {
		job, tokens := e.jobs[chunk.Seq], chunk.Seq.Tokens
		if plan.Carried != nil {
			tokens = append(tokens, 0) // a placeholder, in room that the real token will take
		}
		batch.Sequences[i] = model.Sequence{
			Tokens: tokens[chunk.Start:chunk.End], Start: chunk.Start, Blocks: chunk.Seq.Blocks, LogitRows: chunk.Scored() + chunk.Sampled,
		}
		if plan.States != nil {
			batch.Sequences[i].State, batch.Sequences[i].Saves = plan.States[i].From, plan.States[i].Saves
		}
		batch.Draws = job.appendDraws(batch.Draws, chunk, tokens)
		if count := len(chunk.Drafts); count > 0 {
			batch.Sequences[i].Tokens, batch.Sequences[i].LogitRows = job.drafting.tokens[chunk.Start:chunk.End+count], 1+count
			batch.Draws = append(batch.Draws, job.drafting.draws[1:1+count]...)
		}
		job.timeline.Scheduled = cmp.Or(job.timeline.Scheduled, step.began)
		if chunk.Seq.Destination == scheduler.Export {
			step.exports, exported = append(step.exports, job.export), append(exported, chunk)
		}
	}
	step.holdsNext = plan.HasDrafts() ||
		slices.ContainsFunc(batch.Draws, func(draw sampler.Input) bool { return draw.NeedsHost() || draw.Sampling.Penalizes() })
	// A GPU's steps are short enough to show progress, and faster left in one piece.
	if len(step.exports) > 0 || !e.cfg.Runner.RunsAhead() {
		batch.LayerDone = func(layer int) {
			e.progress.Add(1)
			for i, export := range step.exports {
				if page, final := e.pageAfter(layer, exported[i]); final {
					export.Computed(page, exported[i].End)
				}
			}
		}
	}
	var err error
	if step.pending, err = e.cfg.Runner.Launch(e.cfg.KV, batch); err != nil {
		return nil, err
	}
	return step, nil
}

// pageAfter returns the page that holds a layer, which a connector calls a layer, and whether that layer
// makes it final for a chunk's tokens. A recurrent state is overwritten until the prompt's last chunk.
func (e *Engine) pageAfter(layer int, chunk scheduler.Chunk) (page int, final bool) {
	layout := e.cfg.KV.Layout()
	page = layout.Places[layer].Page
	return page, layout.Pages[page].LastLayer == layer && (chunk.Sampled > 0 || !layout.HoldsState(page))
}

// appendDraws adds a draw for each of a chunk's scored and sampled rows. tokens are
// the sequence's, with a placeholder for one that is carried.
func (j *Job) appendDraws(draws []sampler.Input, chunk scheduler.Chunk, tokens []int32) []sampler.Input {
	req := j.req
	for row := range chunk.Scored() {
		draws = append(draws, sampler.Input{Sampling: request.Sampling{TopLogprobs: *req.PromptLogprobs}, Given: &req.Prompt[chunk.Start+row+1]})
	}
	if chunk.Sampled == 0 {
		return draws
	}
	return append(draws, j.draw(tokens, j.guide.allowed))
}

// draw is that of the token after tokens, which start with the prompt.
func (j *Job) draw(tokens []int32, allowed grammar.Mask) sampler.Input {
	req := j.req
	draw := sampler.Input{Sampling: req.Sampling, Choice: req.Choice, Prompt: req.Prompt, Output: tokens[len(req.Prompt):], Allowed: allowed}
	if len(draw.Output) < req.MinTokens {
		draw.Banned = req.StopTokens
	}
	return draw
}

// complete waits for a step and records it.
func (e *Engine) complete(step *launched) error {
	drawn, err := step.pending.Wait()
	if err != nil {
		return err
	}
	e.progress.Add(1)
	took := time.Since(step.began)
	e.scheduler.Record(step.plan, took)
	e.observeStep(step.plan, took)
	for i, chunk := range step.plan.Chunks {
		rows := chunk.Scored() + chunk.Sampled + len(chunk.Drafts)
		// A job is gone if it met a stop token after this step was launched.
		if job := e.jobs[chunk.Seq]; job != nil {
			e.countSources(job)
			if len(chunk.Drafts) > 0 {
				e.deliverDrafted(job, step.plan, i, drawn[:rows])
			} else {
				e.deliver(job, chunk, drawn[:rows])
			}
		}
		drawn = drawn[rows:]
	}
	e.scheduler.DropDrafts(step.plan)
	// After the tokens have gone out, so that not even PUT delays a first token.
	for _, export := range step.exports {
		export.Flush()
		e.progress.Add(1)
	}
	return nil
}
