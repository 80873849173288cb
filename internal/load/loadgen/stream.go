package loadgen

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/baton-serving/baton/internal/api/sse"
	"github.com/baton-serving/baton/internal/load/measure"
)

type usage struct {
	PromptTokens     int `json:"prompt_tokens"`
	CompletionTokens int `json:"completion_tokens"`
	Details          struct {
		CachedTokens int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
}

type event struct {
	Object  string
	Error   any
	Usage   *usage
	Choices []struct {
		Text  string
		Delta struct {
			Role, Content, Reasoning string
			ReasoningContent         string `json:"reasoning_content"`
			ToolCalls                []any  `json:"tool_calls"`
		}
		FinishReason string `json:"finish_reason"`
	}
}

// chunk is an event with a choice.
type chunk struct {
	at time.Duration
	// framing marks one that has only the role, or only the finish reason.
	framing bool
}

// stream gathers one reply.
type stream struct {
	// cutAt, if not 0, is when to stop reading.
	cutAt time.Duration

	chunks   []chunk
	text     strings.Builder
	usage    usage
	finished bool
}

// read takes server-sent events up to [DONE]. It calls heard for each line, which returns the time.
func (s *stream) read(body io.Reader, heard func() time.Duration) error {
	var at time.Duration
	events := sse.NewReader(body)
	events.OnLine = func() { at = heard() }
	for {
		data, err := events.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, sse.ErrReported):
			return fmt.Errorf("%w: %s", err, errorMessage(data))
		case errors.Is(err, sse.ErrTruncated):
			return err
		case err != nil:
			return fmt.Errorf("the stream broke: %w", withoutAddresses(err))
		}
		if err := s.take(data, at); err != nil {
			return err
		}
		if s.cutAt > 0 && at >= s.cutAt {
			s.finished = true
			return nil
		}
	}
}

// withoutAddresses lets failures on different connections count as one cause.
func withoutAddresses(err error) error {
	if socket, ok := errors.AsType[*net.OpError](err); ok {
		return socket.Err
	}
	return err
}

func (s *stream) take(data []byte, at time.Duration) error {
	var e event
	if json.Unmarshal(data, &e) != nil {
		return errors.New("the stream carried an event that is cut short or is no completion chunk")
	}
	if e.Error != nil || e.Object == "error" {
		return fmt.Errorf("the stream carried an error: %s", errorMessage(data))
	}
	if e.Usage != nil {
		s.usage = *e.Usage
	}
	if len(e.Choices) == 0 {
		return nil
	}
	choice := e.Choices[0]
	if choice.FinishReason == "error" || choice.FinishReason == "abort" {
		return fmt.Errorf("the stream finished with %s", choice.FinishReason)
	}
	text, delta := choice.Text+choice.Delta.Content, choice.Delta
	empty := text+delta.Reasoning+delta.ReasoningContent == "" && len(delta.ToolCalls) == 0
	s.finished = s.finished || choice.FinishReason != ""
	s.chunks = append(s.chunks, chunk{at, empty && (delta.Role != "" || s.finished)})
	s.text.WriteString(text)
	return nil
}

// record fills in the outcome of a stream that reached [DONE].
func (s *stream) record(o *measure.Outcome, wanted int) error {
	if len(s.chunks) == 0 {
		return errors.New("the stream had no tokens")
	}
	// A token may have no text, so a framing chunk is one if the server's count says so.
	last, tokens := s.chunks[len(s.chunks)-1], s.chunks
	if len(tokens) != s.usage.CompletionTokens {
		if tokens = slices.DeleteFunc(tokens, func(c chunk) bool { return c.framing }); len(tokens) == 0 {
			tokens = []chunk{last}
		}
	}
	count := cmp.Or(max(0, s.usage.CompletionTokens), len(tokens))
	if !s.finished && count < wanted {
		return errors.New("the stream ended early, with no finish reason")
	}
	o.TTFT, o.E2E, o.OutputTokens, o.Text = tokens[0].at, last.at, count, s.text.String()
	o.PromptTokens, o.CachedTokens = cmp.Or(s.usage.PromptTokens, o.PromptTokens), s.usage.Details.CachedTokens
	for i := 1; i < len(tokens); i++ {
		o.Gaps = append(o.Gaps, tokens[i].at-tokens[i-1].at)
	}
	return nil
}
