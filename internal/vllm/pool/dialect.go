package pool

import (
	"github.com/baton-serving/baton/internal/api/route"
	"github.com/baton-serving/baton/internal/api/sse"
	"github.com/baton-serving/baton/internal/request"
)

// A dialect is what the pool must know of a family of vLLM's routes. All three take
// kv_transfer_params, min_tokens and cache_salt, and return the first in a whole reply.
type dialect struct {
	// prompt lists the fields that become the prompt, from the one that varies least.
	prompt []string
	// limits are the fields that bound the output. A prefill leg always has the first.
	limits []string
	// idPrefix, if set, starts the request_id of each leg, because the route ignores X-Request-Id.
	idPrefix string
	// check, if set, refuses a body that no hand-off can serve.
	check func(object) error
	// relaysErrors says that vLLM's errors already have the shape that Baton's route gives them.
	relaysErrors bool

	// An event is of the kind of the first sign that it has, and else of otherEvents.
	signs       []sign
	otherEvents eventKind
	// finishKey comes before a reason, whose first bytes are looked up in finishes. Any other string is a stop.
	finishKey string
	finishes  map[string]request.FinishReason
}

var dialects = map[route.Dialect]*dialect{
	route.OpenAI: {
		prompt: []string{"tools", "messages", "prompt"}, limits: []string{"max_tokens", "max_completion_tokens"}, relaysErrors: true,
		signs: []sign{
			{starts: sse.Done, kind: ends},
			{starts: `{"error":`, kind: fails},
			{has: `"choices":[]`},
			{has: `{"role":"assistant","content":""}`, kind: mayFinish},
		},
		otherEvents: isToken | mayFinish,
		finishKey:   `"finish_reason":`,
		finishes:    map[string]request.FinishReason{`"length"`: request.FinishLength, `"abort"`: request.FinishError, `"error"`: request.FinishError},
	},
	route.Responses: {
		prompt: []string{"tools", "instructions", "input"}, limits: []string{"max_output_tokens"}, idPrefix: "resp_", check: refuseResponsesState,
		signs: []sign{
			{nameEnds: ".delta", kind: isToken},
			{nameEnds: "response.created", kind: opens},
			{nameEnds: "response.in_progress", kind: opens},
			{nameEnds: "response.completed", kind: ends},
			{nameEnds: "response.incomplete", kind: ends | mayFinish},
			{nameEnds: "response.failed", kind: ends | fails},
			{nameEnds: "error", kind: ends | fails},
		},
		finishKey: `"incomplete_details":`,
		finishes:  map[string]request.FinishReason{`{`: request.FinishLength},
	},
	route.Anthropic: {
		prompt: []string{"tools", "system", "messages"}, limits: []string{"max_tokens"}, check: refuseMessagesState,
		signs: []sign{
			{has: `"type":"signature_delta"`},
			{nameEnds: "content_block_delta", kind: isToken},
			{nameEnds: "message_start", kind: opens},
			{nameEnds: "ping", kind: opens},
			{nameEnds: "message_delta", kind: mayFinish},
			{nameEnds: "message_stop", kind: ends},
			{nameEnds: "error", kind: ends | fails},
		},
		finishKey: `"stop_reason":`,
		finishes:  map[string]request.FinishReason{`"max_tokens"`: request.FinishLength, `"model_context_window_exceeded"`: request.FinishLength},
	},
}
