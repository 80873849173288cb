package frontend

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/api/modeltext"
	"github.com/baton-serving/baton/internal/text/grammar"
)

const (
	weatherTool = `"tools":[{"type":"function","function":{"name":"weather","parameters":{"type":"object"}}}]`
	twoCalls    = "Well.<tool_call>\n" + `{"name": "weather", "arguments": {"in": "Köln"}}` + "\n</tool_call>\n<tool_call>\n" +
		`{"name": "weather", "arguments": {}}` + "\n</tool_call>"
	hermesTemplate = `{# <tool_call> #}{% for t in tools or [] %}{{ t.function.name }};{% endfor %}{% for m in messages %}` +
		`{% for c in m.tool_calls %}{{ c.id }}={{ c.function.name }}{{ c.function.arguments | tojson }};{% endfor %}{{ m.tool_call_id }}:{{ m.content }};{% endfor %}`
	llamaTemplate = `{# <|start_header_id|> "parameters" #}>`
)

func newToolFront(t *testing.T, template, output string) *front {
	f, files := newFront(t, says(output)), testFiles()
	files["chat_template.jinja"] = []byte(template)
	f.model.Text, f.model.Limits.MaxModelLen, f.model.Limits.PoolTokens = mustLoad(t, files), 1000, 1000
	return f
}

func TestToolCallsAreTheSameStreamedOrNot(t *testing.T) {
	f := newToolFront(t, hermesTemplate, twoCalls)
	const fields = hello + `,` + weatherTool + `,"request_id":"r"`
	whole := f.post(chatPath, `{`+fields+`}`)
	whole.expect("choices.0.finish_reason", `"tool_calls"`)
	whole.expect("choices.0.message.content", `"Well."`)
	whole.expect("choices.0.message.tool_calls.*.function",
		`[{"name":"weather","arguments":"{\"in\": \"Köln\"}"},{"name":"weather","arguments":"{}"}]`)
	calls := pick(whole.value(), "choices.0.message.tool_calls").([]any)
	if pick(calls, "0.id") == pick(calls, "1.id") {
		t.Error("two calls share an id")
	}

	var joined []any
	var content string
	chunks := f.post(chatPath, `{`+fields+`,"stream":true}`).value().([]any)
	for _, chunk := range chunks {
		text, _ := pick(chunk, "choices.0.delta.content").(string)
		content += text
		parts, _ := pick(chunk, "choices.0.delta.tool_calls").([]any)
		for _, part := range parts {
			index := int(pick(part, "index").(float64))
			if delete(part.(map[string]any), "index"); index == len(joined) {
				joined = append(joined, part)
				continue
			}
			function := pick(joined[index], "function").(map[string]any)
			function["arguments"] = function["arguments"].(string) + pick(part, "function.arguments").(string)
		}
	}
	equal(t, "streamed calls", joined, calls)
	equal(t, "streamed content", content, "Well.")
	equal(t, "streamed finish", pick(chunks[len(chunks)-1], "choices.0.finish_reason"), "tool_calls")
}

// allows reports whether the last request's grammar lets the model write text, and stop.
func (f *front) allows(text string) bool {
	f.t.Helper()
	if f.lastRequest().Grammar == "" {
		return true
	}
	compiled, err := grammar.Compile(f.t.Context(), f.lastRequest().Grammar)
	if err != nil {
		f.t.Fatal(err)
	}
	matcher := compiled.Matcher(f.model.Text.Vocabulary(testLimits.VocabSize))
	return !slices.ContainsFunc(bytesOf(text), func(token int32) bool { return matcher.Advance(token) != nil }) && matcher.CanEnd()
}

func call(name, arguments string) string {
	return "<tool_call>\n" + `{"name": "` + name + `", "arguments": ` + arguments + "}\n</tool_call>"
}

func TestToolChoice(t *testing.T) {
	f := newToolFront(t, hermesTemplate, twoCalls)
	const tools = `"tools":[{"function":{"name":"weather","parameters":{"type":"object"}}},{"function":{"name":"clock"}}]`
	const weather = `{"type":"function","function":{"name":"weather"}}`
	outputs := []string{"Hi", `{"a":1}`, call("weather", "{}"), call("weather", "{}") + "\n" + call("weather", "{}"), call("clock", "{}")}
	for fields, want := range map[string]struct {
		finish string
		calls  int
		// allowed has a digit for each of outputs.
		allowed string
	}{
		`"tool_choice":"none"`:        {"stop", 0, "11111"},
		`"parallel_tool_calls":false`: {"tool_calls", 1, "11111"},
		`"max_tokens":55`:             {"length", 1, "11111"},
		`"stop":"Köln"`:               {"stop", 1, "11111"},
		`"tool_choice":"required"`:    {"tool_calls", 2, "00111"},
		`"tool_choice":` + weather:    {"stop", 1, "00100"},
		`"tool_choice":{"type":"allowed_tools","allowed_tools":{"mode":"auto","tools":[` + weather + `]}}`:     {"tool_calls", 2, "11110"},
		`"tool_choice":{"type":"allowed_tools","allowed_tools":{"mode":"required","tools":[` + weather + `]}}`: {"tool_calls", 2, "00110"},
		`"response_format":{"type":"json_object"},"ignore_eos":true`:                                           {"tool_calls", 2, "01111"},
	} {
		f.gen.output = append(bytesOf(strings.TrimPrefix(twoCalls, "Well.")), tokenEOS)
		choice := pick(f.post(chatPath, `{`+hello+`,`+tools+`,`+fields+`}`).value(), "choices.0")
		calls, _ := pick(choice, "message.tool_calls").([]any)
		var allowed string
		for _, output := range outputs {
			allowed += map[bool]string{false: "0", true: "1"}[f.allows(output)]
		}
		equal(t, fields, []any{pick(choice, "finish_reason"), len(calls), allowed}, []any{want.finish, want.calls, want.allowed})
		equal(t, "the prompt shows every tool", f.prompt(), "weather;clock;:hi;")
	}
}

