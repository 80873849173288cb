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
