package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/baton-serving/baton/bench/internal/harness"
	"github.com/baton-serving/baton/internal/load/loadgen"
	"github.com/baton-serving/baton/internal/load/workload"
)

const (
	// overflow is the working set divided by all the pools of a system.
	overflow     = 3
	warmUpTokens = 64
)

// traffic is conversations that share no prefix, and take their turns one after another.
type traffic struct {
	Conversations int `json:"conversations"`
	Turns         int `json:"turns"`
	Clients       int `json:"clients"`
	OpeningTokens int `json:"opening_tokens"`
	MessageTokens int `json:"message_tokens"`
	AnswerTokens  int `json:"answer_tokens"`
}

func (t *traffic) register(flags *pflag.FlagSet) {
	flags.IntVar(&t.Conversations, "conversations", 14, "conversations, whose KV is three times the pools")
	flags.IntVar(&t.Turns, "turns", 4, "turns in each")
	flags.IntVar(&t.Clients, "clients", 2, "requests under way at once")
	flags.IntVar(&t.OpeningTokens, "opening-tokens", 2048, "tokens in a conversation's first message")
	flags.IntVar(&t.MessageTokens, "message-tokens", 32, "tokens in each later message")
	flags.IntVar(&t.AnswerTokens, "answer-tokens", 32, "tokens in each answer")
}

func (t traffic) validate(workers int) error {
	if min(t.Turns-1, t.Clients, t.OpeningTokens, t.MessageTokens, t.AnswerTokens) < 1 {
		return errors.New("every count must be above 0, and --turns above 1")
	}
	if least := overflow*max(workers, t.Clients) + 1; t.Conversations < least {
		return fmt.Errorf("--conversations must be at least %d, or a pool could not hold one of them", least)
	}
	return nil
}

// poolTokens is the size of all a system's pools. It leaves out the chat template's
// tokens, so the conversations end up a little more than overflow times as large.
func (t traffic) poolTokens() int {
	return t.Conversations * (t.OpeningTokens + (t.Turns-1)*t.MessageTokens + t.Turns*t.AnswerTokens) / overflow
}

// conversations returns those numbered [from, to), up to and including a turn.
func (t traffic) conversations(from, to, turn int) (w workload.Workload) {
	for number := from; number < to; number++ {
		turns := make([]workload.Turn, turn+1)
		for i := range turns {
			message := workload.Span{Seed: uint64(number*t.Turns + i), Tokens: t.MessageTokens}
			turns[i] = workload.Turn{Prompt: []workload.Span{message}, OutputTokens: t.AnswerTokens}
		}
		turns[0].Prompt[0].Tokens = t.OpeningTokens
		w.Conversations = append(w.Conversations, workload.Conversation{Turns: turns})
	}
	return w
}

// play gives each batch to every system before the next, so that a drift in the host's
// speed falls on all. First turns go in the smallest batches, because they must show a
// difference of 2%. Later batches are one turn of every conversation.
func (t traffic) play(ctx context.Context, systems []*system) error {
	for _, s := range systems {
		if err := t.prepare(ctx, s); err != nil {
			return fmt.Errorf("%s: %w", s.Name, err)
		}
	}
	batches := 0
	for turn := range t.Turns {
		size := t.Conversations
		if turn == 0 {
			size = t.Clients
		}
		for from := 0; from < t.Conversations; from += size {
			to := min(from+size, t.Conversations)
			harness.Progress("Turn %d of %d: conversations %d to %d", turn+1, t.Turns, from+1, to)
			for i := range systems {
				s := systems[(batches+i)%len(systems)] // none is always first
				if err := t.send(ctx, s, from, to, turn); err != nil {
					return fmt.Errorf("%s: %w", s.Name, err)
				}
			}
			batches++
		}
	}
	return nil
}

func (t traffic) prepare(ctx context.Context, s *system) error {
	s.answers, s.server.Endpoint = make([][]string, t.Conversations), loadgen.Chat
	// An answer that ran on past an end token would lose that token as text, which no real answer does.
	s.server.Body = map[string]any{"temperature": 0, "min_tokens": t.AnswerTokens}
	warmUp := t
	warmUp.OpeningTokens = warmUpTokens
	return s.server.WarmUp(ctx, warmUp.conversations(0, 1, 0), 2)
}

// send has a system answer one turn of the conversations [from, to).
func (t traffic) send(ctx context.Context, s *system, from, to, turn int) error {
	if turn > 0 && s.firstTurnsOnly {
		return nil
	}
	answers := s.answers[from:to]
	before, err := s.cpuSeconds()
	if err != nil {
		return err
	}
	began := time.Now()
	outcomes, runErr := s.server.Run(ctx, t.conversations(from, to, turn), loadgen.Options{MaxConcurrency: t.Clients, Answered: answers})
	seconds := time.Since(began).Seconds()
	after, err := s.cpuSeconds()
	if err := cmp.Or(runErr, harness.AllCompleted(outcomes), err); err != nil {
		return err
	}
	for i, o := range outcomes {
		if o.OutputTokens != t.AnswerTokens {
			return fmt.Errorf("an answer has %d tokens, not %d", o.OutputTokens, t.AnswerTokens)
		}
		answers[i] = append(answers[i], o.Text)
	}
	if turn == 0 {
		s.First = append(s.First, batch{outcomes, seconds, after - before})
	} else {
		s.Later = append(s.Later, batch{outcomes, seconds, after - before})
	}
	return nil
}
