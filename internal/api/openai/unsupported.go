package openai

import (
	"encoding/json"
	"reflect"
	"slices"
)

// unsupportedField is a field that would change the answer if it were honoured.
// Ignoring it would give a wrong 200, so only its neutral values pass.
type unsupportedField struct {
	name    string
	neutral []any
}

var (
	emptyArray  = []any{}
	emptyObject = map[string]any{}
)

var unsupportedFields = []unsupportedField{
	{"allowed_token_ids", nil},
	{"audio", nil},
	{"bad_words", []any{emptyArray}},
	{"chat_template", []any{""}},
	{"continue_final_message", []any{false}},
	{"documents", []any{emptyArray}},
	{"function_call", []any{"none", "auto"}},
	{"functions", []any{emptyArray}},
	{"guided_choice", nil},
	{"guided_grammar", nil},
	{"guided_json", nil},
	{"guided_regex", nil},
	{"logits_processors", []any{emptyArray}},
	{"logprob_token_ids", []any{emptyArray}},
	{"modalities", []any{[]any{"text"}}},
	{"prompt_embeds", nil},
	{"reasoning_effort", nil},
	{"repetition_detection", nil},
	{"return_prompt_text", []any{false}},
	{"return_token_offsets", []any{false}},
	{"return_tokens_as_token_ids", []any{false}},
	{"structural_tag", nil},
	{"suffix", []any{""}},
	{"thinking_token_budget", nil},
	{"use_beam_search", []any{false}},
	{"vllm_xargs", []any{emptyObject}},
	{"watermarking", []any{false}},
	{"web_search_options", nil},
}

var unsupportedCompletionFields = []unsupportedField{
	{"tools", []any{emptyArray}},
	{"tool_choice", []any{"none", "auto"}},
}

var unsupportedStructuredOutputs = []unsupportedField{
	{"disable_additional_properties", []any{false}},
	{"disable_any_whitespace", []any{false}},
	{"grammar", nil},
	{"regex", nil},
	{"structural_tag", nil},
	{"whitespace_pattern", nil},
}

var unsupportedMessageFields = []unsupportedField{
	{"audio", nil},
	{"function_call", nil},
	{"tools", []any{emptyArray}},
}

func refuseUnsupported(f *fields, unsupported ...unsupportedField) {
	for _, field := range unsupported {
		if f.has(field.name) && !field.isNeutral(f.values[field.name]) {
			f.invalid(field.name, "is not supported; leave it out")
		}
	}
}

func (u unsupportedField) isNeutral(raw json.RawMessage) bool {
	const longestNeutral = 1024 // spares decoding a large schema only to refuse it
	var value any
	return len(raw) <= longestNeutral && json.Unmarshal(raw, &value) == nil &&
		slices.ContainsFunc(u.neutral, func(neutral any) bool { return reflect.DeepEqual(value, neutral) })
}
