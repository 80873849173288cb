package openai

import (
	"context"
	"encoding/json"

	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/text/grammar"
)

// format is a grammar for the output, and the field that asked for it.
type format struct {
	param string
	// spec is empty if the output is free.
	spec grammar.Spec
}

func readFormat(f *fields) format {
	standard := format{"response_format", readResponseFormat(f.object("response_format"))}
	extension := format{"structured_outputs", readStructuredOutputs(f)}
	if extension.spec == "" {
		return standard
	}
	if standard.spec != "" {
		f.invalid(extension.param, "cannot be combined with %s", standard.param)
	}
	return extension
}

func readResponseFormat(f *fields) grammar.Spec {
	switch kind := f.text("type"); {
	case kind == "json_object":
		return grammar.JSONObject()
	case kind == "json_schema":
		f.require("json_schema")
		described := f.object("json_schema")
		described.require("schema")
		return grammar.Schema(described.path+"schema", described.typed("schema", jsonObject))
	case kind != "text" && len(f.values) > 0:
		f.invalid("type", `%.40q is not supported; use "text", "json_object" or "json_schema"`, kind)
	}
	return ""
}

func readStructuredOutputs(body *fields) grammar.Spec {
	f := body.object("structured_outputs")
	refuseUnsupported(f, unsupportedStructuredOutputs...)
	var specs []grammar.Spec
	if schema := f.values["json"]; f.has("json") {
		if kindOf(schema) == jsonString {
			schema = json.RawMessage(f.text("json"))
		}
		specs = append(specs, grammar.Schema(f.path+"json", schema))
	}
	if f.boolean("json_object", false) {
		specs = append(specs, grammar.JSONObject())
	}
	if f.has("choice") {
		texts := f.texts("choice", maxChoiceTexts)
		if len(texts) == 0 {
			f.invalid("choice", "must have at least one string")
		}
		specs = append(specs, grammar.Choice(texts...))
	}
	if len(specs) > 1 {
		body.invalid("structured_outputs", "takes only one of json, json_object and choice")
	}
	if len(specs) == 0 {
		return ""
	}
	return specs[0]
}

// check compiles the grammar, so that no worker sees a bad one.
func (o format) check(ctx context.Context, text *Text) error {
	if o.spec == "" {
		return nil
	}
	if err := text.needTokenizer(o.param); err != nil {
		return err
	}
	if len(text.eos) == 0 {
		return request.Invalid(o.param, "%s needs an end-of-sequence token, and this model names none", o.param)
	}
	if _, err := grammar.Compile(ctx, o.spec); ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return request.Invalid(o.param, "%s cannot be enforced: %.500s", o.param, err)
	}
	return nil
}
