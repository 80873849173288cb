package toolcall

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
)

type reply struct {
	Content string
	Calls   []Call
}

const (
	weather     = `{"name": "weather", "arguments": {"city": "Zürich"}}`
	llamaCall   = `{"name": "weather", "parameters": {"city": "Zürich"}}`
	taggedCall  = "<tool_call>\n" + weather + "\n</tool_call>"
	trickyValue = `{"code": "a < b }]\" </tool_call><tool_call> \\", "deep": [{"name": "x"}]}`
)

var zurich = Call{"weather", `{"city": "Zürich"}`}

var replies = []struct {
	name   string
	format Format
	text   string
	want   reply
}{
	{"one call", Hermes, taggedCall, reply{"", []Call{zurich}}},
	{"blanks around calls", Hermes, "\n" + taggedCall + "\n" + taggedCall + "\n", reply{"", []Call{zurich, zurich}}},
	{"text before", Hermes, "I will look.\n" + taggedCall, reply{"I will look.\n", []Call{zurich}}},
	{"text after", Hermes, taggedCall + "Done 😀", reply{"Done 😀", []Call{zurich}}},
	{"a false start", Hermes, "<<tool" + taggedCall, reply{"<<tool", []Call{zurich}}},
	{"tags and braces in a string", Hermes, `<tool_call>{"name":"f","arguments":` + trickyValue + "}</tool_call>", reply{"", []Call{{"f", trickyValue}}}},
	{"arguments first", Hermes, `<tool_call>{"arguments": {"name": "g"}, "name": "f"}</tool_call>`, reply{"", []Call{{"f", `{"name": "g"}`}}}},
	{"other members", Hermes, `<tool_call>{"id": 1, "name": "f", "arguments": {}, "x": [2]}</tool_call>`, reply{"", []Call{{"f", "{}"}}}},
	{"no arguments", Hermes, `<tool_call>{"name": "\u0066"}</tool_call>`, reply{"", []Call{{"f", "{}"}}}},
	{"null arguments", Hermes, `<tool_call>{"name": "f", "arguments": null }</tool_call>`, reply{"", []Call{{"f", "{}"}}}},
	{"arguments in a string", Hermes, `<tool_call>{"name": "f", "arguments": "{\"a\": 1}"}</tool_call>`, reply{"", []Call{{"f", `{"a": 1}`}}}},
	{"no closing tags", Hermes, openTag + weather + "\n" + openTag + weather, reply{"", []Call{zurich, zurich}}},
	{"cut off in the closing tag", Hermes, openTag + weather + "\n</tool_", reply{"", []Call{zurich}}},
	{"cut off in the arguments", Hermes, `<tool_call>{"name": "f", "arguments": {"a": "b`, reply{"", []Call{{"f", `{"a": "b`}}}},
	{"outer brace missing", Hermes, openTag + weather[:len(weather)-1] + "\n" + closeTag + taggedCall, reply{"", []Call{zurich, zurich}}},
	{"arguments left open", Hermes, `<tool_call>{"name": "f", "arguments": {"a": [1}</tool_call>` + taggedCall, reply{"", []Call{{"f", `{"a": [1}`}, zurich}}},
	{"a bad call, then a good one", Hermes, "<tool_call>f()</tool_call>" + taggedCall, reply{"<tool_call>f()</tool_call>", []Call{zurich}}},
	{"a second call cut off", Hermes, taggedCall + "\n<tool_call>{\"na", reply{"\n<tool_call>{\"na", []Call{zurich}}},

	{"one call", Llama3, llamaCall, reply{"", []Call{zurich}}},
	{"python tag", Llama3, pythonTag + llamaCall + "\n", reply{"", []Call{zurich}}},
	{"python tag after text", Llama3, "Wait. " + pythonTag + llamaCall, reply{"Wait. ", []Call{zurich}}},
	{"several", Llama3, " " + llamaCall + "; " + weather + ";", reply{"", []Call{zurich, zurich}}},
	{"with a type", Llama3, `{"type": "function", ` + llamaCall[1:], reply{"", []Call{zurich}}},
	{"text after", Llama3, llamaCall + "\nDone; bye", reply{"\nDone; bye", []Call{zurich}}},
	{"cut off in the arguments", Llama3, `{"name": "f", "parameters": {"a`, reply{"", []Call{{"f", `{"a`}}}},
}

var notCalls = map[Format][]string{
	Hermes: {
		"", " \n", "a < b and <b>日本</b> ", "<tool_ca", closeTag, weather, openTag, `<tool_call>{"name": "wea`,
		`<tool_call>{"arguments": {}}</tool_call>`, `<tool_call>{"name": 3, "arguments": {}}</tool_call>`,
		`<tool_call>{'name': 'f'}</tool_call>`, "cut \xe6\x97",
	},
	Llama3: {
		"; ", "{}", `{"name": "Ada"}`, `{"name": "Ada", "age": 36}`, `{"tools": [` + llamaCall + "]}",
		"For example: " + llamaCall, pythonTag + "print(1)", "<|pyth", `{"name": "f", "param`,
	},
}

