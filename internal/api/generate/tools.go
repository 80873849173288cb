package generate

import (
	"slices"

	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/text/output"
)

// ToolChoice says whether the model calls tools.
type ToolChoice int

// The choices.
const (
	MayCall ToolChoice = iota
	MustCall
	MustNotCall
)

// Tools is what a request lets the model do with its tools.
type Tools struct {
	Functions []output.Function
	Choice    ToolChoice
	// Only, if set, names the functions that may be called. The prompt still shows them all.
	Only []string
	// Single keeps only the first call.
	Single bool
}

// callable returns the functions that may be called. With none, the output is not searched for calls.
func (t Tools) callable(format *output.Format) ([]output.Function, error) {
	switch {
	case t.Choice == MustNotCall:
		return nil, nil
	case t.Choice == MustCall && len(t.Functions) == 0:
		return nil, request.Invalid("tool_choice", "tool_choice needs tools")
	case t.Choice == MayCall && len(t.Functions) > 0 && !format.TeachesTools():
		return nil, request.Invalid("tool_choice", `tool_choice "auto" needs a chat template that teaches a known format of tool calls, and this model's does not; `+
			`force a call, name the format with --tool-call-parser, or serve another template with --chat-template`)
	case t.Only == nil:
		return t.Functions, nil
	}
	for _, name := range t.Only {
		if !slices.ContainsFunc(t.Functions, func(f output.Function) bool { return f.Name == name }) {
			return nil, request.Invalid("tool_choice", "tool_choice names %q, which is not among tools", name)
		}
	}
	return slices.DeleteFunc(slices.Clone(t.Functions), func(f output.Function) bool { return !slices.Contains(t.Only, f.Name) }), nil
}
