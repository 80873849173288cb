package openai

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/baton-serving/baton/internal/text/grammar"
	"github.com/baton-serving/baton/internal/text/toolcall"
)

// toolUse is what a request lets the model do with its tools.
type toolUse struct {
	// functions may be called. With none, the output is not searched for calls.
	functions []toolcall.Function
	// forced says that the output is nothing but calls, and named that the client chose which.
	forced, named bool
	parallel      bool
}

func readToolUse(f *fields, text *Text) toolUse {
	use := toolUse{functions: readFunctions(f), parallel: f.boolean("parallel_tool_calls", true)}
	if len(use.functions) > 0 && text.toolError != nil {
		f.invalid("tools", "need this model's template for tools, which cannot be used (%v)", text.toolError)
	}
	choice := "auto"
	use.named = f.kind("tool_choice") == jsonObject
	if use.named {
		choice = "required"
	} else if f.has("tool_choice") {
		choice = f.text("tool_choice")
	}
	switch use.forced = choice == "required"; {
	case choice == "none":
		return toolUse{}
	case choice != "auto" && !use.forced:
		f.invalid("tool_choice", `must be "none", "auto", "required" or a function, got %.40q`, choice)
	case use.forced && len(use.functions) == 0:
		f.invalid("tool_choice", "needs tools")
	case use.named:
		_, name := readFunction(f.object("tool_choice"))
		use.functions = slices.DeleteFunc(use.functions, func(other toolcall.Function) bool { return other.Name != name })
		use.parallel = false
		if len(use.functions) == 0 {
			f.invalid("tool_choice", "names %q, which is not among tools", name)
		}
	case !use.forced && len(use.functions) > 0 && !text.teachesTools:
		f.invalid("tool_choice", `"auto" needs a chat template that teaches Hermes or Llama 3 tool calls, and this model's does not; `+
			`use "required" or a named function, or serve another template with --chat-template`)
	}
	return use
}

func listTools(f *fields) []json.RawMessage {
	if !f.fits("tools", maxTemplateJSONBytes) {
		return nil
	}
	return f.list("tools", maxTools)
}

func readFunctions(f *fields) (functions []toolcall.Function) {
	for i, item := range listTools(f) {
		function, name := readFunction(f.asObject(fmt.Sprintf("tools[%d]", i), item))
		if slices.ContainsFunc(functions, func(other toolcall.Function) bool { return other.Name == name }) {
			function.invalid("name", "repeats that of an earlier tool")
		}
		parameters := slices.Clone(function.typed("parameters", jsonObject)) // or it would keep the whole body
		functions = append(functions, toolcall.Function{Name: name, Parameters: parameters})
	}
	return functions
}

// readFunction reads the frame that a tool, a tool choice and a call share.
func readFunction(f *fields) (function *fields, name string) {
	if kind := f.text("type"); kind != "" && kind != "function" {
		f.invalid("type", `%.40q is not supported; only "function" is`, kind)
	}
	f.require("function")
	function = f.object("function")
	if name = function.text("name"); name == "" || len(name) > maxToolNameBytes {
		function.invalid("name", "must have 1 to %d bytes", maxToolNameBytes)
	}
	return function, name
}

// constrain returns the output's format, given that of an answer with no calls.
func (u toolUse) constrain(answer format, text *Text) format {
	if len(u.functions) == 0 || !u.forced && answer.spec == "" {
		return answer
	}
	calls := text.toolFormat.Force(u.functions, u.parallel)
	if u.forced {
		return format{"tools", calls}
	}
	return format{answer.param, grammar.Either(answer.spec, calls)}
}
