package loadgen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/baton-serving/baton/internal/load/measure"
	"github.com/baton-serving/baton/internal/load/workload"
)

// Options shape one run.
type Options struct {
	// MaxConcurrency, if not 0, holds conversations back while that many are under way.
	// The wait counts as latency, unless all were due at once: that is a closed loop,
	// in which each is due when another ends.
	MaxConcurrency int
	// CutAfter, if not 0, ends each stream at its first token from then on, as if
	// it had asked for no more.
	CutAfter time.Duration
	// Answered, if set, has for each conversation the answers that its first turns got in an earlier
	// run. Those turns are sent only as history, and have no outcome.
	Answered [][]string
	// OnOutcome, if set, is called as each request ends, from many goroutines.
	OnOutcome func(measure.Outcome)
}

type run struct {
	*Server
	Options
	began     time.Time
	thinkTime time.Duration
}

// Run sends each conversation when it is due, whatever became of those before, and
// returns the outcomes in the workload's order. If ctx ends, it returns those of the
// requests that had ended, and the cause.
func (s *Server) Run(ctx context.Context, w workload.Workload, options Options) ([]measure.Outcome, error) {
	if s.TokenIDs && slices.ContainsFunc(w.Conversations, func(c workload.Conversation) bool { return len(c.Turns) > 1 || !isMadeUp(c.Turns[0]) }) {
		return nil, errors.New("--token-ids works only for made-up prompts of one turn")
	}
	r := &run{Server: s, Options: options, began: time.Now(), thinkTime: w.ThinkTime}
	places := make(chan struct{}, cmp.Or(options.MaxConcurrency, len(w.Conversations)))
	closedLoop := options.MaxConcurrency > 0 && !slices.ContainsFunc(w.Conversations, func(c workload.Conversation) bool { return c.Due > 0 })
	outcomes := make([][]measure.Outcome, len(w.Conversations))
	var clients sync.WaitGroup
	for i, conversation := range w.Conversations {
		if !r.sleepUntil(ctx, conversation.Due) {
			break
		}
		places <- struct{}{} // the end of ctx frees every place
		if closedLoop {
			conversation.Due = r.now()
		}
		clients.Go(func() {
			outcomes[i] = r.runConversation(ctx, i, conversation)
			<-places
		})
	}
	clients.Wait()
	return slices.Concat(outcomes...), context.Cause(ctx)
}

// WarmUp sends count requests like the workload's own, one at a time, and leaves
// nothing of it in a prefix cache. It fails if one of them does.
func (s *Server) WarmUp(ctx context.Context, w workload.Workload, count int) error {
	first := workload.Workload{Conversations: []workload.Conversation{{Turns: w.Conversations[0].Turns[:1]}}}
	for i := range count {
		outcomes, err := s.Run(ctx, first.Salted(^uint64(i)), Options{})
		if err != nil {
			return err
		}
		if cause := outcomes[0].Err; cause != "" {
			return fmt.Errorf("a warm-up request failed: %q", cause)
		}
	}
	return nil
}

func (r *run) now() time.Duration { return time.Since(r.began) }

func (r *run) sleepUntil(ctx context.Context, at time.Duration) bool {
	select {
	case <-time.After(at - r.now()):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func (r *run) runConversation(ctx context.Context, number int, c workload.Conversation) (outcomes []measure.Outcome) {
	var messages []message
	due, history, failed := c.Due, 0, false
	var answered []string
	if r.Answered != nil {
		answered = r.Answered[number]
	}
	for i, turn := range c.Turns {
		if i < len(answered) {
			messages = append(messages, message{"user", r.text(turn.Prompt)}, message{"assistant", answered[i]})
			history += turn.PromptTokens() + turn.OutputTokens
			continue
		}
		due += turn.Delay
		o := measure.Outcome{Start: due, PromptTokens: history + turn.PromptTokens()}
		if failed {
			o.Err = "an earlier turn failed"
		} else if r.sleepUntil(ctx, due) {
			if !r.TokenIDs {
				messages = append(messages, message{"user", r.text(turn.Prompt)})
			}
			if err := r.ask(ctx, r.requestID(number, i), turn, messages, &o); err != nil {
				o.Err, o.E2E, failed = err.Error(), r.now()-due, true
			} else {
				messages, history, due = append(messages, message{"assistant", o.Text}), o.PromptTokens+o.OutputTokens, r.now()+r.thinkTime
			}
		}
		if ctx.Err() != nil {
			break
		}
		outcomes = append(outcomes, o)
		if r.OnOutcome != nil {
			r.OnOutcome(o)
		}
	}
	return outcomes
}

func (r *run) requestID(conversation, turn int) string {
	switch {
	case r.RequestIDPrefix == "":
		return ""
	case turn == 0:
		return fmt.Sprint(r.RequestIDPrefix, conversation)
	default:
		return fmt.Sprintf("%s%d.%d", r.RequestIDPrefix, conversation, turn)
	}
}

func (r *run) ask(ctx context.Context, id string, turn workload.Turn, messages []message, o *measure.Outcome) error {
	body, err := r.body(turn, messages)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(r.Silence, func() { cancel(fmt.Errorf("the server sent nothing for %v", r.Silence)) })
	defer silence.Stop()

	o.Lag = r.now() - o.Start
	reply, err := r.send(ctx, http.MethodPost, r.Endpoint, body, id)
	if err != nil {
		return cmp.Or(context.Cause(ctx), withoutAddresses(err))
	}
	defer reply.Body.Close()
	var s stream
	if r.CutAfter > 0 {
		s.cutAt = max(1, r.CutAfter-o.Start)
	}
	if err := s.read(reply.Body, func() time.Duration {
		silence.Reset(r.Silence)
		return r.now() - o.Start
	}); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	if s.cutAt == 0 {
		// Reading to the end keeps the connection, but is not worth waiting long for.
		silence.Reset(100 * time.Millisecond)
		_, _ = io.Copy(io.Discard, reply.Body)
	}
	return s.record(o, turn.OutputTokens)
}
