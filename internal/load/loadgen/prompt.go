package loadgen

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"

	"github.com/baton-serving/baton/internal/load/workload"
)

// commonWords are each one token, after a space, in the usual vocabularies.
var commonWords = strings.Fields(`the of and to in is you that it he was for on are as with his they at be this have
	from or one had by but not what all were we when your can said there use an each which she do how their if will up
	other about out many then them these so some her would make like him into time has look two more`)

const (
	// minWords keeps two made-up prompts from sharing a block by chance.
	minWords = 8
	// Made-up ids avoid the special tokens at either end of even a small vocabulary.
	firstTokenID, tokenIDs = 100, 800
)

// chooseWords keeps the words that this server makes one token of.
func (s *Server) chooseWords(ctx context.Context) {
	for _, word := range commonWords {
		count, err := s.countTokens(ctx, " "+word)
		s.tokenizes = err == nil
		if !s.tokenizes {
			break
		}
		if count == 1 {
			s.words = append(s.words, " "+word)
		}
	}
	if len(s.words) >= minWords {
		return
	}
	s.Notes = append(s.Notes, "the server's /tokenize could not confirm that each made-up word is one token, so prompt lengths are approximate")
	s.words = nil
	for _, word := range commonWords {
		s.words = append(s.words, " "+word)
	}
}

// TokenCounter returns a function that measures text on the server, or nil if the server cannot.
func (s *Server) TokenCounter(ctx context.Context) func(string) (int, error) {
	if !s.tokenizes {
		return nil
	}
	return func(text string) (int, error) { return s.countTokens(ctx, text) }
}

func (s *Server) countTokens(ctx context.Context, text string) (int, error) {
	// vLLM reads prompt, and llama.cpp content.
	body, err := json.Marshal(map[string]any{"model": s.Model, "prompt": text, "content": text, "add_special_tokens": false})
	var reply struct{ Tokens []int }
	if err == nil {
		err = s.query(ctx, http.MethodPost, "/tokenize", body, &reply)
	}
	if err == nil && reply.Tokens == nil {
		err = errors.New("the reply has no tokens")
	}
	if err != nil {
		return 0, fmt.Errorf("/tokenize: %w", err)
	}
	return len(reply.Tokens), nil
}

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

func (s *Server) text(spans []workload.Span) string {
	var text strings.Builder
	for _, span := range spans {
		if span.Text != "" {
			text.WriteString(span.Text)
			continue
		}
		for draw := range span.Draws() {
			text.WriteString(s.words[int(draw)%len(s.words)])
		}
	}
	return text.String()
}

func ids(spans []workload.Span) (tokens []uint32) {
	for _, span := range spans {
		for draw := range span.Draws() {
			tokens = append(tokens, firstTokenID+draw%tokenIDs)
		}
	}
	return tokens
}

func isMadeUp(turn workload.Turn) bool { return turn.Prompt[len(turn.Prompt)-1].Text == "" }

// body is the request for a turn, whose own text ends messages.
func (s *Server) body(turn workload.Turn, messages []message) ([]byte, error) {
	body := map[string]any{"model": s.Model, "stream": true, "stream_options": map[string]bool{"include_usage": true}}
	switch {
	case s.chat():
		body["messages"], body["max_completion_tokens"] = messages, turn.OutputTokens
	case s.TokenIDs:
		body["prompt"], body["max_tokens"] = ids(turn.Prompt), turn.OutputTokens
	default:
		var prompt strings.Builder
		for _, m := range messages {
			prompt.WriteString(m.Content)
		}
		body["prompt"], body["max_tokens"] = prompt.String(), turn.OutputTokens
	}
	if s.IgnoreEOS || isMadeUp(turn) {
		body["ignore_eos"] = true
	}
	maps.Copy(body, s.Body)
	// A null takes a field out, for servers that refuse what they do not know.
	maps.DeleteFunc(body, func(_ string, value any) bool { return value == nil })
	return json.Marshal(body)
}
