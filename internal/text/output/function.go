package output

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/baton-serving/baton/internal/text/grammar"
)

// Function is a tool that a model may call.
type Function struct {
	Name string
	// Parameters is a JSON Schema. Empty or null means that there are none.
	Parameters json.RawMessage
	// Strict holds its calls to Parameters even where the model is free not to call it.
	Strict bool
}

func (f Function) schema() []byte {
	if len(f.Parameters) == 0 || string(f.Parameters) == "null" {
		return []byte(`{"properties":{}}`)
	}
	return f.Parameters
}

// catalog is one parser's view of the functions. It reads a schema when that is first needed.
type catalog struct {
	list       []Function
	parameters map[int]*grammar.Parameters // by index, which is -1 for an unknown function
}

func (c *catalog) index(name string) int {
	return slices.IndexFunc(c.list, func(f Function) bool { return f.Name == name })
}

func (c *catalog) has(name string) bool { return c.index(name) >= 0 }

func (c *catalog) hasPrefix(prefix string) bool {
	return slices.ContainsFunc(c.list, func(f Function) bool { return strings.HasPrefix(f.Name, prefix) })
}

func (c *catalog) parametersOf(name string) *grammar.Parameters {
	i := c.index(name)
	if c.parameters[i] == nil {
		schema := []byte("{}")
		if i >= 0 {
			schema = c.list[i].schema()
		}
		c.parameters[i] = grammar.ReadParameters(schema)
	}
	return c.parameters[i]
}

// refusesStrings reports whether a member cannot be a string. Only then does Value read Python's constants.
func refusesStrings(parameters *grammar.Parameters, name string) bool {
	return string(parameters.Value(name, "None")) == "null"
}

// typedValue is Value, and also reads the lists and dicts that some templates write as Python does.
func typedValue(parameters *grammar.Parameters, name, text string) []byte {
	value := parameters.Value(name, text)
	if value[0] != '"' || !refusesStrings(parameters, name) {
		return value
	}
	if translated, ok := pythonAsJSON(text); ok {
		return parameters.Value(name, translated)
	}
	return value
}
