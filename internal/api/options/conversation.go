package options

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/baton-serving/baton/internal/api/fields"
	"github.com/baton-serving/baton/internal/api/modeltext"
)

// Limits on a conversation, set well above real use. docs/api.md lists them.
const (
	MaxMessages     = 16384
	MaxContentParts = 4096
)

// Conversation returns one with the template's variables, and no messages yet. Those are in the field param.
func Conversation(f *fields.Reader, param string) *modeltext.Conversation {
	f.Require(param)
	f.Fits("chat_template_kwargs", modeltext.MaxTemplateJSONBytes)
	c := &modeltext.Conversation{Param: param, Kwargs: f.Typed("chat_template_kwargs", fields.Object)}
	continues := f.Boolean("continue_final_message", false)
	switch newTurn := f.Boolean("add_generation_prompt", !continues); {
	case continues && newTurn:
		f.Invalid("continue_final_message", "cannot be combined with add_generation_prompt")
	case continues:
		c.Ending = modeltext.Continue
	case !newTurn:
		c.Ending = modeltext.Closed
	}
	return c
}

// CheckMessages refuses a conversation that is empty, has too many calls in a turn, or cannot be continued.
func CheckMessages(f *fields.Reader, c *modeltext.Conversation) {
	switch {
	case len(c.Messages) == 0:
		f.Invalid(c.Param, "must have at least one message")
	case slices.ContainsFunc(c.Messages, func(m modeltext.Message) bool { return len(m.ToolCalls) > MaxTools }):
		f.Invalid(c.Param, "must not have more than the limit of %d calls in one turn", MaxTools)
	case c.Ending == modeltext.Continue && c.Messages[len(c.Messages)-1].ToolCalls != nil:
		f.Invalid("continue_final_message", "cannot continue a message that has tool calls, since they follow its text")
	}
}

// Effort reads a level of reasoning effort.
func Effort(f *fields.Reader, name string) string {
	return f.OneOf(name, modeltext.NoEffort, "minimal", "low", "medium", "high", "xhigh", "max")
}

// PastArguments reads a call's arguments, as an object or as JSON text.
func PastArguments(f *fields.Reader, name string) json.RawMessage {
	if f.Kind(name) == fields.Object {
		return f.Raw(name)
	}
	return ArgumentsOf(f.Text(name))
}

// ArgumentsOf returns the object that templates expect. As in vLLM, text that is no object counts
// as an empty one: a model may have written it, and a refusal would end the conversation for good.
func ArgumentsOf(text string) json.RawMessage {
	if trimmed := bytes.TrimSpace([]byte(text)); fields.IsObject(trimmed) {
		return trimmed
	}
	return json.RawMessage("{}")
}

// Texts reads a string, or an array of parts that are of one of the given types and have a text.
func Texts(f *fields.Reader, name string, types ...string) (texts []string) {
	if f.Kind(name) != fields.Array {
		return []string{f.Text(name)}
	}
	for part := range f.Objects(name, MaxContentParts) {
		texts = append(texts, PartText(part, types...))
	}
	return texts
}

// PartText returns the text of a part, which must be of one of the given types.
func PartText(part *fields.Reader, types ...string) string {
	part.Require("type")
	part.OneOf("type", types...)
	if part.Text("type") == "refusal" {
		return part.Text("refusal")
	}
	part.Require("text")
	return part.Text("text")
}
