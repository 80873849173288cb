package generate

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/baton-serving/baton/internal/request"
)

// concurrentAccepts hides the round trips that a proxy makes for a list of prompts.
const concurrentAccepts = 32

// fanout runs a job's choices, side by side, into one reply.
type fanout struct {
	ctx   context.Context
	group *errgroup.Group
	job   *Job

	mu    sync.Mutex
	reply *Reply
}

// running is an accepted choice. Whoever holds it must close its stream.
type running struct {
	index  int
	stream request.Stream
}

// fanOut returns when every choice has ended and every stream is closed. The
// first failure ends them all.
func fanOut(ctx context.Context, r *Reply) error {
	j := r.Job
	f := &fanout{ctx: ctx, job: j, reply: r}
	if len(j.requests) == 1 {
		return f.runAlone()
	}
	f.group, f.ctx = errgroup.WithContext(ctx)
	// Every prompt is accepted before any is read, so a refusal is an HTTP status.
	leaders, err := f.accept(0, len(j.requests), j.N)
	if err != nil {
		return err
	}
	f.noteRoute(leaders[0])
	f.start(leaders)
	return f.group.Wait()
}

// runAlone spares the usual request two goroutines, and the growing of their stacks.
func (f *fanout) runAlone() error {
	stream, err := f.job.Model.Generator.Generate(f.ctx, f.job.requests[0])
	if err != nil {
		return err
	}
	only := running{0, stream}
	f.noteRoute(only)
	return f.run(only)
}

// accept submits every step-th request in [from, to): all of them, or none.
func (f *fanout) accept(from, to, step int) ([]running, error) {
	accepted := make([]running, (to-from+step-1)/step)
	var accepting errgroup.Group
	var refused atomic.Bool
	accepting.SetLimit(concurrentAccepts)
	for i := 0; i < len(accepted) && !refused.Load(); i++ {
		accepting.Go(func() error {
			index := from + i*step
			stream, err := f.job.Model.Generator.Generate(f.ctx, f.job.requests[index])
			if err != nil {
				refused.Store(true)
				return err
			}
			accepted[i] = running{index, stream}
			return nil
		})
	}
	err := accepting.Wait()
	if err == nil {
		return accepted, nil
	}
	for _, c := range accepted {
		if c.stream != nil {
			c.stream.Close(request.FinishAbort)
		}
	}
	return nil, err
}

func (f *fanout) start(choices []running) {
	for _, c := range choices {
		f.group.Go(func() error { return f.run(c) })
	}
}

func (f *fanout) run(c running) (err error) {
	reason := request.FinishError // net/http lives through a panic, so the stream must still be closed
	defer func() { c.stream.Close(reason) }()
	reason, err = f.follow(c)
	return err
}

// follow passes one choice's tokens to the reply and returns why it ended.
func (f *fanout) follow(c running) (request.FinishReason, error) {
	choice := newChoice(f.job, c.index)
	for {
		event, err := nextEvent(c.stream)
		if err != nil && f.ctx.Err() != nil {
			return request.FinishAbort, context.Cause(f.ctx)
		}
		if err != nil {
			return request.FinishError, err
		}
		p := choice.push(event)
		if p.first && choice.request.Choice == 0 {
			err = f.deliverFirst(c, p)
		} else {
			err = f.deliver(p, p.Finish == request.NotFinished && isAhead(c.stream))
		}
		if p.Finish != request.NotFinished {
			return p.Finish, err
		}
		if err != nil {
			return request.FinishAbort, err
		}
	}
}

// isAhead reports whether the stream's next token has come already. No token
// ever waits for another, so sharing a write costs no latency.
func isAhead(stream request.Stream) bool {
	buffered, ok := stream.(interface{ HasNext() bool })
	return ok && buffered.HasNext()
}

// nextEvent turns the endings that a client must not take for an answer into errors.
func nextEvent(stream request.Stream) (request.Event, error) {
	event, err := stream.Next()
	if err == nil && (event.Finish == request.FinishAbort || event.Finish == request.FinishError) {
		err = request.Errorf(request.KindInternal, "generation ended early with the reason %q", event.Finish)
	}
	return event, err
}

// deliverFirst handles a prompt's first token. The prompt is now in the prefix
// cache, so its other choices can start. They are accepted before the token is
// sent, while a refusal can still be an HTTP status, and read only after it.
func (f *fanout) deliverFirst(leader running, p piece) error {
	f.noteRoute(leader)
	prompt := f.job.PromptOf(leader.index)
	prompt.Scores = p.event.Prompt
	if f.job.PromptLogprobs != nil && len(prompt.Scores) != len(prompt.Tokens)-1 {
		return request.Errorf(request.KindInternal, "the worker scored %d tokens of a prompt of %d", len(prompt.Scores), len(prompt.Tokens))
	}
	others, err := f.accept(leader.index+1, leader.index+f.job.N, 1)
	if err != nil {
		return err
	}
	defer f.start(others)
	return f.deliver(p, false)
}

func (f *fanout) deliver(p piece, more bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ctx.Err() != nil {
		return context.Cause(f.ctx)
	}
	return f.reply.add(p, more)
}

// noteRoute is called on acceptance, so that an error carries the ids, and again
// at the first token, since a retry in between is a new hand-off.
func (f *fanout) noteRoute(c running) {
	if c.index != 0 {
		return
	}
	route := c.stream.Route()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.reply.setRoute(route)
}
