package frontend

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/api/modeltext"
)

// agentTemplate shows everything that a dialect can put into a conversation.
const agentTemplate = `{# <tool_call> <think> </think> #}{{ reasoning_effort }}{{ enable_thinking }}{{ mood }}` +
	`{% for t in tools or [] %}{{ t.function.name }}({{ t.function.description }}){% endfor %}{% for m in messages %}` +
	`{{ m.role }}{{ m.tool_call_id }}:{% if m.reasoning_content %}[{{ m.reasoning_content }}]{% endif %}{{ m.content }}` +
	`{% for c in m.tool_calls %}{{ c.id }}={{ c.function.name }}{{ c.function.arguments | tojson }}{% endfor %};{% endfor %}` +
	`{% if add_generation_prompt %}>{% endif %}`

var (
	thought  = "Or " + call("decoy", "{}") + "?"
	thinking = "<think>\n" + thought + "\n</think>"
	// agentOutput has reasoning, content and two calls.
	agentOutput = thinking + "\n\n" + twoCalls
)

func quoted(text string) string {
	data, _ := json.Marshal(text)
	return string(data)
}

// joined concatenates the strings that path selects in each event of a stream.
func (a answer) joined(path string) string {
	var text strings.Builder
	for _, value := range pick(a.value(), "*."+path).([]any) {
		if value != nil {
			text.WriteString(value.(string))
		}
	}
	return text.String()
}

func TestReasoningIsSplitFromContentAndHasNoCalls(t *testing.T) {
	f := newToolFront(t, agentTemplate, agentOutput)
	whole := f.post(chatPath, `{`+hello+`,`+weatherTool+`}`)
	whole.expect("choices.0.message.reasoning", quoted(thought))
	whole.expect("choices.0.message.reasoning_content", quoted(thought))
	whole.expect("choices.0.message.content", `"Well."`)
	whole.expect("choices.0.message.tool_calls.*.function.name", `["weather","weather"]`)
	// Each byte is a token. Those of the opening tag before its last could still have been content.
	whole.expect("usage.completion_tokens_details.reasoning_tokens", fmt.Sprint(len(thinking)-len("<think")))

	stream := f.post(chatPath, `{`+hello+`,`+weatherTool+`,"stream":true}`)
	for field, want := range map[string]string{"reasoning": thought, "reasoning_content": thought, "content": "Well."} {
		equal(t, "streamed "+field, stream.joined("choices.0.delta."+field), want)
	}

	hidden := f.post(chatPath, `{`+hello+`,`+weatherTool+`,"include_reasoning":false}`)
	hidden.expect("choices.0.message.reasoning", "null")
	equal(t, "usage without the reasoning", pick(hidden.value(), "usage"), pick(whole.value(), "usage"))
	f.post(completionsPath, `{"prompt":"x","max_tokens":8}`).expect("choices.0.text", `"<think>\n"`)
}

func TestASchemaBindsAfterTheReasoning(t *testing.T) {
	f := newToolFront(t, agentTemplate, "<think>no JSON</think>ab")
	f.post(chatPath, `{`+hello+`,"structured_outputs":{"regex":"a+b"}}`).expect("choices.0.message.content", `"ab"`)
	for text, want := range map[string]bool{"<think>no JSON</think>aab": true, "ab": true, "<think>ab": false, "<think></think>b": false} {
		equal(t, text, f.allows(text), want)
	}
}

func TestMarkersThatAreSpecialTokensAreNotSkipped(t *testing.T) {
	f, files := newFront(t, &script{output: []int32{259, 'a', tokenBOS, 260, 'b', tokenEOS}}), testFiles()
	files["chat_template.jinja"] = []byte(agentTemplate)
	files["tokenizer.json"] = []byte(strings.Replace(string(files["tokenizer.json"]), `"special":true}]`,
		`"special":true},{"id":259,"content":"<think>","special":true},{"id":260,"content":"</think>","special":true}]`, 1))
	f.model.Text = mustLoad(t, files)
	a := f.post(chatPath, `{`+hello+`}`)
	a.expect("choices.0.message", `{"role":"assistant","content":"b","reasoning":"a","reasoning_content":"a"}`)
	a.expect("usage.completion_tokens_details.reasoning_tokens", "4")
	f.post(completionsPath, `{"prompt":"x"}`).expect("choices.0.text", `"ab"`)
}

