package output

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	openTag   = "<tool_call>"
	closeTag  = "</tool_call>"
	pythonTag = "<|python_tag|>"

	weather     = `{"name": "weather", "arguments": {"city": "Zürich"}}`
	llamaCall   = `{"name": "weather", "parameters": {"city": "Zürich"}}`
	taggedCall  = "<tool_call>\n" + weather + "\n</tool_call>"
	trickyValue = `{"code": "a < b }]\" </tool_call><tool_call> \\", "deep": [{"name": "x"}]}`

	qwenEmpty = "<tool_call>\n<function=f>\n</function>\n</tool_call>"
	qwenCall  = "<tool_call>\n<function=weather>\n<parameter=city>\n12\n</parameter>\n<parameter=days>\n12\n</parameter>\n" +
		"<parameter=exact>\nTrue\n</parameter>\n<parameter=hours>\n[1, \"a\"]\n</parameter>\n<parameter=note>\nnull\n</parameter>\n</function>\n</tool_call>"
	analysis = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
)

var (
	zurich = call{"weather", `{"city": "Zürich"}`}
	empty  = call{"f", "{}"}
)

func qwenValue(key, text string) string {
	return "<tool_call>\n<function=weather>\n<parameter=" + key + ">" + text + "</parameter>\n</function>\n</tool_call>"
}

