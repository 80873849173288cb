package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/baton-serving/baton/internal/api/sse"
)

// turn is a request of an agent, in no dialect.
type turn struct {
	system, question string
	// tool is the schema of the tool named weather. With forced, the model must call it.
	tool           body
	strict, forced bool
	// earlier, if set, made one call, which gave result.
	earlier *said
	result  string
	schema  body
	// budget, if positive, bounds the tokens of reasoning.
	budget int
	greedy bool
}

// said is a reply, in no dialect.
type said struct {
	Reasoning, Content string
	// Tool and Arguments join those of all calls.
	Tool, Arguments                             string
	PromptTokens, OutputTokens, ReasoningTokens int
}

// A dialect is one of the APIs that agents speak.
type dialect struct {
	name, path string
	request    func(turn) body
	// read adds a whole reply, or one event of a stream.
	read func(*said, node)
	// lastEvent is the type of the event that ends a good stream, unless that is [DONE].
	lastEvent string
}

var dialects = []dialect{
	{"chat", "/v1/chat/completions", chatRequest, readChat, ""},
	{"responses", "/v1/responses", responsesRequest, readResponses, "response.completed"},
	{"messages", "/v1/messages", messagesRequest, readMessages, "message_stop"},
}

const (
	toolName = "weather"
	callID   = "call_1"
)

func (d dialect) open(p *process, t turn, stream bool) *call {
	request := d.request(t).with(body{"model": p.setup.model, "stream": stream})
	if t.greedy {
		request["temperature"] = 0
	}
	if stream && d.lastEvent == "" {
		request = request.with(streamed)
	}
	return p.do(p.t.Context(), http.MethodPost, d.path, encode(request))
}

// soFar is what the chunks that have been read say.
func (d dialect) soFar(r reply) (s said) {
	for _, chunk := range r.chunks {
		d.read(&s, node{map[string]any(chunk)})
	}
	return s
}

func (d dialect) finish(c *call) (said, error) {
	r := c.finish()
	if errors.Is(r.broken, sse.ErrTruncated) && r.field("type") == d.lastEvent {
		r.broken = nil
	}
	return d.soFar(r), r.failure()
}

func (d dialect) ask(p *process, t turn, stream bool) (said, error) {
	return d.finish(d.open(p, t, stream))
}

// node is a part of a JSON value. One that is missing reads as zero.
type node struct{ value any }

func (n node) at(path string) node {
	for key := range strings.SplitSeq(path, ".") {
		object, _ := n.value.(map[string]any)
		n.value = object[key]
	}
	return n
}

func (n node) text(path string) string {
	text, _ := n.at(path).value.(string)
	return text
}

func (n node) count(path string) int {
	number, _ := n.at(path).value.(float64)
	return int(number)
}

func (n node) list(path string) (items []node) {
	values, _ := n.at(path).value.([]any)
	for _, value := range values {
		items = append(items, node{value})
	}
	return items
}

// openAIRequest has what OpenAI's two dialects share.
func openAIRequest(t turn) (request body, messages []body) {
	request = body{}
	if t.forced {
		request["tool_choice"] = "required"
	}
	if t.budget > 0 {
		request["thinking_token_budget"] = t.budget
	}
	if t.system != "" {
		messages = []body{{"role": "system", "content": t.system}}
	}
	return request, append(messages, body{"role": "user", "content": t.question})
}

func chatRequest(t turn) body {
	request, messages := openAIRequest(t)
	if t.tool != nil {
		request["tools"] = []body{{"type": "function", "function": body{"name": toolName, "parameters": t.tool, "strict": t.strict}}}
	}
	if t.schema != nil {
		request = request.with(schemaFormat(t.schema))
	}
	if s := t.earlier; s != nil {
		call := body{"id": callID, "type": "function", "function": body{"name": s.Tool, "arguments": s.Arguments}}
		messages = append(messages,
			body{"role": "assistant", "reasoning": s.Reasoning, "content": s.Content, "tool_calls": []body{call}},
			body{"role": "tool", "tool_call_id": callID, "content": t.result})
	}
	return request.with(body{"messages": messages})
}

