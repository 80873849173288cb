package options

import (
	"encoding/json"

	"github.com/baton-serving/baton/internal/api/fields"
	"github.com/baton-serving/baton/internal/api/generate"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/text/grammar"
)

const maxChoiceTexts = 4096

// Format returns the dialect's own format, or else that of vLLM's structured_outputs.
func Format(f *fields.Reader, own generate.Format) generate.Format {
	extension := generate.Format{Param: "structured_outputs", Spec: readStructuredOutputs(f)}
	if extension.Spec == "" {
		return own
	}
	if own.Spec != "" {
		f.Invalid(extension.Param, "cannot be combined with %s", request.Loggable(own.Param))
	}
	return extension
}

// TypedFormat reads an object whose type is "text", "json_object" or "json_schema". The schema
// is in the member called nested, or beside the type if that is empty.
func TypedFormat(f *fields.Reader, nested string) grammar.Spec {
	switch kind := f.Text("type"); {
	case kind == "json_object":
		return grammar.JSONObject()
	case kind == "json_schema":
		if nested != "" {
			f.Require(nested)
			f = f.Object(nested)
		}
		f.Require("schema")
		return grammar.Schema(f.Path("schema"), f.Typed("schema", fields.Object))
	case kind != "text" && len(f.Members()) > 0:
		f.Invalid("type", `%.40q is not supported; use "text", "json_object" or "json_schema"`, kind)
	}
	return ""
}

func readStructuredOutputs(body *fields.Reader) grammar.Spec {
	f := body.Object("structured_outputs")
	f.Refuse(unsupportedStructuredOutputs...)
	var specs []grammar.Spec
	if schema := f.Raw("json"); f.Has("json") {
		if fields.KindOf(schema) == fields.String {
			schema = json.RawMessage(f.Text("json"))
		}
		specs = append(specs, grammar.Schema(f.Path("json"), schema))
	}
	if f.Boolean("json_object", false) {
		specs = append(specs, grammar.JSONObject())
	}
	if f.Has("regex") {
		specs = append(specs, grammar.Regex(f.Path("regex"), f.Text("regex")))
	}
	if f.Has("choice") {
		texts := f.Texts("choice", maxChoiceTexts)
		if len(texts) == 0 {
			f.Invalid("choice", "must have at least one string")
		}
		specs = append(specs, grammar.Choice(texts...))
	}
	if len(specs) > 1 {
		body.Invalid("structured_outputs", "takes only one of json, json_object, regex and choice")
	}
	if len(specs) == 0 {
		return ""
	}
	return specs[0]
}
