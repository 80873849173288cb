package options

import (
	"strings"

	"github.com/baton-serving/baton/internal/api/modeltext"
)

// Turns builds messages from the blocks or items of a dialect that lists reasoning, text
// and calls apart. Those that come in a row are one turn of the assistant's, as it wrote them.
type Turns struct {
	messages []modeltext.Message
	// open says that the assistant's turn, whose parts follow, is not yet among messages.
	open             bool
	reasoning, texts []string
	calls            []modeltext.PastCall
}

// Reason adds to the assistant's reasoning.
func (t *Turns) Reason(text string) {
	if text != "" {
		t.open, t.reasoning = true, append(t.reasoning, text)
	}
}

// Say adds to the assistant's content.
func (t *Turns) Say(text string) { t.open, t.texts = true, append(t.texts, text) }

// Call adds to the assistant's calls.
func (t *Turns) Call(call modeltext.PastCall) { t.open, t.calls = true, append(t.calls, call) }

// Add ends the assistant's turn, and adds somebody else's message.
func (t *Turns) Add(m modeltext.Message) { t.messages = append(t.Messages(), m) }

// Len counts the messages that have ended.
func (t *Turns) Len() int { return len(t.messages) }

// Messages ends the assistant's turn, and returns all messages.
func (t *Turns) Messages() []modeltext.Message {
	if t.open {
		// The pieces are joined as a chat's reply joins them, so a history makes the same prompt in every dialect.
		*t = Turns{messages: append(t.messages, modeltext.Message{
			Role: modeltext.Assistant, Reasoning: strings.Join(t.reasoning, ""), ToolCalls: t.calls,
			Content: modeltext.Content{Text: strings.Join(t.texts, ""), Absent: t.texts == nil},
		})}
	}
	return t.messages
}
