package openai

import (
	"cmp"
	"net/http"

	"github.com/baton-serving/baton/internal/api/fields"
	"github.com/baton-serving/baton/internal/api/generate"
	"github.com/baton-serving/baton/internal/api/modeltext"
	"github.com/baton-serving/baton/internal/api/options"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/text/output"
)

var unsupportedMessageFields = []fields.Unsupported{fields.Only("audio"), fields.Only("function_call"), fields.Only("tools", fields.EmptyArray)}

// ReadChat reads a body of /v1/chat/completions.
func ReadChat(f *fields.Reader, header http.Header, model *generate.Model) (generate.Request, generate.Encoder) {
	req, shared := readShared(f, header, model)
	req.IDPrefix = "chatcmpl-"
	req.Sampling.Logprobs, req.Sampling.TopLogprobs = f.Boolean("logprobs", false), int(f.Integer("top_logprobs", 0, 0, request.MaxTopLogprobs))
	if req.Sampling.TopLogprobs > 0 && !req.Sampling.Logprobs {
		f.Invalid("top_logprobs", "needs logprobs to be true")
	}
	readMaxTokens(f, &req, false)
	readPromptLogprobs(f, &req, !req.Stream)

	e := &chatEncoder{encoder: shared}
	e.object, e.chunkObject, e.addChoice = "chat.completion", "chat.completion.chunk", e.add
	req.Tools, e.namedTool = options.OpenAIToolChoice(f, details)
	req.Input, req.Tools.Functions = readConversation(f)
	return req, e
}

// details returns the member that is named after an object's type.
func details(f *fields.Reader, kind string) *fields.Reader {
	f.OneOf("type", kind, "")
	f.Require(kind)
	return f.Object(kind)
}

func readConversation(f *fields.Reader) (generate.Input, []output.Function) {
	c := options.Conversation(f, "messages")
	c.Effort = options.Effort(f, "reasoning_effort")
	for message := range f.Objects("messages", options.MaxMessages) {
		c.Messages = append(c.Messages, readMessage(message))
	}
	options.CheckMessages(f, c)
	var tools options.ToolList
	for tool := range options.EachTool(f) {
		function := details(tool, "function")
		tools.Add(function, options.ToolName(function), "parameters")
		c.Tools = f.Raw("tools")
	}
	// The template writes the special tokens itself.
	return generate.Input{Conversation: c, AddSpecial: f.Boolean("add_special_tokens", false)}, tools.Functions
}

func readMessage(f *fields.Reader) modeltext.Message {
	f.Refuse(unsupportedMessageFields...)
	m := modeltext.Message{
		Role: f.Text("role"), Name: f.Text("name"), ToolCallID: f.Text("tool_call_id"), Task: f.Text("task"),
		Reasoning: cmp.Or(f.Text("reasoning"), f.Text("reasoning_content")),
	}
	if m.Role == "" {
		f.Invalid("role", "is required")
	}
	if m.Role != modeltext.Assistant {
		f.Require("content")
	}
	m.Content = readContent(f)
	if m.Role == modeltext.Assistant && m.Content.Text == "" && f.Kind("refusal") == fields.String {
		m.Content = modeltext.Content{Text: f.Text("refusal")}
	}
	for call := range f.Objects("tool_calls", options.MaxTools) {
		function := details(call, "function")
		m.ToolCalls = append(m.ToolCalls, modeltext.NewPastCall(call.Text("id"), options.ToolName(function), options.PastArguments(function, "arguments")))
	}
	return m
}

// readContent reads a string, or text parts.
func readContent(f *fields.Reader) modeltext.Content {
	if f.Kind("content") != fields.Array {
		return modeltext.Content{Text: f.Text("content"), Absent: !f.Has("content")}
	}
	var texts []string
	frameBytes := len(f.Raw("content"))
	for part := range f.Objects("content", options.MaxContentParts) {
		texts = append(texts, options.PartText(part, "text"))
		frameBytes -= len(part.Raw("text"))
	}
	c := modeltext.Joined(texts...)
	c.Parts, c.FrameBytes = f.Raw("content"), frameBytes
	return c
}
