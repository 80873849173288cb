package modeltext

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/text/output"
)

// MaxTemplateJSONBytes bounds each kind of JSON that is parsed value by value for
// a chat template: tools, its arguments, and those of past calls. It is about a million tokens.
const MaxTemplateJSONBytes = 4 << 20

// The roles that the front end knows. A chat may have others, for its template.
const (
	System    = "system"
	Developer = "developer"
	User      = "user"
	Assistant = "assistant"
	Tool      = "tool"
)

// Ending says what a prompt has after the last message's text.
type Ending int

const (
	// NewTurn closes that message and opens the assistant's.
	NewTurn Ending = iota
	// Closed only closes it.
	Closed
	// Continue leaves it open.
	Continue
)

// NoEffort is the reasoning effort that turns reasoning off.
const NoEffort = "none"

// Conversation is what a chat template is given.
type Conversation struct {
	// Param is the request's field for the messages, which errors name.
	Param    string
	Messages []Message
	// Tools is an array in the form of OpenAI's chat, or nil. Templates would take an empty one for a reason to explain tools.
	Tools json.RawMessage
	// Kwargs is an object of further variables, or nil.
	Kwargs json.RawMessage
	Ending Ending
	// Effort is one of OpenAI's levels of reasoning effort, or empty.
	Effort string
	// Think asks for reasoning, at any effort, of a model whose default may be not to.
	Think bool
}

// Message is one turn.
type Message struct {
	Role       string     `json:"role"`
	Content    Content    `json:"-"`
	Name       string     `json:"name,omitempty"`
	ToolCalls  []PastCall `json:"tool_calls,omitempty"`
	ToolCallID string     `json:"tool_call_id,omitempty"`
	Reasoning  string     `json:"reasoning,omitempty"`
	Task       string     `json:"task,omitempty"`
}

// templateMessage is a message as a chat template sees it. Its keys are in the usual order, since some templates print them.
type templateMessage struct {
	Role    string `json:"role"`
	Content any    `json:"content"`
	*Message
}

// PastCall is a call in the conversation.
type PastCall struct {
	ID       string `json:"id,omitempty"`
	Type     string `json:"type"`
	Function struct {
		Name      string          `json:"name"`
		Arguments json.RawMessage `json:"arguments"`
	} `json:"function"`
}

// NewPastCall takes arguments that are a JSON object.
func NewPastCall(id, name string, arguments json.RawMessage) PastCall {
	call := PastCall{ID: id, Type: "function"}
	call.Function.Name, call.Function.Arguments = name, arguments
	return call
}

// TextBytes is the size of what the messages say, and so about the least that the prompt has.
func (c *Conversation) TextBytes() (size int) {
	for _, m := range c.Messages {
		size += len(m.Content.Text)
	}
	return size
}

// OpenTurn returns the last message's text if the reply speaks in the same role.
func (c *Conversation) OpenTurn() string {
	if last := len(c.Messages) - 1; last >= 0 && (c.Ending != NewTurn || c.Messages[last].Role == Assistant) {
		return c.Messages[last].Content.Text
	}
	return ""
}

func (c *Conversation) invalid(format string, args ...any) error {
	return request.Invalid(c.Param, "%s "+format, append([]any{request.Loggable(c.Param)}, args...)...)
}

// thinkingKwargs has the variables by which templates set the effort, or switch reasoning.
func (c *Conversation) thinkingKwargs() json.RawMessage {
	if c.Effort == "" && !c.Think {
		return nil
	}
	kwargs, _ := json.Marshal(struct { // strings and booleans always encode
		Effort   string `json:"reasoning_effort,omitempty"`
		Enable   bool   `json:"enable_thinking"`
		Thinking bool   `json:"thinking"`
	}{c.Effort, c.Effort != NoEffort, c.Effort != NoEffort})
	return kwargs
}

// templateMessages returns the messages in the roles and forms that the template reads.
func (t *Text) templateMessages(c *Conversation) (json.RawMessage, error) {
	messages, withTools := c.Messages, c.Tools != nil
	if t.losesInstructions(messages, withTools) {
		messages = withInstructionsFirst(messages)
	}
	var frames, arguments int
	shown := make([]templateMessage, len(messages))
	for i, m := range messages {
		for _, call := range m.ToolCalls {
			arguments += len(call.Function.Arguments)
		}
		if arguments <= MaxTemplateJSONBytes && !t.template.ShowsCalls(withTools) {
			m.Content = t.contentWithCalls(&m)
		}
		content, frameBytes := m.Content.in(t.contentForm(m.Role, withTools))
		shown[i] = templateMessage{m.Role, content, &messages[i]}
		frames += frameBytes
	}
	switch {
	case frames > MaxTemplateJSONBytes:
		return nil, c.invalid("have %d bytes of content parts beside their texts; the limit is %d", frames, MaxTemplateJSONBytes)
	case arguments > MaxTemplateJSONBytes:
		return nil, c.invalid("have %d bytes of arguments in tool calls; the limit is %d", arguments, MaxTemplateJSONBytes)
	}
	return json.Marshal(shown)
}

// contentWithCalls is for a template that leaves calls out. A model that cannot see its call makes it again.
func (t *Text) contentWithCalls(m *Message) Content {
	calls := make([]output.PastCall, len(m.ToolCalls))
	for i, call := range m.ToolCalls {
		calls[i] = output.PastCall{Name: call.Function.Name, Arguments: call.Function.Arguments}
	}
	if spelled := t.Format.Spell(calls); spelled != "" {
		return Content{Text: m.Content.Text + spelled}
	}
	return m.Content
}

func (m *Message) instructs() bool { return m.Role == System || m.Role == Developer }

// losesInstructions reports whether the template would drop or refuse one of the system's or the developer's messages.
func (t *Text) losesInstructions(messages []Message, withTools bool) bool {
	for i, m := range messages {
		if m.Role == Developer && !t.template.KnowsDeveloper(withTools) || i > 0 && m.instructs() && !t.template.ShowsLater(m.Role, withTools) {
			return true
		}
	}
	return false
}

// withInstructionsFirst joins all instructions in a system message at the start, the one place where all templates read them.
func withInstructionsFirst(messages []Message) []Message {
	var instructions []string
	for _, m := range messages {
		if m.instructs() && m.Content.Text != "" {
			instructions = append(instructions, m.Content.Text)
		}
	}
	turns := slices.DeleteFunc(slices.Clone(messages), func(m Message) bool { return m.instructs() })
	return slices.Insert(turns, 0, Message{Role: System, Content: Content{Text: strings.Join(instructions, "\n\n")}})
}
