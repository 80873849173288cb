package output

import (
	"testing"

	"github.com/baton-serving/baton/internal/text/grammar"
)

// thinking is a template that writes two line breaks after reasoning.
const thinking = `<tool_call> '</think>\n\n'`

func TestReasoning(t *testing.T) {
	const considered = "Maybe " + taggedCall + "?"
	answer := grammar.JSONObject()
	for _, test := range []struct {
		name, template string
		request        Request
		text           string
		want           reply
	}{
		{"opened by the model", thinking, Request{}, "\n<think>\na\n\n b </t\n</think>\n\nHi\n", reply{"a\n\n b </t", "Hi\n", nil}},
		{"not opened", thinking, Request{}, " <th <think>a</think>", reply{Content: " <th <think>a</think>"}},
		{"empty", thinking, Request{}, "<think>\n\n</think>\n\nHi", reply{Content: "Hi"}},
		{"cut off", thinking, Request{}, "<think>a </thi", reply{Reasoning: "a </thi"}},
		{"opened by the prompt", thinking, Request{Prompt: "A:<think>\n"}, "a</think>Hi</think>", reply{"a", "Hi</think>", nil}},
		{"closed by the prompt", thinking, Request{Prompt: "A:<think></think>"}, "\n<think>a", reply{Content: "<think>a"}},
		{"a user's tag", thinking, Request{Prompt: "U:<think>\nA:"}, "Hi", reply{Content: "Hi"}},
		{"continued reasoning", thinking, Request{Prompt: "A:<think>a", Continued: "<think>a"}, " b</think>Hi", reply{" b", "Hi", nil}},
		{"continued inside the prompt's", thinking, Request{Prompt: "A:<think>\na", Continued: "a"}, " b", reply{Reasoning: " b"}},
		{"continued content", thinking, Request{Prompt: "A:Say <think>", Continued: "Say <think>"}, " b", reply{Content: " b"}},
		{"continued after reasoning", thinking, Request{Prompt: "A:<think>a</think>b", Continued: "<think>a</think>b"}, " c", reply{Content: " c"}},

		{"a call inside", thinking, auto, "<think>" + considered + "</think>" + taggedCall, reply{considered, "", []call{zurich}}},
		{"a call inside, never closed", thinking, auto, "<think>" + considered, reply{Reasoning: considered}},
		{"a call inside a second block", thinking, auto, "<think>a</think><think>" + considered, reply{"a", "<think>" + considered, nil}},
		{"a call inside, with no format", templates["hermes"], auto, "<think>" + considered + "</think>" + taggedCall, reply{"", "<think>" + considered + "</think>", []call{zurich}}},
		{"a bare call after it", templates["llama3"] + "</think>", auto, "<think>a</think>\n" + llamaCall, reply{"a", "", []call{zurich}}},

		{"an answer keeps its own white space", thinking, Request{Answer: grammar.Choice("\n x")}, "<think>a</think>\n\n\n x", reply{"a", "\n x", nil}},
		{"an answer with a marker", thinking, Request{Answer: answer, Functions: functions}, `{"a": "<tool_call>{"name": "f"}"}`, reply{Content: `{"a": "<tool_call>{"name": "f"}"}`}},
		{"calls for an answer", thinking, Request{Answer: answer, Functions: functions}, "<think>a</think>\n\n" + taggedCall, reply{"a", "", []call{zurich}}},
		{"an answer like a bare call", templates["llama3"], Request{Answer: answer, Functions: functions}, `{"name": "Ada", "parameters": {}}`, reply{Content: `{"name": "Ada", "parameters": {}}`}},

		{"Gemma", "<|channel><channel|>", Request{}, "<|channel>thought\na\n<channel|>Hi", reply{"a", "Hi", nil}},
		{"Mistral", "[THINK]", Request{}, "[THINK]a[/THINK]Hi", reply{"a", "Hi", nil}},
		{"Granite", "Here is my thought process:", Request{}, "Here is my thought process:\nHere a.\nHere is my response: Hi", reply{"Here a.", "Hi", nil}},
		{"Harmony, continued", templates["harmony"], Request{Prompt: "<|channel|>final<|message|>a", Continued: "a"}, " to=b", reply{Content: " to=b"}},
		{"Harmony, an answer with a tag", templates["harmony"], Request{Answer: answer}, `<|channel|>final<|message|>{"a": "<|end|>"}`, reply{Content: `{"a": "<|end|>"}`}},
		{"Harmony, no functions", templates["harmony"], Request{}, "<|channel|>commentary to=functions.f<|message|>{}", reply{Content: "{}"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			checkEveryCut(t, detect(t, test.template).Plan(t.Context(), test.request), test.text, test.want)
		})
	}
}

func TestInReasoningHoldsFromTagToTag(t *testing.T) {
	for template, pieces := range map[string][]string{
		thinking:             {"\n", "<think>", "a", "</think>", "b"},
		templates["harmony"]: {"<|channel|>analysis", "<|message|>", "a", "<|end|>", "<|start|>assistant<|channel|>final<|message|>b"},
	} {
		parser := detect(t, template).Plan(t.Context(), Request{}).NewParser()
		for i, piece := range pieces {
			parser.Push(piece)
			if want := i == 1 || i == 2; parser.InReasoning() != want {
				t.Errorf("after %q, InReasoning() = %t", piece, !want)
			}
		}
	}
	if !detect(t, thinking).Plan(t.Context(), Request{Prompt: "<think>"}).NewParser().InReasoning() {
		t.Error("reasoning that the prompt opens is not open")
	}
}

func TestPlainOutputNeedsNoParserOrGrammar(t *testing.T) {
	for template, prompt := range map[string]string{"<tool_call>": "A:<think>", thinking: "A:<think>\n\n</think>\n\n"} {
		plan := detect(t, template).Plan(t.Context(), Request{Prompt: prompt, ThinkingBudget: 5})
		if plan.NewParser() != nil || plan.Grammar() != "" {
			t.Errorf("%q has a parser or a grammar", prompt)
		}
	}
	if spec := detect(t, thinking).Plan(t.Context(), auto).Grammar(); spec != "" {
		t.Errorf("functions that are not strict have the grammar %s", spec)
	}
}
