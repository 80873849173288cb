package worker

import (
	"encoding/json"
	"maps"
)

// JSONObject is an object whose values stay as they were written.
type JSONObject map[string]json.RawMessage

// objectOf returns nil for any other kind of value.
func objectOf(value json.RawMessage) (object JSONObject) {
	_ = json.Unmarshal(value, &object)
	return object
}

func (o JSONObject) raw() json.RawMessage {
	text, _ := json.Marshal(o) // its values were parsed, so they can be written
	return text
}

// has takes null for a missing key.
func (o JSONObject) has(key string) bool { return o[key] != nil && string(o[key]) != "null" }

// with returns a copy in which the keys of other replace o's.
func (o JSONObject) with(other JSONObject) JSONObject {
	both := JSONObject{}
	maps.Copy(both, o)
	maps.Copy(both, other)
	return both
}
