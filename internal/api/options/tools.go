package options

import (
	"bytes"
	"encoding/json"
	"iter"
	"slices"

	"github.com/baton-serving/baton/internal/api/fields"
	"github.com/baton-serving/baton/internal/api/generate"
	"github.com/baton-serving/baton/internal/api/modeltext"
	"github.com/baton-serving/baton/internal/text/output"
)

// Limits on tools, set well above real use. docs/api.md lists them.
const (
	MaxTools         = 1024
	maxToolNameBytes = 256
)

// EachTool yields the objects in the field tools.
func EachTool(f *fields.Reader) iter.Seq[*fields.Reader] {
	f.Fits("tools", modeltext.MaxTemplateJSONBytes)
	return f.Objects("tools", MaxTools)
}

// ToolName reads the field name of a tool, a call or a choice of a tool.
func ToolName(f *fields.Reader) string {
	name := f.Text("name")
	if name == "" || len(name) > maxToolNameBytes {
		f.Invalid("name", "must have 1 to %d bytes", maxToolNameBytes)
	}
	return name
}

// ToolList collects a request's tools.
type ToolList struct {
	Functions    []output.Function
	descriptions []string
}

// Add reads the description and the strictness of the function called name, and its schema from the field parameters.
func (l *ToolList) Add(f *fields.Reader, name, parameters string) {
	if len(l.Functions) == MaxTools {
		f.Invalid("name", "is one more than the limit of %d tools", MaxTools)
	}
	if slices.ContainsFunc(l.Functions, func(other output.Function) bool { return other.Name == name }) {
		f.Invalid("name", "repeats that of an earlier tool")
	}
	schema := slices.Clone(f.Typed(parameters, fields.Object)) // or it would keep the whole body
	l.Functions = append(l.Functions, output.Function{Name: name, Parameters: schema, Strict: f.Boolean("strict", false)})
	l.descriptions = append(l.descriptions, f.Text("description"))
}

// Introduce puts text before the description of the function at index, if there is one. Templates have no place for what describes a group.
func (l *ToolList) Introduce(index int, text string) {
	if index < len(l.descriptions) {
		l.descriptions[index] = modeltext.Joined(text, l.descriptions[index]).Text
	}
}

// ForTemplate returns the tools as OpenAI's chat spells them, which is what templates read, or nil if there are none.
func (l *ToolList) ForTemplate() json.RawMessage {
	type function struct {
		Name        string          `json:"name"`
		Description string          `json:"description"`
		Parameters  json.RawMessage `json:"parameters"`
	}
	type tool struct {
		Type     string   `json:"type"`
		Function function `json:"function"`
	}
	if len(l.Functions) == 0 {
		return nil
	}
	tools := make([]tool, len(l.Functions))
	for i, f := range l.Functions {
		if f.Parameters == nil {
			f.Parameters = []byte(`{"type":"object","properties":{}}`)
		}
		tools[i] = tool{"function", function{f.Name, l.descriptions[i], f.Parameters}}
	}
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false) // escapes could make a schema six times its limit
	_ = encoder.Encode(tools)    // the schemas are valid JSON
	return data.Bytes()
}

var toolChoices = map[string]generate.ToolChoice{"required": generate.MustCall, "none": generate.MustNotCall}

// OpenAIToolChoice reads tool_choice and parallel_tool_calls. Chat and Responses differ only in that
// chat puts an object's details in a member named after its type, which details looks into.
func OpenAIToolChoice(f *fields.Reader, details func(f *fields.Reader, kind string) *fields.Reader) (tools generate.Tools, named bool) {
	tools.Single = !f.Boolean("parallel_tool_calls", true)
	if f.Kind("tool_choice") != fields.Object {
		tools.Choice = toolChoices[f.OneOf("tool_choice", "none", "auto", "required")]
		return tools, false
	}
	choice := f.Object("tool_choice")
	if choice.OneOf("type", "function", "allowed_tools") != "allowed_tools" {
		return generate.Tools{Choice: generate.MustCall, Only: []string{ToolName(details(choice, "function"))}, Single: true}, true
	}
	allowed := details(choice, "allowed_tools")
	tools.Choice = toolChoices[allowed.OneOf("mode", "auto", "required")]
	for tool := range allowed.Objects("tools", MaxTools) {
		tool.OneOf("type", "function")
		tools.Only = append(tools.Only, ToolName(details(tool, "function")))
	}
	if tools.Only == nil {
		allowed.Invalid("tools", "must name at least one function")
	}
	return tools, false
}
