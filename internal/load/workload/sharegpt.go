package workload

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/zeebo/xxh3"
)

// vLLM's benchmark keeps only conversations of these sizes, so that results compare.
const (
	minChatTokens       = 4
	maxChatPromptTokens = 1024
	maxChatTokens       = 2048
)

// bytesPerToken is about right for English.
const bytesPerToken = 4

var estimateNote = fmt.Sprintf("with no tokenizer, lengths are estimated at %d bytes a token", bytesPerToken)

func estimateTokens(text string) (int, error) {
	return (len(text) + bytesPerToken - 1) / bytesPerToken, nil
}

// message has ShareGPT's fields and OpenAI's.
type message struct{ From, Value, Role, Content string }

type exchange struct{ question, answer string }

func (s Spec) readShareGPT(data []byte) (w Workload, err error) {
	var chats [][]exchange
	if err := eachJSON(data, func(record struct{ Conversations, Messages []message }) error {
		if record.Conversations == nil && record.Messages == nil {
			return errors.New(`the record has no "conversations" or "messages"`)
		}
		chats = append(chats, exchanges(append(record.Conversations, record.Messages...)))
		return nil
	}); err != nil {
		return w, err
	}
	if s.CountTokens == nil {
		s.CountTokens, w.Notes = estimateTokens, append(w.Notes, estimateNote)
	}
	count := s.count()
	for _, i := range rand.New(rand.NewPCG(s.Seed, 4)).Perm(len(chats)) {
		turns, err := s.turnsOf(chats[i])
		if err != nil {
			return w, err
		}
		if len(turns) > 0 {
			w.Conversations = append(w.Conversations, Conversation{Turns: turns})
		}
		if len(w.Conversations) == count {
			return w, nil
		}
	}
	usable := len(w.Conversations)
	if usable == 0 {
		return w, fmt.Errorf("no conversation has a question of %d to %d tokens and an answer of %d or more, %d at most in all",
			minChatTokens, maxChatPromptTokens, minChatTokens, maxChatTokens)
	}
	w.Notes = append(w.Notes, fmt.Sprintf("only %d conversations are usable, so they are repeated, and a prefix cache will know them", usable))
	for i := usable; i < count; i++ {
		w.Conversations = append(w.Conversations, w.Conversations[i%usable])
	}
	return w, nil
}

// exchanges pairs each answer with what came before it, a system message included.
func exchanges(messages []message) (pairs []exchange) {
	var question []string
	for _, m := range messages {
		text := cmp.Or(m.Value, m.Content)
		switch strings.ToLower(strings.TrimSpace(cmp.Or(m.From, m.Role))) {
		case "human", "user", "system":
			question = append(question, text)
		default:
			if question != nil {
				pairs, question = append(pairs, exchange{strings.Join(question, "\n"), text}), nil
			}
		}
	}
	return pairs
}

// turnsOf returns a chat's turns up to the first that is too short or too long.
func (s Spec) turnsOf(chat []exchange) (turns []Turn, err error) {
	total := 0
	for _, pair := range chat[:min(len(chat), s.Turns)] {
		asked, err := s.CountTokens(pair.question)
		answered := s.OutputTokens
		if err == nil && answered == 0 {
			answered, err = s.CountTokens(pair.answer)
		}
		if err != nil {
			return nil, err
		}
		total += asked + answered
		if asked < minChatTokens || asked > maxChatPromptTokens || total > maxChatTokens || (s.OutputTokens == 0 && answered < minChatTokens) {
			break
		}
		turns = append(turns, Turn{Prompt: []Span{{Seed: xxh3.HashString(pair.question), Tokens: asked, Text: pair.question}}, OutputTokens: answered})
	}
	return turns, nil
}
