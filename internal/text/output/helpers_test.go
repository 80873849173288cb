package output

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
)

type call struct{ Name, Arguments string }

// reply is all the deltas of an output, joined.
type reply struct {
	Reasoning, Content string
	Calls              []call
}

func (r reply) equal(other reply) bool {
	return r.Reasoning == other.Reasoning && r.Content == other.Content && slices.Equal(r.Calls, other.Calls)
}

func calls(list ...call) reply { return reply{Calls: list} }

var functions = []Function{
	{Name: "f"},
	{Name: "weather", Parameters: []byte(`{"properties": {"city": {"type": "string"}, "days": {"type": "integer"},
		"exact": {"type": "boolean"}, "hours": {"type": "array"}, "note": {"type": ["string", "null"]}}}`)},
}

// auto is a request that leaves the output free.
var auto = Request{Functions: functions, Parallel: true, ThinkingBudget: -1}

// templates has, for each tool format, the least text by which it is detected.
var templates = map[string]string{
	"hermes":        "<tool_call>",
	"llama3":        `<|start_header_id|> "parameters"`,
	"qwen xml":      "<tool_call><function=",
	"seed":          "<seed:tool_call><function=",
	"glm 4.5":       "<tool_call><arg_key>",
	"glm 4.7":       "<tool_call><arg_key></arg_key><arg_value>",
	"minimax":       "<minimax:tool_call>",
	"mistral":       "[TOOL_CALLS][ARGS]",
	"mistral list":  "[TOOL_CALLS]",
	"deepseek v3":   "<｜tool▁calls▁begin｜>```json in tools",
	"deepseek v3.1": "<｜tool▁calls▁begin｜> in tools",
	"kimi":          "<|tool_calls_section_begin|>",
	"gemma 4":       "<|tool_call>",
	"functiongemma": "<start_function_call>",
	"granite":       "<|start_of_role|><|tool_call|><tool_call>",
	"phi":           "functools[",
	"lfm":           "<|tool_call_start|>",
	"pythonic":      "[func_name1(",
	"harmony":       "<|channel|><|message|>",
}

func detect(t testing.TB, template string) *Format {
	t.Helper()
	format, err := Detect(template, Parsers{})
	if err != nil {
		t.Fatal(err)
	}
	return format
}

// parse checks what must hold for the deltas of any text.
func parse(t testing.TB, plan *Plan, pieces ...string) reply {
	t.Helper()
	parser := plan.NewParser()
	if parser == nil {
		return reply{Content: strings.Join(pieces, "")}
	}
	var deltas []Delta
	for _, piece := range pieces {
		deltas = append(deltas, parser.Push(piece)...)
	}
	deltas = append(deltas, parser.Flush()...)

	var got reply
	var texts [Arguments + 1]strings.Builder
	valid := utf8.ValidString(strings.Join(pieces, ""))
	for _, delta := range deltas {
		if delta.Kind == Call {
			got.Calls = append(got.Calls, call{Name: delta.Text})
			texts[Arguments].Reset()
		}
		if delta.Text == "" || valid && !utf8.ValidString(delta.Text) || delta.Kind >= Call && delta.Index != len(got.Calls)-1 {
			t.Fatalf("%q gave the malformed delta %+v", pieces, delta)
		}
		texts[delta.Kind].WriteString(delta.Text)
		if delta.Kind == Arguments {
			got.Calls[delta.Index].Arguments = texts[Arguments].String()
		}
	}
	if parser.Calls() != len(got.Calls) {
		t.Fatalf("Calls() = %d after %d names", parser.Calls(), len(got.Calls))
	}
	got.Reasoning, got.Content = texts[Reasoning].String(), texts[Content].String()
	return got
}

func byteByByte(text string) (pieces []string) {
	for i := range len(text) {
		pieces = append(pieces, text[i:i+1])
	}
	return pieces
}

func checkEveryCut(t testing.TB, plan *Plan, text string, want reply) {
	t.Helper()
	cuts := [][]string{{text}, byteByByte(text)}
	for i := range len(text) {
		cuts = append(cuts, []string{text[:i], text[i:]})
	}
	for _, pieces := range cuts {
		if got := parse(t, plan, pieces...); !got.equal(want) {
			t.Fatalf("%q (-want +got):\n%s", pieces, cmp.Diff(want, got))
		}
	}
}
