package frontend

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

const (
	anthropicTool  = `"tools":[{"name":"weather","description":"d","input_schema":{"type":"object"}}]`
	anthropicHello = hello + `,"max_tokens":500`
)

func TestAMessageIsTheSameStreamedOrNot(t *testing.T) {
	f := newToolFront(t, agentTemplate, agentOutput)
	const fields = anthropicHello + `,"request_id":"r",` + anthropicTool
	whole := f.post(messagesPath, `{`+fields+`}`)
	whole.expect("content.*.type", `["thinking","text","tool_use","tool_use"]`)
	whole.expect("content.0.thinking", quoted(thought))
	whole.expect("content.2.input", `{"in":"Köln"}`)
	whole.expect("stop_reason", `"tool_use"`)
	whole.expect("usage.cache_read_input_tokens", "1")
	whole.expect("usage.input_tokens", fmt.Sprint(len(f.lastRequest().Prompt)-1))
	equal(t, "Request-Id", whole.header.Get("Request-Id"), "r")

	stream := f.post(messagesPath, `{"stream":true,`+fields+`}`)
	equal(t, "events", stream.eventTypes(),
		"message_start "+strings.Repeat("content_block_start content_block_delta content_block_stop ", 4)+"message_delta message_stop")
	equal(t, "the message that the events make", accumulate(t, stream.value().([]any)), whole.value())
}

// accumulate follows Anthropic's rules for making a message of its events.
func accumulate(t *testing.T, events []any) any {
	message := pick(events[0], "message").(map[string]any)
	var block map[string]any
	var input string
	for _, event := range events {
		delta, _ := pick(event, "delta").(map[string]any)
		switch pick(event, "type") {
		case "content_block_start":
			block, input = pick(event, "content_block").(map[string]any), ""
			equal[any](t, "index", pick(event, "index"), float64(len(message["content"].([]any))))
		case "content_block_delta":
			if field := strings.TrimSuffix(delta["type"].(string), "_delta"); field == "input_json" {
				input += delta["partial_json"].(string)
			} else {
				block[field] = block[field].(string) + delta[field].(string)
			}
		case "content_block_stop":
			if input != "" {
				block["input"] = decode(t, input)
			}
			message["content"] = append(message["content"].([]any), block)
		case "message_delta":
			message["stop_reason"], message["stop_sequence"], message["usage"] = delta["stop_reason"], delta["stop_sequence"], pick(event, "usage")
		}
	}
	return message
}

func TestWhyAMessageEnds(t *testing.T) {
	f := newFront(t, says("hello"))
	for fields, want := range map[string][]any{
		`"max_tokens":32000`:                    {"end_turn", nil},
		`"max_tokens":2`:                        {"max_tokens", nil},
		`"max_tokens":32000,"ignore_eos":true`:  {"model_context_window_exceeded", nil},
		`"max_tokens":9,"stop_sequences":["l"]`: {"stop_sequence", "l"},
	} {
		message := f.post(messagesPath, `{`+hello+`,`+fields+`}`).value()
		equal(t, fields, []any{pick(message, "stop_reason"), pick(message, "stop_sequence")}, want)
	}
	cut := newToolFront(t, agentTemplate, call("weather", `{"in": "Köln"}`)).post(messagesPath, `{`+hello+`,"max_tokens":51,`+anthropicTool+`}`)
	cut.expect("content.0.input", `{"INVALID_JSON":"{\"in\":"}`)
}

func TestBlocksMakeThePromptOfAChat(t *testing.T) {
	f := newToolFront(t, agentTemplate, "")
	body := func(result string) string {
		return `{"max_tokens":5,` + anthropicTool + `,"context_management":{"edits":[{"type":"clear_thinking_20251015","keep":"all"}]},
			"system":[{"type":"text","text":"x-anthropic-billing-header: cch=1f;"},{"type":"text","text":"s","cache_control":{"type":"ephemeral"}}],
			"messages":[{"role":"user","content":"hi"},{"role":"assistant","content":[{"type":"thinking","thinking":"hm","signature":"x"},
			{"type":"text","text":"Well."},{"type":"tool_use","id":"c1","name":"weather","input":{"in":"Köln"}}]},
			{"role":"user","content":[` + result + `]}]}`
	}
	const rain = `{"type":"tool_result","tool_use_id":"c1","content":[{"type":"text","text":"rain"}]}`
	f.post(messagesPath, body(rain)).expect("error", "null")
	equal(t, "the prompt", f.prompt(), toolTurn)
	f.post(messagesPath+"/count_tokens?beta=true", body(rain)).expect("", fmt.Sprintf(`{"input_tokens":%d}`, len(f.lastRequest().Prompt)))

	f.post(messagesPath, body(`{"type":"text","text":"So?"},{"type":"tool_result","tool_use_id":"c1","content":"down","is_error":true}`))
	equal(t, "with an error and a text", f.prompt(), strings.Replace(toolTurn, "rain;", "Error: down;user:So?;", 1))
	f.post(messagesPath, `{"max_tokens":5,"messages":[{"role":"user","content":"hi"},{"role":"assistant","content":"It is"}]}`)
	equal(t, "with the start of the answer", f.prompt(), "user:hi;assistant:It is")
}