func TestARequestOverridesTheOperatorsVariables(t *testing.T) {
	f := chatFront(t, agentTemplate, modeltext.ChatOptions{DefaultKwargs: `{"enable_thinking":false,"mood":"!"}`})
	for fields, want := range map[string]string{
		`"n":1`:                     "False!",
		`"reasoning_effort":"high"`: "highTrue!",
		`"reasoning_effort":"none"`: "noneFalse!",
		`"reasoning_effort":"low","chat_template_kwargs":{"enable_thinking":false,"mood":"?"}`: "lowFalse?",
	} {
		f.post(chatPath, `{`+hello+`,`+fields+`}`)
		equal(t, fields, f.prompt(), want+"user:hi;>")
	}
	for _, bad := range []string{`[]`, `{`, `{"messages":[]}`} {
		if (modeltext.ChatOptions{DefaultKwargs: bad}).Validate() == nil {
			t.Errorf("%s passes for variables", bad)
		}
	}
}

func TestContinueFinalMessage(t *testing.T) {
	const body = `{"continue_final_message":true,"messages":[{"role":"user","content":"a "},{"role":"assistant","content":"a "}]}`
	for shown, want := range map[string]string{
		`{{ m.content }}`:        "a ;a ",
		`{{ m.content | trim }}`: "a;a",
		`{% for p in m.content %}({{ p.text }}){% endfor %}`: "(a );(a ",
	} {
		f := chatFront(t, `{% for m in messages %}`+shown+`;{% endfor %}{{ '>' if add_generation_prompt }}`, modeltext.ChatOptions{})
		f.post(chatPath, body).expect("error", "null")
		equal(t, shown, f.prompt(), want)
	}
	chatFront(t, `{{ messages[0].content }}`, modeltext.ChatOptions{}).post(chatPath, body).refused(400, "messages", "cannot be continued")
	withCall := strings.Replace(body, `"a "}]`, `"a ","tool_calls":[{"function":{"name":"f"}}]}]`, 1)
	chatFront(t, agentTemplate, modeltext.ChatOptions{}).post(chatPath, withCall).refused(400, "continue_final_message", "tool calls")
}

func TestLaterInstructionsAreNeverLost(t *testing.T) {
	const body = `{"messages":[{"role":"system","content":"s"},{"role":"user","content":"u"},{"role":"%s","content":"t"}]}`
	const firstOnly = `{% for m in messages if m == messages[0] or m.role not in ['system', 'developer'] %}{{ m.content }};{% endfor %}`
	for _, role := range []string{"system", "developer"} {
		f := chatFront(t, firstOnly, modeltext.ChatOptions{})
		f.post(chatPath, fmt.Sprintf(body, role))
		equal(t, role, f.prompt(), "s\n\nt;u;")
		f = chatFront(t, `{% for m in messages if m.role in ['user', 'system', 'developer'] %}{{ m.content }};{% endfor %}`, modeltext.ChatOptions{})
		f.post(chatPath, fmt.Sprintf(body, role))
		equal(t, role+" where it is shown", f.prompt(), "s;u;t;")
	}
}

func TestAValidHistoryIsAdaptedOnlyForATemplateThatWouldRaise(t *testing.T) {
	const body = `{"tools":[{"function":{"name":"f"}}],"tool_choice":"none","messages":[{"role":"assistant","content":"c","reasoning":"r","tool_calls":[{"function":{"name":"f"}}]}]}`
	const shows = `{% for t in tools %}{{ t.function | tojson }}{% endfor %}{% for m in messages %}{{ m.thinking }}|{{ m.content }}{% endfor %}`
	for checks, want := range map[string]string{
		``: `{"name": "f"}r|c`,
		`{% for t in tools %}{{ '' + t.function.description }}{% endfor %}`:                            `{"name": "f", "description": "", "parameters": {"type": "object", "properties": {}}}r|c`,
		`{% for m in messages if m.thinking and m.content %}{{ raise_exception('both') }}{% endfor %}`: `{"name": "f"}r` + "\n\nc|",
	} {
		f := chatFront(t, checks+shows, modeltext.ChatOptions{})
		f.post(chatPath, body).expect("error", "null")
		equal(t, checks, f.prompt(), want)
	}
}
