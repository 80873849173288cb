package anthropic

import (
	"slices"
	"strings"

	"github.com/baton-serving/baton/internal/api/fields"
	"github.com/baton-serving/baton/internal/api/modeltext"
	"github.com/baton-serving/baton/internal/api/options"
)

// billingHeader starts a system block that Claude Code sends for Anthropic's accounting. It
// differs between requests, so in the prompt it would keep every one from the prefix cache.
const billingHeader = "x-anthropic-billing-header"

// failedPrefix tells the model what is_error says, for which templates have no place.
const failedPrefix = "Error: "

func readConversation(f *fields.Reader) *modeltext.Conversation {
	c := options.Conversation(f, "messages")
	var turns options.Turns
	for message := range f.Objects("messages", options.MaxMessages) {
		message.Require("role")
		message.Require("content")
		switch message.OneOf("role", modeltext.User, modeltext.Assistant, modeltext.System) {
		case modeltext.Assistant:
			readAssistant(message, &turns)
		case modeltext.System:
			turns.Add(readSystem(message, "content"))
		default:
			readUser(message, &turns)
		}
		if turns.Len() > options.MaxMessages {
			f.Invalid("messages", "have more than the limit of %d messages and tool results", options.MaxMessages)
		}
	}
	c.Messages = turns.Messages()
	options.CheckMessages(f, c)
	// An assistant's text at the end is the start of the answer.
	if last := len(c.Messages) - 1; last >= 0 && c.Messages[last].Role == modeltext.Assistant && c.Messages[last].ToolCalls == nil && !f.Has("add_generation_prompt") {
		c.Ending = modeltext.Continue
	}
	if system := readSystem(f, "system"); system.Content.Text != "" {
		c.Messages = slices.Insert(c.Messages, 0, system)
	}
	return c
}

func readSystem(f *fields.Reader, name string) modeltext.Message {
	texts := options.Texts(f, name, "text")
	for i, text := range texts {
		if strings.HasPrefix(text, billingHeader) {
			_, texts[i], _ = strings.Cut(text, "\n")
		}
	}
	return modeltext.Message{Role: modeltext.System, Content: modeltext.Joined(texts...)}
}

func readAssistant(f *fields.Reader, turns *options.Turns) {
	if f.Kind("content") != fields.Array {
		turns.Say(f.Text("content"))
		return
	}
	for block := range f.Objects("content", options.MaxContentParts) {
		switch block.Text("type") {
		case "thinking":
			turns.Reason(block.Text("thinking"))
		case "redacted_thinking": // which only Anthropic can read
		case "tool_use":
			turns.Call(modeltext.NewPastCall(block.Text("id"), options.ToolName(block), options.PastArguments(block, "input")))
		default:
			turns.Say(options.PartText(block, "text"))
		}
	}
}

// readUser gives each tool's result a message of its own, before what the user says.
func readUser(f *fields.Reader, turns *options.Turns) {
	if f.Kind("content") != fields.Array {
		turns.Add(modeltext.Message{Role: modeltext.User, Content: modeltext.Joined(f.Text("content"))})
		return
	}
	var texts []string
	results := 0
	for block := range f.Objects("content", options.MaxContentParts) {
		if block.Text("type") != "tool_result" {
			texts = append(texts, options.PartText(block, "text"))
			continue
		}
		result := modeltext.Joined(options.Texts(block, "content", "text")...)
		if block.Boolean("is_error", false) {
			result.Text = failedPrefix + strings.TrimPrefix(result.Text, failedPrefix)
		}
		turns.Add(modeltext.Message{Role: modeltext.Tool, ToolCallID: block.Text("tool_use_id"), Content: result})
		results++
	}
	if len(texts) > 0 || results == 0 {
		turns.Add(modeltext.Message{Role: modeltext.User, Content: modeltext.Joined(texts...)})
	}
}