func readChat(s *said, chunk node) {
	for _, choice := range chunk.list("choices") {
		for _, message := range []node{choice.at("message"), choice.at("delta")} {
			s.Reasoning += message.text("reasoning")
			s.Content += message.text("content")
			for _, call := range message.list("tool_calls") {
				s.Tool += call.text("function.name")
				s.Arguments += call.text("function.arguments")
			}
		}
	}
	s.PromptTokens += chunk.count("usage.prompt_tokens")
	s.OutputTokens += chunk.count("usage.completion_tokens")
	s.ReasoningTokens += chunk.count("usage.completion_tokens_details.reasoning_tokens")
}

func responsesRequest(t turn) body {
	request, input := openAIRequest(t)
	if t.tool != nil {
		request["tools"] = []body{{"type": "function", "name": toolName, "parameters": t.tool, "strict": t.strict}}
	}
	if t.schema != nil {
		request["text"] = body{"format": body{"type": "json_schema", "name": "answer", "schema": t.schema}}
	}
	if s := t.earlier; s != nil {
		input = append(input,
			body{"type": "reasoning", "summary": []body{}, "content": []body{{"type": "reasoning_text", "text": s.Reasoning}}},
			body{"role": "assistant", "content": s.Content},
			body{"type": "function_call", "call_id": callID, "name": s.Tool, "arguments": s.Arguments},
			body{"type": "function_call_output", "call_id": callID, "output": t.result})
	}
	return request.with(body{"input": input})
}

func readResponses(s *said, chunk node) {
	texts := map[string]*string{"reasoning_text": &s.Reasoning, "output_text": &s.Content, "function_call_arguments": &s.Arguments}
	for kind, text := range texts {
		if chunk.text("type") == fmt.Sprintf("response.%s.delta", kind) {
			*text += chunk.text("delta")
		}
	}
	if chunk.text("type") == "response.output_item.added" {
		s.Tool += chunk.text("item.name")
	}
	for _, item := range chunk.list("output") {
		s.Tool += item.text("name")
		s.Arguments += item.text("arguments")
		for _, part := range item.list("content") {
			*texts[part.text("type")] += part.text("text")
		}
	}
	for _, usage := range []node{chunk.at("usage"), chunk.at("response.usage")} {
		s.PromptTokens += usage.count("input_tokens")
		s.OutputTokens += usage.count("output_tokens")
		s.ReasoningTokens += usage.count("output_tokens_details.reasoning_tokens")
	}
}

func messagesRequest(t turn) body {
	request, messages := body{"max_tokens": 1024}, []body{{"role": "user", "content": t.question}}
	if t.system != "" {
		request["system"] = t.system
	}
	if t.tool != nil {
		request["tools"] = []body{{"name": toolName, "input_schema": t.tool, "strict": t.strict}}
	}
	if t.forced {
		request["tool_choice"] = body{"type": "any"}
	}
	if t.budget > 0 {
		request["thinking"] = body{"type": "enabled", "budget_tokens": t.budget}
	}
	if t.schema != nil {
		request["output_config"] = body{"format": body{"type": "json_schema", "schema": t.schema}}
	}
	if s := t.earlier; s != nil {
		messages = append(messages,
			body{"role": "assistant", "content": []body{
				{"type": "thinking", "thinking": s.Reasoning, "signature": "any"},
				{"type": "text", "text": s.Content},
				{"type": "tool_use", "id": callID, "name": s.Tool, "input": json.RawMessage(s.Arguments)},
			}},
			body{"role": "user", "content": []body{{"type": "tool_result", "tool_use_id": callID, "content": t.result}}})
	}
	return request.with(body{"messages": messages})
}

func readMessages(s *said, chunk node) {
	for _, block := range append(chunk.list("content"), chunk.at("content_block"), chunk.at("delta")) {
		s.Reasoning += block.text("thinking")
		s.Content += block.text("text")
		s.Tool += block.text("name")
		s.Arguments += block.text("partial_json")
		if input, _ := block.at("input").value.(map[string]any); len(input) > 0 {
			// The other dialects give the model's own spelling, which has a space after each colon.
			s.Arguments += strings.ReplaceAll(string(encode(input)), `":`, `": `)
		}
	}
	// A stream gives usage at its start and at its end, each time in total.
	for _, usage := range []node{chunk.at("message.usage"), chunk.at("usage")} {
		s.PromptTokens = max(s.PromptTokens, usage.count("input_tokens")+usage.count("cache_read_input_tokens"))
		s.OutputTokens = max(s.OutputTokens, usage.count("output_tokens"))
		s.ReasoningTokens = max(s.ReasoningTokens, usage.count("output_tokens_details.thinking_tokens"))
	}
}