// parse checks what must hold for the deltas of any text.
func parse(t *testing.T, format Format, pieces ...string) reply {
	t.Helper()
	parser := format.NewParser()
	var deltas []Delta
	for _, piece := range pieces {
		deltas = append(deltas, parser.Push(piece)...)
	}
	deltas = append(deltas, parser.Flush()...)
	begun, valid := 0, utf8.ValidString(strings.Join(pieces, ""))
	for _, delta := range deltas {
		if delta.Name != "" {
			begun++
		}
		if isCall := delta.Name != "" || delta.Arguments != ""; isCall == (delta.Content != "") || isCall && delta.Index != begun-1 {
			t.Fatalf("%q gave the malformed delta %+v", pieces, delta)
		}
		if valid && !utf8.ValidString(delta.Content+" "+delta.Arguments) {
			t.Fatalf("%q gave part of a character: %+v", pieces, delta)
		}
	}
	if parser.Calls() != begun {
		t.Fatalf("Calls() = %d after %d names", parser.Calls(), begun)
	}
	content, calls := Join(deltas)
	return reply{content, calls}
}

func checkEverySplit(t *testing.T, format Format, text string, want reply) {
	t.Helper()
	splits := [][]string{nil}
	for i := range len(text) {
		splits[0] = append(splits[0], text[i:i+1])
		splits = append(splits, []string{text[:i], text[i:]})
	}
	for _, pieces := range splits {
		if got := parse(t, format, pieces...); !got.equal(want) {
			t.Fatalf("%q (-want +got):\n%s", pieces, cmp.Diff(want, got))
		}
	}
}

func (r reply) equal(other reply) bool {
	return r.Content == other.Content && slices.Equal(r.Calls, other.Calls)
}

func TestReplies(t *testing.T) {
	for _, test := range replies {
		t.Run(string(test.format)+"/"+test.name, func(t *testing.T) { checkEverySplit(t, test.format, test.text, test.want) })
	}
}

func TestOtherTextIsContent(t *testing.T) {
	for format, texts := range notCalls {
		for _, text := range texts {
			checkEverySplit(t, format, text, reply{Content: text})
		}
	}
}

func TestOnlyWhatIsInDoubtIsHeldBack(t *testing.T) {
	type step struct {
		text string
		want []Delta
	}
	for format, steps := range map[Format][]step{
		Hermes: {
			{"Hi ", []Delta{{Content: "Hi "}}},
			{"you<tool", []Delta{{Content: "you"}}},
			{`_call>{"name": "f", "arguments": `, nil},
			{`{"a`, []Delta{{Name: "f", Arguments: `{"a`}}},
			{`": 1}}</`, []Delta{{Arguments: `": 1}`}}},
			{`tool_call><tool_call>{"name": "g"}`, []Delta{{Index: 1, Name: "g", Arguments: "{}"}}},
		},
		Llama3: {{`{"name": "Ada"`, nil}, {`, "age":`, []Delta{{Content: `{"name": "Ada", "age":`}}}},
	} {
		parser := format.NewParser()
		for _, step := range steps {
			if diff := cmp.Diff(step.want, parser.Push(step.text)); diff != "" {
				t.Errorf("%s, %q (-want +got):\n%s", format, step.text, diff)
			}
		}
	}
}

// A parser that read its input again for each piece would take hours here.
func TestLongRepliesByteByByte(t *testing.T) {
	for _, unit := range []string{" ", "<tool_cal", `<tool_call>{"a":"`, "["} {
		text := `<tool_call>{"x": ` + strings.Repeat(unit, 200_000/len(unit))
		if got := parse(t, Hermes, strings.Split(text, "")...); got.Content != text {
			t.Errorf("a run of %q did not come back as content", unit)
		}
	}
}

func checkAnyText(t *testing.T, text string) {
	t.Helper()
	for _, format := range []Format{Hermes, Llama3} {
		whole := parse(t, format, text)
		if whole.Calls == nil && whole.Content != text {
			t.Fatalf("%s: %q has no call, but its content is %q", format, text, whole.Content)
		}
		checkEverySplit(t, format, text, whole)
	}
}

func TestRandomTextParsesAlikeHoweverSplit(t *testing.T) {
	parts := []string{
		openTag, closeTag, pythonTag, "<", "{", "}", "[", "]", `"`, `\`, ":", ",", ";", " ", "\n", "😀", "null",
		`{"name":"é"`, `,"arguments":`, `,"parameters":{`, weather, taggedCall,
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 400 {
		var text string
		for range random.IntN(10) {
			text += parts[random.IntN(len(parts))]
		}
		checkAnyText(t, text)
	}
}

func FuzzParser(f *testing.F) {
	for _, test := range replies {
		f.Add(test.text)
	}
	f.Fuzz(func(t *testing.T, text string) { checkAnyText(t, text[:min(len(text), 300)]) })
}

// Call is a whole tool call.
type Call struct {
	Name      string
	Arguments string
}

// Join puts together all the deltas of a reply.
func Join(deltas []Delta) (content string, calls []Call) {
	var text strings.Builder
	var arguments [][]byte
	for _, delta := range deltas {
		text.WriteString(delta.Content)
		if delta.Name != "" {
			calls, arguments = append(calls, Call{Name: delta.Name}), append(arguments, nil)
		}
		if delta.Arguments != "" {
			arguments[delta.Index] = append(arguments[delta.Index], delta.Arguments...)
		}
	}
	for i := range calls {
		calls[i].Arguments = string(arguments[i])
	}
	return text.String(), calls
}
