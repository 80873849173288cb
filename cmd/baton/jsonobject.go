package main

import (
	"encoding/json"

	"github.com/baton-serving/baton/internal/jsonfile"
	"github.com/baton-serving/baton/internal/worker"
)

// jsonObject is a flag for an object. As in vLLM, its last use replaces any before.
type jsonObject struct{ value *worker.JSONObject }

func (o jsonObject) Set(text string) error {
	*o.value = nil
	return jsonfile.Decode("expected a JSON object", []byte(text), o.value)
}

func (o jsonObject) String() string {
	if *o.value == nil {
		return "{}"
	}
	text, _ := json.Marshal(o.value) // Set has parsed it
	return string(text)
}

func (jsonObject) Type() string { return "JSON" }
