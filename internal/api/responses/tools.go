package responses

import (
	"github.com/baton-serving/baton/internal/api/fields"
	"github.com/baton-serving/baton/internal/api/options"
)

// toolName is how a client names a function. Templates know no namespaces, so the model sees the two joined.
type toolName struct{ namespace, name string }

func (n toolName) joined() string {
	if n.namespace == "" {
		return n.name
	}
	return n.namespace + "__" + n.name
}

type toolList struct {
	options.ToolList
	// namespaced has the functions that are in a namespace, by their joined names.
	namespaced map[string]toolName
}

func readTools(f *fields.Reader) *toolList {
	tools := &toolList{namespaced: map[string]toolName{}}
	for tool := range options.EachTool(f) {
		if tool.Text("type") != "namespace" {
			tools.add(tool, "")
			continue
		}
		namespace, first := options.ToolName(tool), len(tools.Functions)
		for member := range tool.Objects("tools", options.MaxTools) {
			tools.add(member, namespace)
		}
		tools.Introduce(first, tool.Text("description"))
	}
	return tools
}

func (l *toolList) add(f *fields.Reader, namespace string) {
	if kind := f.Text("type"); kind != "function" {
		f.Invalid("type", `%.40q is not supported: this server has no built-in or custom tools, and takes only "function"`, kind)
	}
	name := toolName{namespace, options.ToolName(f)}
	l.Add(f, name.joined(), "parameters")
	if namespace != "" {
		l.namespaced[name.joined()] = name
	}
}