var replies = []struct {
	name, format, text string
	want               reply
}{
	{"one call", "hermes", taggedCall, calls(zurich)},
	{"blanks around calls", "hermes", "\n" + taggedCall + "\n" + taggedCall + "\n", calls(zurich, zurich)},
	{"text before", "hermes", "I will look.\n" + taggedCall, reply{"", "I will look.\n", []call{zurich}}},
	{"text after", "hermes", taggedCall + "Done 😀", reply{"", "Done 😀", []call{zurich}}},
	{"a false start", "hermes", "<<tool" + taggedCall, reply{"", "<<tool", []call{zurich}}},
	{"tags and braces in a string", "hermes", `<tool_call>{"name":"f","arguments":` + trickyValue + "}</tool_call>", calls(call{"f", trickyValue})},
	{"arguments first", "hermes", `<tool_call>{"arguments": {"name": "g"}, "name": "f"}</tool_call>`, calls(call{"f", `{"name": "g"}`})},
	{"other members", "hermes", `<tool_call>{"id": 1, "name": "f", "arguments": {}, "x": [2]}</tool_call>`, calls(call{"f", "{}"})},
	{"no arguments", "hermes", `<tool_call>{"name": "\u0066"}</tool_call>`, calls(call{"f", "{}"})},
	{"null arguments", "hermes", `<tool_call>{"name": "f", "arguments": null }</tool_call>`, calls(call{"f", "{}"})},
	{"arguments in a string", "hermes", `<tool_call>{"name": "f", "arguments": "{\"a\": 1}"}</tool_call>`, calls(call{"f", `{"a": 1}`})},
	{"no closing tags", "hermes", openTag + weather + "\n" + openTag + weather, calls(zurich, zurich)},
	{"cut off in the closing tag", "hermes", openTag + weather + "\n</tool_", calls(zurich)},
	{"cut off in the arguments", "hermes", `<tool_call>{"name": "f", "arguments": {"a": "b`, calls(call{"f", `{"a": "b`})},
	{"outer brace missing", "hermes", openTag + weather[:len(weather)-1] + "\n" + closeTag + taggedCall, calls(zurich, zurich)},
	{"arguments left open", "hermes", `<tool_call>{"name": "f", "arguments": {"a": [1}</tool_call>` + taggedCall, calls(call{"f", `{"a": [1}`}, zurich)},
	{"a bad call, then a good one", "hermes", "<tool_call>f()</tool_call>" + taggedCall, reply{"", "<tool_call>f()</tool_call>", []call{zurich}}},
	{"a second call cut off", "hermes", taggedCall + "\n<tool_call>{\"na", reply{"", "\n<tool_call>{\"na", []call{zurich}}},

	{"one call", "llama3", llamaCall, calls(zurich)},
	{"python tag", "llama3", pythonTag + llamaCall + "\n", calls(zurich)},
	{"python tag after text", "llama3", "Wait. " + pythonTag + llamaCall, reply{"", "Wait. ", []call{zurich}}},
	{"several", "llama3", " " + llamaCall + "; " + weather + ";", calls(zurich, zurich)},
	{"with a type", "llama3", `{"type": "function", ` + llamaCall[1:], calls(zurich)},
	{"text after", "llama3", llamaCall + "\nDone; bye", reply{"", "\nDone; bye", []call{zurich}}},
	{"cut off in the arguments", "llama3", `{"name": "f", "parameters": {"a`, calls(call{"f", `{"a`})},

	{"typed values", "qwen xml", qwenCall, calls(call{"weather", `{"city": "12", "days": 12, "exact": true, "hours": [1,"a"], "note": null}`})},
	{"text and two calls", "qwen xml", "Hm.\n\n" + qwenEmpty + "\n" + qwenEmpty + "\n", reply{"", "Hm.\n\n", []call{empty, empty}}},
	{"one line break is padding", "qwen xml", qwenValue("city", "\n\n\ta <b> \"é\\</p\n\n"), calls(call{"weather", `{"city": "\n\ta <b> \"é\\</p\n"}`})},
	{"no padding", "qwen xml", qwenValue("city", "x"), calls(call{"weather", `{"city": "x"}`})},
	{"an empty string", "qwen xml", qwenValue("city", "\n\n"), calls(call{"weather", `{"city": ""}`})},
	{"nearly a constant", "qwen xml", qwenValue("note", "\nnull and void\n"), calls(call{"weather", `{"note": "null and void"}`})},
	{"a list in Python", "qwen xml", qwenValue("hours", "\n['a', {'b': None}]\n"), calls(call{"weather", `{"hours": ["a",{"b":null}]}`})},
	{"Python where a string may be", "qwen xml", qwenValue("other", "['a']"), calls(call{"weather", `{"other": "['a']"}`})},
	{"more than one value", "qwen xml", qwenValue("hours", "[], a='b'"), calls(call{"weather", `{"hours": "[], a='b'"}`})},
	{"the wrong type", "qwen xml", qwenValue("days", "\n3 or 4\n"), calls(call{"weather", `{"days": "3 or 4"}`})},
	{"tags in a value", "qwen xml", qwenValue("city", "</function></tool_call>"), calls(call{"weather", `{"city": "</function></tool_call>"}`})},
	{"an unknown function", "qwen xml", "<tool_call><function=g><parameter=a>1</parameter></function>", calls(call{"g", `{"a": 1}`})},
	{"cut off in a value", "qwen xml", "<tool_call>\n<function=weather>\n<parameter=city>\nZü", calls(call{"weather", `{"city": "Zü`})},
	{"one call", "seed", "<seed:tool_call>\n<function=f>\n</function>\n</seed:tool_call>", calls(empty)},

	{"two calls", "glm 4.5", "\n<tool_call>weather\n<arg_key>city</arg_key>\n<arg_value>Zürich</arg_value>\n</tool_call>\n<tool_call>f\n</tool_call>", calls(zurich, empty)},
	{"two calls", "glm 4.7", "<tool_call>weather<arg_key>city</arg_key><arg_value>Zürich</arg_value></tool_call><tool_call>f</tool_call>", calls(zurich, empty)},
	{"line breaks belong to the value", "glm 4.7", "<tool_call>weather<arg_key>city</arg_key><arg_value>\nx\n</arg_value></tool_call>", calls(call{"weather", `{"city": "\nx\n"}`})},
	{"two calls, then text", "minimax", "<minimax:tool_call>\n<invoke name=\"weather\">\n<parameter name=\"city\">Zürich</parameter>\n</invoke>\n" +
		"<invoke name=\"f\">\n</invoke>\n</minimax:tool_call>Ok", reply{"", "Ok", []call{zurich, empty}}},

	{"two calls", "mistral", `Hm[TOOL_CALLS]weather[ARGS]{"city": "Zürich"}[TOOL_CALLS]f[CALL_ID]a1b2c3d4e[ARGS]{}`, reply{"", "Hm", []call{zurich, empty}}},
	{"a marker in a string", "mistral", `[TOOL_CALLS]f[ARGS]{"a": "[TOOL_CALLS]f[ARGS]{}"}`, calls(call{"f", `{"a": "[TOOL_CALLS]f[ARGS]{}"}`})},
	{"two calls", "mistral list", "[TOOL_CALLS] [" + weather + `, {"name": "f", "arguments": {}, "id": "a1b2c3d4e"}]`, calls(zurich, empty)},
	{"text for the closing bracket", "mistral list", "[TOOL_CALLS][" + weather + " Ok", reply{"", " Ok", []call{zurich}}},
	{"either marker", "granite", "<|tool_call|>[" + weather + "]<tool_call> [" + weather + "]", calls(zurich, zurich)},
	{"one call", "phi", "import functools\nfunctools[" + weather + "]", reply{"", "import functools\n", []call{zurich}}},
	{"two calls", "deepseek v3", "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>weather\n```json\n{\"city\": \"Zürich\"}\n```<｜tool▁call▁end｜>\n" +
		"<｜tool▁call▁begin｜>function<｜tool▁sep｜>f\n```json\n{}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>", calls(zurich, empty)},
	{"no end of the list", "deepseek v3.1", "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>f<｜tool▁sep｜>{}<｜tool▁call▁end｜>", calls(empty)},
	{"with and without the prefix", "kimi", `<|tool_calls_section_begin|><|tool_call_begin|>functions.weather:0<|tool_call_argument_begin|>{"city": "Zürich"}` +
		`<|tool_call_end|> <|tool_call_begin|> f:11 <|tool_call_argument_begin|> {} <|tool_call_end|><|tool_calls_section_end|>`, calls(zurich, empty)},

	{"two calls", "gemma 4", `<|tool_call>call:weather{city:<|"|>Zürich<|"|>}<tool_call|><|tool_call>call:f{}<tool_call|>`, calls(zurich, empty)},
	{"nested values", "gemma 4", `<|tool_call>call:f{a b:[-1.5,true,{<|"|>k<|"|>:None}],c:<|"|>"\n},<|<|"|>,d:bare word}<tool_call|>`,
		calls(call{"f", `{"a b": [-1.5, true, {"k": null}], "c": "\"\\n},<|", "d": "bare word"}`})},
	{"left open", "gemma 4", `<|tool_call>call:f{a:1<tool_call|>`, calls(call{"f", `{"a": 1`})},
	{"one call", "functiongemma", `<start_function_call>call:weather{city:<escape>Zürich<escape>}<end_function_call>`, calls(zurich)},
	{"every value quoted", "functiongemma", `<start_function_call>call:weather{city:<escape>1<escape>,days:<escape>1<escape>,hours:<escape>['a']<escape>}`,
		calls(call{"weather", `{"city": "1", "days": 1, "hours": ["a"]}`})},

	{"two calls", "pythonic", ` [weather(city='Zürich'), f()]`, calls(zurich, empty)},
	{"between tags", "pythonic", `<|python_start|>[f()]<|python_end|>`, calls(empty)},
	{"nested values", "pythonic", `[f(a = [1, (2,), {'k': True},], b=None, c="", d='',)]`, calls(call{"f", `{"a": [1, [2], {"k": true}], "b": null, "c": "", "d": ""}`})},
	{"escapes", "pythonic", `[f(a='\'"\n\x41\u00e9\U0001F600\d\xg\\', b="""x""y
'""")]`, calls(call{"f", `{"a": "'\"\nA\u00e9😀\\d\\xg\\", "b": "x\"\"y\n'"}`})},
	{"one call", "lfm", `Hm<|tool_call_start|>[f()]<|tool_call_end|>`, reply{"", "Hm", []call{empty}}},

	{"an answer", "harmony", analysis + "<|channel|>final<|message|>Yes <| no", reply{"Hm.", "Yes <| no", nil}},
	{"recipient after the channel", "harmony", analysis + `<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{"city": "Zürich"}`, reply{"Hm.", "", []call{zurich}}},
	{"recipient after the role", "harmony", ` to=functions.f<|channel|>commentary json<|message|>{"a": "<|end|>"}`, calls(call{"f", `{"a": "<|end|>"}`})},
	{"a preamble", "harmony", "<|channel|>commentary<|message|>Wait.<|end|><|start|>assistant<|channel|>commentary to=f<|message|>", reply{"", "Wait.", []call{empty}}},
	{"two of a kind", "harmony", analysis + analysis + "<|channel|>fin", reply{Reasoning: "Hm.\nHm."}},
	{"a built-in tool", "harmony", "<|channel|>analysis to=python<|message|>{1}", reply{Reasoning: "{1}"}},
	{"a call inside analysis", "harmony", "<|channel|>analysis<|message|>to=functions.f<|message|>{}", reply{Reasoning: "to=functions.f<|message|>{}"}},
	{"no header", "harmony", " together", reply{Content: " together"}},
}

