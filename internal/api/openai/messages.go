package openai

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
)

// templateMessage is a message as a chat template sees it.
type templateMessage struct {
	Role string `json:"role"`
	// Content is content in the form that the template reads.
	Content    any        `json:"content"`
	Name       string     `json:"name,omitempty"`
	ToolCalls  []pastCall `json:"tool_calls,omitempty"`
	ToolCallID string     `json:"tool_call_id,omitempty"`
	Reasoning  string     `json:"reasoning,omitempty"`
	Task       string     `json:"task,omitempty"`

	content content
}

// conversation is what a chat template is given.
type conversation struct {
	messages            []templateMessage
	tools               json.RawMessage
	kwargs              json.RawMessage
	addGenerationPrompt bool
}

func readConversation(f *fields) conversation {
	c := conversation{
		messages:            readMessages(f),
		kwargs:              f.typed("chat_template_kwargs", jsonObject),
		addGenerationPrompt: f.boolean("add_generation_prompt", true),
	}
	f.fits("chat_template_kwargs", maxTemplateJSONBytes)
	if size := argumentBytes(c.messages); size > maxTemplateJSONBytes {
		f.invalid("messages", "have %d bytes of arguments in tool_calls; the limit is %d", size, maxTemplateJSONBytes)
	}
	// Templates take an empty list for a reason to explain tools.
	if len(listTools(f)) > 0 {
		c.tools = f.values["tools"]
	}
	return c
}

func argumentBytes(messages []templateMessage) (size int) {
	for _, m := range messages {
		for _, call := range m.ToolCalls {
			size += len(call.Function.Arguments)
		}
	}
	return size
}

func (c conversation) textBytes() (size int) {
	for _, m := range c.messages {
		size += len(m.content.text)
	}
	return size
}

// openTurn returns the last message if the reply speaks in the same role.
func (c conversation) openTurn() string {
	if last := len(c.messages) - 1; last >= 0 && (!c.addGenerationPrompt || c.messages[last].Role == "assistant") {
		return c.messages[last].content.text
	}
	return ""
}

func readMessages(f *fields) []templateMessage {
	f.require("messages")
	items := f.list("messages", maxMessages)
	if len(items) == 0 {
		f.invalid("messages", "must have at least one message")
	}
	messages := make([]templateMessage, len(items))
	for i := 0; i < len(items) && f.err() == nil; i++ {
		messages[i] = readMessage(f.asObject(fmt.Sprintf("messages[%d]", i), items[i]))
	}
	return messages
}

func readMessage(f *fields) templateMessage {
	refuseUnsupported(f, unsupportedMessageFields...)
	role := f.text("role")
	if role == "" {
		f.invalid("role", "is required")
	}
	if role != "assistant" {
		f.require("content")
	}
	said := readContent(f)
	if role == "assistant" && said.text == "" && f.kind("refusal") == jsonString {
		said = content{text: f.text("refusal")}
	}
	return templateMessage{
		Role:       role,
		content:    said,
		Name:       f.text("name"),
		ToolCalls:  readPastCalls(f),
		ToolCallID: f.text("tool_call_id"),
		Task:       f.text("task"),
		Reasoning:  cmp.Or(f.text("reasoning"), f.text("reasoning_content")),
	}
}

// pastCall is a call in the conversation, as a chat template sees it.
type pastCall struct {
	ID       string `json:"id,omitempty"`
	Type     string `json:"type"`
	Function struct {
		Name      string          `json:"name"`
		Arguments json.RawMessage `json:"arguments"`
	} `json:"function"`
}

func readPastCalls(message *fields) (calls []pastCall) {
	for i, item := range message.list("tool_calls", maxTools) {
		f := message.asObject(fmt.Sprintf("tool_calls[%d]", i), item)
		function, name := readFunction(f)
		call := pastCall{ID: f.text("id"), Type: "function"}
		call.Function.Name, call.Function.Arguments = name, readPastArguments(function)
		calls = append(calls, call)
	}
	return calls
}

// readPastArguments returns the object that templates expect. As in vLLM, text
// that is no object counts as an empty one: a model may have written it, and a
// refusal would end the conversation for good.
func readPastArguments(function *fields) json.RawMessage {
	if function.kind("arguments") == jsonObject {
		return function.values["arguments"]
	}
	text := bytes.TrimSpace([]byte(function.text("arguments")))
	if kindOf(text) != jsonObject || nestedTooDeep(text) || !json.Valid(text) {
		return json.RawMessage("{}")
	}
	return text
}
