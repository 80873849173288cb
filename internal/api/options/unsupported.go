package options

import "github.com/baton-serving/baton/internal/api/fields"

// Unsupported are the fields that every route refuses.
var Unsupported = []fields.Unsupported{
	fields.Only("allowed_token_ids"),
	fields.Only("audio"),
	fields.Only("bad_words", fields.EmptyArray),
	fields.Only("chat_template", ""),
	fields.Only("documents", fields.EmptyArray),
	fields.Only("function_call", "none", "auto"),
	fields.Only("functions", fields.EmptyArray),
	fields.Only("guided_choice"),
	fields.Only("guided_grammar"),
	fields.Only("guided_json"),
	fields.Only("guided_regex"),
	fields.Only("logits_processors", fields.EmptyArray),
	fields.Only("logprob_token_ids", fields.EmptyArray),
	fields.Only("modalities", []any{"text"}),
	fields.Only("prompt_embeds"),
	fields.Only("repetition_detection"),
	fields.Only("return_prompt_text", false),
	fields.Only("return_token_offsets", false),
	fields.Only("return_tokens_as_token_ids", false),
	fields.Only("structural_tag"),
	fields.Only("suffix", ""),
	fields.Only("use_beam_search", false),
	fields.Only("vllm_xargs", fields.EmptyObject),
	fields.Only("watermarking", false),
	fields.Only("web_search_options"),
}

var unsupportedStructuredOutputs = []fields.Unsupported{
	fields.Only("disable_additional_properties", false),
	fields.Only("disable_any_whitespace", false),
	fields.Only("grammar"),
	fields.Only("structural_tag"),
	fields.Only("whitespace_pattern"),
}

// ChatOnly are the fields of a chat that Responses and Messages do not have, or spell in their own way.
var ChatOnly = []fields.Unsupported{
	fields.Only("add_special_tokens", false),
	fields.Only("best_of", 1.0),
	fields.Only("echo", false),
	fields.Only("logprobs", false),
	fields.Only("max_completion_tokens"),
	fields.Only("n", 1.0),
	fields.Only("prompt_logprobs"),
	fields.Only("reasoning_effort"),
	fields.Only("response_format", map[string]any{"type": "text"}),
	fields.Only("return_token_ids", false),
	fields.Only("top_logprobs", 0.0),
}