var notCalls = map[string][]string{
	"hermes": {
		"", " \n", "a < b and <b>日本</b> ", "<tool_ca", closeTag, weather, openTag, `<tool_call>{"name": "wea`,
		`<tool_call>{"arguments": {}}</tool_call>`, `<tool_call>{"name": 3, "arguments": {}}</tool_call>`,
		`<tool_call>{'name': 'f'}</tool_call>`, "cut \xe6\x97",
	},
	"llama3": {
		"; ", "{}", `{"name": "Ada"}`, `{"name": "Ada", "age": 36}`, `{"tools": [` + llamaCall + "]}",
		"For example: " + llamaCall, pythonTag + "print(1)", "<|pyth", `{"name": "f", "param`,
	},
	"qwen xml": {taggedCall, "<tool_call>\n<function=>", "<tool_call>\n<function=f>\nno", "<tool_call>\n<function=f>\n<parameter=a"},
	"glm 4.7":  {"Use <tool_call> tags like so.", "<tool_call></tool_call>"},
	"mistral":  {"[TOOL_CALLS]f[ARGS]3", "[TOOL_CALLS] is a token", "[1] [TOOL"},
	"gemma 4":  {"<|tool_call>call:f(1)", "<|tool_call>call:f{a}"},
	"pythonic": {"[1, 2]", "[see(a=1)]", "[f(1)]", "[f]", "Try [f()]"},
}

