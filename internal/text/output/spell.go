package output

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// PastCall is a call that the model has made. Its Arguments are a JSON object.
type PastCall struct {
	Name      string
	Arguments []byte
}

// Spell returns calls as the model writes them, for a template that does not. It returns
// "" unless the model's format writes a call as one JSON object, as those of such templates do.
func (f *Format) Spell(calls []PastCall) string {
	tools := f.toolsOrHermes()
	if !f.TeachesTools() || tools.argumentsKey == "" || len(calls) == 0 {
		return ""
	}
	spelled := make([]string, len(calls))
	for i, call := range calls {
		arguments := jsontext.Value(slices.Clone(call.Arguments))
		// Models space their JSON as Python does. A value that cannot be formatted stays as it is.
		_ = arguments.Format(jsontext.SpaceAfterColon(true), jsontext.SpaceAfterComma(true))
		spelled[i] = tools.open + tools.objectHead(call.Name) + string(arguments) + "}" + tools.close
	}
	return tools.listOpen + strings.Join(spelled, tools.separator) + tools.listClose
}
