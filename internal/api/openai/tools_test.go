package openai

import (
	"regexp"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/text/grammar"
	"github.com/baton-serving/baton/internal/text/toolcall"
)

const (
	weatherTool = `"tools":[{"type":"function","function":{"name":"weather","parameters":{"type":"object"}}}]`
	twoCalls    = "Well.<tool_call>\n" + `{"name": "weather", "arguments": {"in": "Köln"}}` + "\n</tool_call>\n<tool_call>\n" +
		`{"name": "weather", "arguments": {}}` + "\n</tool_call>"
	hermesTemplate = `{# <tool_call> #}{% for t in tools or [] %}{{ t.function.name }};{% endfor %}{% for m in messages %}` +
		`{% for c in m.tool_calls %}{{ c.id }}={{ c.function.arguments | tojson }};{% endfor %}{{ m.tool_call_id }}:{{ m.content }};{% endfor %}`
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

func TestToolChoice(t *testing.T) {
	f := newToolFront(t, hermesTemplate, twoCalls)
	weather := []toolcall.Function{{Name: "weather", Parameters: []byte(`{"type":"object"}`)}}
	for fields, want := range map[string]struct {
		finish  string
		calls   int
		grammar grammar.Spec
	}{
		`"tool_choice":"none"`:        {"stop", 0, ""},
		`"parallel_tool_calls":false`: {"tool_calls", 1, ""},
		`"max_tokens":55`:             {"length", 1, ""},
		`"stop":"Köln"`:               {"stop", 1, ""},
		`"tool_choice":"required"`:    {"tool_calls", 2, toolcall.Hermes.Force(weather, true)},
		`"tool_choice":{"type":"function","function":{"name":"weather"}}`: {"stop", 1, toolcall.Hermes.Force(weather, false)},
		`"response_format":{"type":"json_object"},"ignore_eos":true`: {
			"tool_calls", 2, grammar.Either(grammar.JSONObject(), toolcall.Hermes.Force(weather, true)),
		},
	} {
		choice := pick(f.post(chatPath, `{`+hello+`,`+weatherTool+`,`+fields+`}`).value(), "choices.0")
		calls, _ := pick(choice, "message.tool_calls").([]any)
		equal(t, fields, []any{pick(choice, "finish_reason"), len(calls), f.lastRequest().Grammar}, []any{want.finish, want.calls, want.grammar})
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
	want := bytesOf(`weather;1={"z": 1, "c": "<"};2={};:;1:rain;`)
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
	f.post(chatPath, `{`+tools(maxTemplateJSONBytes-100)+`}`).expect("choices.0.message.content", `"Well."`)
	call := `{"role":"assistant","tool_calls":[{"function":{"name":"f","arguments":` + object(maxTemplateJSONBytes/2) + `}}]}`
	for param, fields := range map[string]string{
		"tools":                tools(maxTemplateJSONBytes),
		"chat_template_kwargs": hello + `,"chat_template_kwargs":` + object(maxTemplateJSONBytes),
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
