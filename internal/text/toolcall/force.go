package toolcall

import (
	"encoding/json"
	"fmt"

	"github.com/baton-serving/baton/internal/text/grammar"
)

// Function is a tool that a model may call.
type Function struct {
	Name string
	// Parameters is a JSON Schema. Empty or null means that there are none.
	Parameters json.RawMessage
}

// Force returns the outputs that are one call to any of functions, or with
// parallel one or more, spelled as the format's chat templates spell them. Pass
// all tools for tool_choice "required" and one for a named function. A Parser
// reads the result; grammar.Compile reports faults in the schemas.
func (f Format) Force(functions []Function, parallel bool) grammar.Spec {
	before, argumentsKey, after, separator := openTag+"\n", "arguments", "\n"+closeTag, "\n"
	if f == Llama3 {
		before, argumentsKey, after, separator = "", "parameters", "", "; "
	}
	options := make([]grammar.Spec, len(functions))
	for i, function := range functions {
		name, _ := json.Marshal(function.Name) // strings always encode
		options[i] = grammar.Sequence(
			grammar.Literal(fmt.Sprintf(`%s, "%s": `, name, argumentsKey)),
			grammar.ObjectSchema(fmt.Sprintf("tools[%s].function.parameters", name), function.schema()),
		)
	}
	call := grammar.Sequence(grammar.Literal(before+`{"name": `), grammar.Either(options...), grammar.Literal("}"+after))
	if parallel {
		return grammar.Repeat(call, grammar.Literal(separator))
	}
	return call
}

func (f Function) schema() []byte {
	if len(f.Parameters) == 0 || string(f.Parameters) == "null" {
		return []byte(`{"properties":{}}`)
	}
	return f.Parameters
}
