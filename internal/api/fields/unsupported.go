package fields

import (
	"encoding/json"
	"reflect"
	"slices"
)

// Unsupported is a field that would change the answer if it were honoured.
// Ignoring it would give a wrong 200, so only its neutral values pass.
type Unsupported struct {
	Name string
	// Neutral has values as encoding/json decodes them.
	Neutral []any
}

// These are neutral values.
var (
	EmptyArray  = []any{}
	EmptyObject = map[string]any{}
)

// Only describes a field of which only the neutral values are supported, if any.
func Only(name string, neutral ...any) Unsupported { return Unsupported{name, neutral} }

// Refuse records a fault for the first of the fields that is there with a value that is not neutral.
func (f *Reader) Refuse(unsupported ...Unsupported) {
	for _, field := range unsupported {
		if field.Matters(f.values[field.Name]) {
			f.Invalid(field.Name, "is not supported; leave it out")
		}
	}
}

// Matters reports whether raw is neither absent nor neutral.
func (u Unsupported) Matters(raw json.RawMessage) bool {
	if KindOf(raw) == Null {
		return false
	}
	const longestNeutral = 1024 // spares decoding a large schema only to refuse it
	var value any
	return len(raw) > longestNeutral || json.Unmarshal(raw, &value) != nil ||
		!slices.ContainsFunc(u.Neutral, func(neutral any) bool { return reflect.DeepEqual(value, neutral) })
}
