package engine

import (
	"context"
	"slices"
	"time"

	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/text/grammar"
)

// maskPatience is the longest that a step waits for masks. A stream whose mask
// takes longer sits out steps until it has it, and delays nobody.
const maskPatience = 2 * time.Millisecond

// replayedPerTurn keeps a resumed request's long output from holding a mask queue.
const replayedPerTurn = 32

// guide works out which tokens a job's grammar allows next. It knows nothing but
// the job's output, so it starts alike after a hand-off or a failover.
type guide struct {
	// done is closed when the mask for the first covered tokens is ready. Until
	// then, the fields after the blank line belong to the goroutine that makes the mask.
	covered int
	done    chan struct{}
	// footprint is the guide's as of its last mask.
	footprint footprint

	grammar *grammar.Grammar
	matcher *grammar.Matcher
	// allowed is the matcher's mask, with the stop tokens if the output can end. In that
	// case it is a copy of widened, and is made again only when the matcher's mask changes.
	allowed, widened grammar.Mask
	err              error
}

func (g *guide) working() bool {
	select {
	case <-g.done:
		return false
	default:
		return g.done != nil
	}
}

// prepareMasks leaves each job that has a grammar with its next mask, stalled, or failed.
func (e *Engine) prepareMasks() {
	var guided, streams []*Job
	for _, job := range e.jobs {
		if job.req.Grammar != "" {
			guided = append(guided, job)
			job.guide.measure()
			if job.startMask() && job.seq.Computed > 0 {
				streams = append(streams, job)
			}
		}
	}
	awaitMasks(streams)
	for _, job := range guided {
		g := &job.guide
		job.seq.Stalled = true
		if g.working() {
			continue
		}
		if g.err != nil {
			e.finish(job, request.FinishError, request.Invalid("response_format", "cannot enforce the output's format: %v", g.err), time.Now())
		}
		job.seq.Stalled = g.covered != len(job.output())
	}
	e.boundGrammars(guided)
}

func awaitMasks(jobs []*Job) {
	if len(jobs) == 0 {
		return
	}
	deadline := time.After(maskPatience)
	for _, job := range jobs {
		select {
		case <-job.guide.done:
		case <-deadline:
			return
		}
	}
}

// startMask makes the next mask if that is due, and reports whether it is still at work on it.
func (j *Job) startMask() bool {
	g, output := &j.guide, j.output()
	if g.working() || g.err != nil || g.done != nil && g.covered == len(output) {
		return false
	}
	// The usual token costs far less than waking a goroutine, which a busy host may not run in time.
	for g.matcher != nil && g.tryAdvance(j, output[g.covered]) {
		if g.covered == len(output) {
			return false
		}
	}
	fresh, done := slices.Clone(output[g.covered:]), make(chan struct{})
	g.covered, g.done = len(output), done
	go func() {
		g.err = g.advance(j, fresh)
		close(done)
		select {
		case j.engine.wake <- struct{}{}:
		default:
		}
	}()
	return true
}

// tryAdvance takes the next token, if it is allowed and the mask after it is at hand. With no grammar it always is.
func (g *guide) tryAdvance(j *Job, token int32) bool {
	if g.matcher == nil {
		return true
	}
	if !g.allowed.Has(token) {
		return false
	}
	mask, taken := g.matcher.TryAdvance(token)
	if taken {
		g.covered++
		g.allow(j, mask)
	}
	return taken
}

// fork returns a guide that can take drafts without changing g, which must have its mask.
func (g *guide) fork() guide {
	forked := *g
	if g.matcher != nil {
		forked.matcher = g.matcher.Clone()
	}
	return forked
}

func (g *guide) advance(j *Job, tokens []int32) error {
	cfg, maskQueues := &j.engine.cfg, &j.engine.maskQueues
	place := turn{ended: j.done}
	defer place.leave()
	if err := place.take(g.maskQueue(maskQueues)); err != nil {
		return err
	}
	if g.matcher == nil {
		compiled, err := j.compile()
		if err != nil {
			return err
		}
		g.grammar, g.matcher = compiled, compiled.Matcher(cfg.Vocabulary())
	}
	for i, token := range tokens {
		if err := g.matcher.Advance(token); err != nil {
			return err
		}
		if i > 0 && (i%replayedPerTurn == 0 || g.matcher.Costly()) {
			place.leave()
		}
		if err := place.take(g.maskQueue(maskQueues)); err != nil {
			return err
		}
	}
	mask, err := g.matcher.Allowed()
	if err == nil {
		g.allow(j, mask)
	}
	return err
}

// allow takes the matcher's next mask.
func (g *guide) allow(j *Job, mask grammar.Mask) {
	switch {
	case !g.matcher.CanEnd():
		g.allowed, g.widened = mask, nil
	case !slices.Equal(mask, g.widened):
		g.allowed, g.widened = withTokens(mask, j.req.StopTokens, j.engine.cfg.Limits.VocabSize), mask
	}
}

// compile gives up when the job ends.
func (j *Job) compile() (*grammar.Grammar, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		select {
		case <-j.done:
			cancel()
		case <-ctx.Done():
		}
	}()
	return grammar.Compile(ctx, j.req.Grammar)
}

func (g *guide) maskQueue(all *maskQueues) maskQueue {
	switch {
	case g.matcher != nil && g.matcher.Costly():
		return all.costly
	case g.covered == 0: // a resumed request has had its first mask elsewhere
		return all.opening
	}
	return all.ordinary
}

// withTokens returns a copy of mask with more tokens in it.
func withTokens(mask grammar.Mask, tokens []int32, vocabSize int) grammar.Mask {
	wider := make(grammar.Mask, (vocabSize+63)/64)
	copy(wider, mask)
	for _, token := range tokens {
		if token >= 0 && int(token) < vocabSize {
			wider[token/64] |= 1 << (token % 64)
		}
	}
	return wider
}