func TestLlamaCall(t *testing.T) {
	a := newToolFront(t, llamaTemplate, `{"name": "weather", "parameters": {"a": 1}}`).post(chatPath, `{`+hello+`,`+weatherTool+`}`)
	a.expect("choices.0.message.tool_calls.*.function", `[{"name":"weather","arguments":"{\"a\": 1}"}]`)
	if !strings.Contains(a.body, `"content":null`) {
		t.Errorf("a reply that is only a call has content: %s", a.body)
	}
}

func TestToolsAndPastCallsReachTheTemplate(t *testing.T) {
	f := newToolFront(t, hermesTemplate, "")
	const fields = weatherTool + `,"messages":[{"role":"assistant","content":null,"tool_calls":[
		{"id":"1","type":"function","function":{"name":"weather","arguments":"{\"z\":1,\"c\":\"<\"}"}},
		{"id":"2","function":{"name":"weather","arguments":"{\"cut"}}]},{"role":"tool","tool_call_id":"1","content":"rain"}]`
	want := bytesOf(`weather;1=weather{"z": 1, "c": "<"};2=weather{};:;1:rain;`)
	f.post(chatPath, `{`+fields+`}`)
	equal(t, "prompt", f.lastRequest().Prompt, want)
	equal[any](t, "count", pick(f.post("/tokenize", `{`+fields+`}`).value(), "count"), float64(len(want)))
}

func TestACallGoesBackThroughATemplateThatChecksIDs(t *testing.T) {
	const likeMistral = `{% for m in messages if m.role == "tool" and m.tool_call_id | length != 9 %}{{ raise_exception("bad id") }}{% endfor %}>`
	f := newToolFront(t, likeMistral, twoCalls)
	const tools = weatherTool + `,"tool_choice":"required"`
	id := pick(f.post(chatPath, `{`+hello+`,`+tools+`}`).value(), "choices.0.message.tool_calls.0.id").(string)
	if !regexp.MustCompile(`^[a-zA-Z0-9]{9}$`).MatchString(id) {
		t.Errorf("the id is %q", id)
	}
	f.post(chatPath, `{"messages":[{"role":"tool","content":"rain","tool_call_id":"`+id+`"}],`+tools+`}`).
		expect("choices.0.finish_reason", `"tool_calls"`)
}

func TestJSONForTheTemplateIsLimitedBeforeItIsParsed(t *testing.T) {
	f := newToolFront(t, hermesTemplate, "Well.")
	// The template shows neither descriptions nor its own arguments, so the context refuses neither.
	object := func(size int) string { return `{"description":"` + strings.Repeat("x", size) + `"}` }
	tools := func(size int) string {
		return hello + `,"tools":[{"function":{"name":"f","parameters":` + object(size) + `}}]`
	}
	f.post(chatPath, `{`+tools(modeltext.MaxTemplateJSONBytes-100)+`}`).expect("choices.0.message.content", `"Well."`)
	call := `{"role":"assistant","tool_calls":[{"function":{"name":"f","arguments":` + object(modeltext.MaxTemplateJSONBytes/2) + `}}]}`
	for param, fields := range map[string]string{
		"tools":                tools(modeltext.MaxTemplateJSONBytes),
		"chat_template_kwargs": hello + `,"chat_template_kwargs":` + object(modeltext.MaxTemplateJSONBytes),
		"messages":             `"messages":` + repeated(call, 2),
	} {
		for _, path := range []string{chatPath, "/tokenize"} {
			refusal := f.post(path, `{`+fields+`}`).value()
			equal(t, path+" blames", pick(refusal, "error.param"), any(param))
			if message, _ := pick(refusal, "error.message").(string); !strings.Contains(message, "the limit is 4194304") {
				t.Errorf("%s with large %s: got %.200q", path, param, message)
			}
		}
	}
}

func TestCallsAreWrittenIntoTheTextForATemplateThatLeavesThemOut(t *testing.T) {
	const body = `{"messages":[{"role":"assistant","content":"Well.","tool_calls":[{"function":{"name":"weather","arguments":"{\"in\":\"Köln\"}"}},{"function":{"name":"weather"}}]}]}`
	const contentOnly = `{% for m in messages %}{{ m.content }}{% endfor %}`
	for template, want := range map[string]string{`{# <tool_call> #}` + contentOnly: twoCalls, contentOnly: "Well."} {
		f := newToolFront(t, template, "")
		f.post(chatPath, body).expect("error", "null")
		equal(t, template, f.prompt(), want)
	}
}

func TestAClientIsToldOfAPartOfItsSchemaThatIsLeftOut(t *testing.T) {
	var counted int
	f := newFront(t, says("{}"), func(s *server) { s.OnOmission = func() { counted++ } })
	ask := func(member string) string {
		return f.post(chatPath, `{`+hello+`,"structured_outputs":{"json":{"properties":{"sécret":`+member+`}}}}`).header.Get("X-Baton-Schema-Omitted")
	}
	equal(t, "the header for a schema that is enforced whole", ask(`{"type":"string"}`), "")
	if header := ask(`{"type":"string","pattern":"(a)\\1"}`); !strings.Contains(header, `s\u00e9cret`) {
		t.Errorf("the header is %q", header)
	}
	if log := f.log.String(); counted != 1 || strings.Count(log, "left out") != 1 || strings.Contains(log, "cret") {
		t.Errorf("it was counted %d times, and the log is %s", counted, log)
	}
}
