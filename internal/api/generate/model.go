package generate

import (
	"github.com/baton-serving/baton/internal/api/modeltext"
	"github.com/baton-serving/baton/internal/request"
)

// Texts longer than the context may be counted or cut, up to these sizes.
const (
	maxTokenizeBytes  = 4 << 20
	maxTokenizeTokens = 1 << 18
)

// Model is one served model. It is not changed once it serves.
type Model struct {
	// Names are what clients may call it. The first labels replies.
	Names []string
	// Root is the hub name or folder that it was loaded from.
	Root   string
	Limits request.Limits
	// DefaultContext, if set, is how far prompt and output run when a request does
	// not say. It is below Limits where only some of a cluster's workers reach those.
	DefaultContext int
	Text           *modeltext.Text
	Generator      request.Generator
	// Larger, if set, serves the requests that are too long for this one. It is
	// another version of the model, which may make other tokens of the same text.
	Larger *Model
}

// room is how many tokens are left beside those taken, for a request that does not ask for a number.
func (m *Model) room(taken int) int {
	if taken < m.DefaultContext {
		return m.DefaultContext - taken
	}
	return m.Limits.Room(taken)
}

// mostPromptBytes is the size beyond which no text can fit the context.
func (m *Model) mostPromptBytes() int {
	return m.Limits.MaxModelLen * m.Text.Tokenizer.MaxTokenBytes()
}

// mostTokenizeBytes bounds a text that may be cut, or is only counted.
func (m *Model) mostTokenizeBytes() int {
	if m.Text.Tokenizer == nil {
		return 0
	}
	return max(maxTokenizeBytes, m.mostPromptBytes())
}

// MostTokens bounds a list of tokens that may be cut, or is only decoded.
func (m *Model) MostTokens() int { return max(maxTokenizeTokens, m.Limits.MaxModelLen) }

// BeyondContext is worded like Limits.Check, because clients match on it.
func (m *Model) BeyondContext(size int, unit request.Loggable) error {
	return request.Invalid(request.ContextParam, "this model's maximum context length is %d tokens, but the prompt has %d %s",
		m.Limits.MaxModelLen, size, unit)
}

// Tokenize returns the tokens that a job would make of a conversation or of one text, even beyond the context.
func (m *Model) Tokenize(in Input) (tokens []int32, err error) {
	var source modeltext.Prompt
	param, limit := "prompt", m.mostTokenizeBytes()
	if in.Conversation == nil {
		source.Text = in.Prompts[0].Text
	} else {
		param = in.Conversation.Param
		if source, err = m.Text.Render(in.Conversation, limit); err != nil {
			return nil, err
		}
	}
	if err := m.Text.NeedTokenizer(param); err != nil {
		return nil, err
	}
	if len(source.Text) > limit {
		return nil, request.Invalid(param, "%s has %d bytes; the limit is %d", request.Loggable(param), len(source.Text), limit)
	}
	return m.Text.Encode(source, in.AddSpecial), nil
}
