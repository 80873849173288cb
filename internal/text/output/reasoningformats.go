package output

import "strings"

// reasoningFormat is a pair of tags around reasoning, which opens the output.
type reasoningFormat struct {
	identity
	open, close string
}

var (
	think = &reasoningFormat{
		identity: identity{
			names: []string{
				"deepseek_r1", "deepseek_v3", "deepseek_v4", "deepseek_v41", "glm45", "glm47", "granite_thinking_parser", "holo2",
				"kimi_k2", "ling3", "mimo", "minimax_m2", "minimax_m2_append_think", "nemotron_v3", "olmo3", "poolside_v1",
				"qwen3", "qwen4", "ripple", "step3", "step3p5", "step5", "zaya",
			},
			signs: []string{"</think>"},
		},
		open: "<think>", close: "</think>",
	}
	harmonyReasoning = &reasoningFormat{
		identity: identity{names: []string{"openai_gptoss"}, signs: harmonySigns},
		open:     channelTag + analysisChannel + messageTag, close: endTag,
	}
)

// reasoningFormats are in the order of detection.
var reasoningFormats = []*reasoningFormat{
	harmonyReasoning,
	{
		identity: identity{names: []string{"gemma4"}, signs: []string{"<|channel>", "<channel|>"}},
		open:     "<|channel>thought", close: "<channel|>",
	},
	{
		identity: identity{names: []string{"mistral"}, signs: []string{"[THINK]"}},
		open:     "[THINK]", close: "[/THINK]",
	},
	{
		identity: identity{names: []string{"seed_oss"}, signs: []string{"<seed:think>"}},
		open:     "<seed:think>", close: "</seed:think>",
	},
	{
		identity: identity{names: []string{"granite"}, signs: []string{"Here is my thought process:"}},
		open:     "Here is my thought process:", close: "Here is my response:",
	},
	think,
	// A template that opens reasoning, and shows past turns as they are, never spells the closing tag.
	{identity: identity{names: think.names, signs: []string{think.open}}, open: think.open, close: think.close},
}

func (f *reasoningFormat) tags() []string { return findTags(f.open, f.close) }

// gapIn returns the most line breaks that a string in the template has after the closing tag.
func (f *reasoningFormat) gapIn(template string) string {
	breaks := 0
	for strings.Contains(template, f.close+strings.Repeat(`\n`, breaks+1)) {
		breaks++
	}
	return strings.Repeat("\n", breaks)
}