func TestReplies(t *testing.T) {
	for _, test := range replies {
		t.Run(test.format+"/"+test.name, func(t *testing.T) {
			checkEveryCut(t, detect(t, templates[test.format]).Plan(t.Context(), auto), test.text, test.want)
		})
	}
}

func TestOtherTextIsContent(t *testing.T) {
	for format, texts := range notCalls {
		for _, text := range texts {
			checkEveryCut(t, detect(t, templates[format]).Plan(t.Context(), auto), text, reply{Content: text})
		}
	}
}

func TestOnlyWhatIsInDoubtIsHeldBack(t *testing.T) {
	type step struct {
		text string
		want []Delta
	}
	for format, steps := range map[string][]step{
		"hermes": {
			{"Hi ", []Delta{{Content, "Hi ", 0}}},
			{"you<tool", []Delta{{Content, "you", 0}}},
			{`_call>{"name": "f", "arguments": `, nil},
			{`{"a`, []Delta{{Call, "f", 0}, {Arguments, `{"a`, 0}}},
			{`": 1}}</`, []Delta{{Arguments, `": 1}`, 0}}},
			{`tool_call><tool_call>{"name": "g"}`, []Delta{{Call, "g", 1}, {Arguments, "{}", 1}}},
		},
		"llama3": {{`{"name": "Ada"`, nil}, {`, "age":`, []Delta{{Content, `{"name": "Ada", "age":`, 0}}}},
		"qwen xml": {
			{"<tool_call>\n<function=weather>\n<parameter=city>\n12\n", []Delta{{Call, "weather", 0}, {Arguments, `{"city": "12`, 0}}},
			{"3\n</parameter>\n<parameter=note>\nnul", []Delta{{Arguments, `\n3", "note": `, 0}}},
			{"ls", []Delta{{Arguments, `"nulls`, 0}}},
		},
		"gemma 4":  {{`<|tool_call>call:f{a:[<|"|>b<`, []Delta{{Call, "f", 0}, {Arguments, `{"a": ["b`, 0}}}},
		"pythonic": {{`[f(a="b`, []Delta{{Call, "f", 0}, {Arguments, `{"a": "b`, 0}}}},
		"harmony":  {{"<|channel|>analysis<|message|>Hm<", []Delta{{Reasoning, "Hm", 0}}}},
	} {
		parser := detect(t, templates[format]).Plan(t.Context(), auto).NewParser()
		for _, step := range steps {
			if diff := cmp.Diff(step.want, parser.Push(step.text)); diff != "" {
				t.Errorf("%s, %q (-want +got):\n%s", format, step.text, diff)
			}
		}
	}
}

// A parser that read its input again for each piece would take minutes here.
func TestLongOutputsByteByByte(t *testing.T) {
	for _, test := range []struct{ format, start, unit string }{
		{"hermes", `<tool_call>{"x": `, " "},
		{"hermes", `<tool_call>{"x": `, "<tool_cal"},
		{"hermes", `<tool_call>{"x": `, `<tool_call>{"a":"`},
		{"hermes", `<tool_call>{"x": `, "["},
		{"hermes", "<think>a", " "},
		{"qwen xml", "<tool_call><function=f><parameter=a>", " "},
		{"qwen xml", "<tool_call><function=f><parameter=a>[", "1,"},
		{"glm 4.7", "<tool_call>", "a"},
		{"pythonic", "[f(a=", "["},
		{"gemma 4", "<|tool_call>call:f{a:", "b"},
		{"harmony", "<|channel|>", "to="},
	} {
		plan := detect(t, templates[test.format]+"</think>").Plan(t.Context(), auto)
		text := test.start + strings.Repeat(test.unit, 100_000/len(test.unit))
		if !parse(t, plan, byteByByte(text)...).equal(parse(t, plan, text)) {
			t.Errorf("%s: a run of %q is read otherwise in pieces", test.format, test.unit)
		}
	}
}