func TestThinkingReachesTheTemplateAndTheGrammar(t *testing.T) {
	f := newToolFront(t, agentTemplate, "")
	for fields, want := range map[string]struct {
		prompt  string
		bounded bool
	}{
		`"thinking":null`:                                                 {"", false},
		`"thinking":{"type":"disabled"}`:                                  {"noneFalse", true},
		`"thinking":{"type":"enabled","budget_tokens":3}`:                 {"True", true},
		`"thinking":{"type":"adaptive"},"output_config":{"effort":"low"}`: {"lowTrue", false},
	} {
		f.post(messagesPath, `{`+anthropicHello+`,`+fields+`}`).expect("error", "null")
		equal(t, fields, []any{f.prompt(), f.allows("<think>a long thought</think>Yes")}, []any{want.prompt + "user:hi;>", !want.bounded})
	}
}

func TestMessagesFailInAnthropicsShape(t *testing.T) {
	f := newFront(t, failingAt(1, "hello"))
	for fields, phrase := range map[string]string{
		`"max_tokens":null`:                                                         "max_tokens is required",
		`"tools":[{"type":"web_search_2025"}]`:                                      "no built-in tools",
		`"messages":[{"role":"x","content":"x"}]`:                                   "messages[0].role",
		`"messages":[{"role":"user","content":[{"type":"image"}]}]`:                 "messages[0].content[0].type",
		`"messages":[{"role":"user","content":"` + strings.Repeat("x", 200) + `"}]`: "prompt is too long",
		`"context_management":{"edits":[{"type":"clear_tool_uses_20250919"}]}`:      "does not edit",
		`"thread":{"type":"create"}`:                                                "thread_unsupported_request",
	} {
		a := f.post(messagesPath, `{`+anthropicHello+`,`+fields+`}`)
		if a.status != http.StatusBadRequest || pick(a.value(), "type") != "error" || pick(a.value(), "error.type") != "invalid_request_error" || !strings.Contains(a.body, phrase) {
			t.Errorf("%s gave %d: %s", fields, a.status, a.body)
		}
	}
	calls := strings.Repeat(`,{"type":"tool_use","name":"f"}`, 1025)[1:]
	f.post(messagesPath, `{"max_tokens":1,"messages":[{"role":"assistant","content":[`+calls+`]}]}`).
		expect("error.message", `"messages must not have more than the limit of 1024 calls in one turn"`)
	results := `{"role":"user","content":[` + strings.Repeat(`,{"type":"tool_result"}`, 4096)[1:] + `]},`
	f.post(messagesPath, `{"max_tokens":1,"messages":[`+strings.Repeat(results, 5)+`"is never read"]}`).
		expect("error.message", `"messages have more than the limit of 16384 messages and tool results"`)
	f.post(messagesPath, `{`+anthropicHello+`,"model":"other"}`).expect("error.type", `"not_found_error"`)
	broken := f.post(messagesPath, `{`+anthropicHello+`,"stream":true}`)
	equal(t, "events", broken.eventTypes(), "message_start content_block_start content_block_delta error")
	broken.expect("3.error", `{"type":"overloaded_error","message":"gone"}`)
}

func TestAChatsOwnFieldsAreRefusedInOtherDialects(t *testing.T) {
	f := newFront(t, says(""))
	shared := []string{
		`"n":2`, `"echo":true`, `"logprobs":true`, `"prompt_logprobs":0`, `"return_token_ids":true`, `"add_special_tokens":true`,
		`"max_completion_tokens":1`, `"reasoning_effort":"low"`, `"response_format":{"type":"json_object"}`,
	}
	for path, own := range map[string][2]string{responsesPath: {`"input":"hi"`, `"max_tokens":1`}, messagesPath: {anthropicHello, `"stop":"x"`}} {
		for _, field := range append(shared, own[1]) {
			name := strings.Split(field, `"`)[1]
			f.post(path, `{`+own[0]+`,`+field+`}`).expect("error.message", quoted(name+" is not supported; leave it out"))
		}
	}
}
