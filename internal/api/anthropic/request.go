// Package anthropic is the dialect of Anthropic's Messages API. It only parses requests
// and encodes replies; package generate does the rest.
package anthropic

import (
	"math"
	"net/http"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/api/fields"
	"github.com/baton-serving/baton/internal/api/generate"
	"github.com/baton-serving/baton/internal/api/modeltext"
	"github.com/baton-serving/baton/internal/api/options"
	"github.com/baton-serving/baton/internal/text/output"
)

var unsupportedFields = []fields.Unsupported{
	fields.Only("container"),
	fields.Only("mcp_servers", fields.EmptyArray),
	fields.Only("stop", fields.EmptyArray),
}

// RefuseState records a fault if a body needs earlier messages to be stored.
func RefuseState(f *fields.Reader) {
	if f.Has("thread") {
		refusal := exchange.Errorf(http.StatusBadRequest, "thread is not supported, since this server stores no messages; send the whole history")
		refusal.Param = new("thread")
		refusal.Reason = "thread_unsupported_request" // on which Anthropic's SDKs do just that
		f.Fail(refusal)
	}
}

// Read reads a body of /v1/messages.
func Read(f *fields.Reader, header http.Header, model *generate.Model) (generate.Request, generate.Encoder) {
	RefuseState(f)
	req := options.Read(f, header, model)
	req.IDPrefix = "msg_"
	f.Require("max_tokens")
	// Here it is a ceiling, which clients set far above what a small context has room for.
	req.DefaultMaxTokens = int(f.Integer("max_tokens", 1, 1, math.MaxInt32))
	req.StopStrings = options.StopStrings(f, "stop_sequences", model.Text)
	req.Format = options.Format(f, readFormat(f))
	if thinking := f.Object("thinking"); thinking.Text("type") == "enabled" {
		thinking.Require("budget_tokens")
		req.ThinkingBudget = int(thinking.Integer("budget_tokens", 0, 0, math.MaxInt32))
	}
	req.Tools = readToolChoice(f.Object("tool_choice"))
	req.Input, req.Tools.Functions = readInput(f)
	return req, new(encoder)
}

// CountTokens answers /v1/messages/count_tokens.
func CountTokens(f *fields.Reader, model *generate.Model) (any, error) {
	RefuseState(f)
	f.Refuse(options.Unsupported...)
	in, _ := readInput(f)
	if err := f.Err(); err != nil {
		return nil, err
	}
	tokens, err := model.Tokenize(in)
	return map[string]int{"input_tokens": len(tokens)}, err
}

// readFormat also takes the name that the field had in its beta.
func readFormat(f *fields.Reader) generate.Format {
	if config := f.Object("output_config"); config.Has("format") {
		return generate.Format{Param: "output_config.format", Spec: options.TypedFormat(config.Object("format"), "")}
	}
	return generate.Format{Param: "output_format", Spec: options.TypedFormat(f.Object("output_format"), "")}
}

func readToolChoice(f *fields.Reader) generate.Tools {
	tools := generate.Tools{Single: f.Boolean("disable_parallel_tool_use", false)}
	switch f.OneOf("type", "auto", "any", "tool", "none") {
	case "any":
		tools.Choice = generate.MustCall
	case "tool":
		tools = generate.Tools{Choice: generate.MustCall, Only: []string{options.ToolName(f)}, Single: true}
	case "none":
		tools.Choice = generate.MustNotCall
	}
	return tools
}

// readInput reads all that the prompt depends on.
func readInput(f *fields.Reader) (generate.Input, []output.Function) {
	f.Refuse(unsupportedFields...)
	f.Refuse(options.ChatOnly...)
	refuseEdits(f.Object("context_management"))
	c := readConversation(f)
	c.Effort = options.Effort(f.Object("output_config"), "effort")
	switch f.Object("thinking").OneOf("type", "enabled", "adaptive", "between_tools", "disabled") {
	case "disabled":
		c.Effort = modeltext.NoEffort
	case "":
	default:
		c.Think = true
	}
	var tools options.ToolList
	for tool := range options.EachTool(f) {
		if kind := tool.Text("type"); kind != "" && kind != "custom" {
			tool.Invalid("type", "%.40q is not supported: this server has no built-in tools, and takes only those with an input_schema", kind)
		}
		tools.Add(tool, options.ToolName(tool), "input_schema")
	}
	c.Tools = tools.ForTemplate()
	return generate.Input{Conversation: c}, tools.Functions
}

// refuseEdits lets through only an edit of the history that keeps all of it.
func refuseEdits(f *fields.Reader) {
	const mostEdits = 64
	for edit := range f.Objects("edits", mostEdits) {
		if fields.Only("keep", "all", map[string]any{"type": "all"}).Matters(edit.Raw("keep")) || !edit.Has("keep") {
			edit.Invalid("type", "%.40q is not supported, since this server does not edit a history; leave it out", edit.Text("type"))
		}
	}
}
