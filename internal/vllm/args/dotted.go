package args

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// joinDotted makes one object of the keys of each JSON flag that are given singly, as in --hf-overrides.a.b 1.
func joinDotted(settings []setting) ([]setting, error) {
	for _, name := range jsonFlags {
		uses, others := extract(settings, name)
		if !slices.ContainsFunc(uses, func(s setting) bool { return s.path != "" }) {
			continue
		}
		object := map[string]any{}
		for _, s := range uses {
			if s.path == "" || len(s.values) != 1 {
				return nil, fmt.Errorf("%s--%s takes either one JSON object, or one value for each key after a dot", s.origin, name)
			}
			setPath(object, s.path, s.values[0])
		}
		text, err := json.Marshal(object)
		if err != nil {
			return nil, fmt.Errorf("--%s: %w", name, err)
		}
		settings = slices.Concat(others, []setting{{name: name, values: []string{string(text)}, origin: uses[0].origin}})
	}
	return settings, nil
}

// setPath reads text as JSON if it is that, and else as a string. A path that ends with + adds
// words with commas to a list.
func setPath(object map[string]any, path, text string) {
	key, rest, nested := strings.Cut(path, ".")
	listKey, isList := strings.CutSuffix(key, "+")
	switch {
	case nested:
		inner, ok := object[key].(map[string]any)
		if !ok {
			inner = map[string]any{}
		}
		object[key] = inner
		setPath(inner, rest, text)
	case isList:
		earlier, _ := object[listKey].([]string)
		object[listKey] = append(earlier, strings.Split(text, ",")...)
	case json.Valid([]byte(text)):
		object[key] = json.RawMessage(text)
	default:
		object[key] = text
	}
}
