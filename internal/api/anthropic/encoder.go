package anthropic

import (
	"bytes"
	"encoding/json"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/api/fields"
	"github.com/baton-serving/baton/internal/api/generate"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/kvconnector"
)

// signature is never checked. It is not empty, since clients then do not send the thinking back as thinking.
const signature = "unsigned"

type object = map[string]any

// encoder is the generate.Encoder of one message. Its fields are for a stream.
type encoder struct {
	events exchange.NamedEvents
	// blocks counts those that have started. The last, of the kind open, has not stopped.
	blocks  int
	open    generate.PartKind
	outcome generate.Outcome
}

type message struct {
	ID      string   `json:"id"`
	Type    string   `json:"type"`
	Role    string   `json:"role"`
	Model   string   `json:"model"`
	Content []object `json:"content"`
	ending
	Usage   usage               `json:"usage"`
	Handoff *kvconnector.Params `json:"kv_transfer_params,omitempty"`
}

type ending struct {
	StopReason   *string `json:"stop_reason"`
	StopSequence *string `json:"stop_sequence"`
}

type usage struct {
	// InputTokens leaves out those that were read from the cache.
	InputTokens   int `json:"input_tokens"`
	CacheRead     int `json:"cache_read_input_tokens"`
	CacheCreation int `json:"cache_creation_input_tokens"`
	OutputTokens  int `json:"output_tokens"`
	OutputDetails struct {
		ThinkingTokens int `json:"thinking_tokens"`
	} `json:"output_tokens_details"`
}

func newUsage(counted generate.Usage) usage {
	u := usage{InputTokens: counted.Prompt - counted.Cached, CacheRead: counted.Cached, OutputTokens: counted.Output}
	u.OutputDetails.ThinkingTokens = counted.Reasoning
	return u
}

func newMessage(r *generate.Reply) *message {
	return &message{ID: r.ID, Type: "message", Role: "assistant", Model: r.Model.Names[0], Content: []object{}, Usage: newUsage(r.Usage())}
}

func newEnding(r *generate.Reply, outcome generate.Outcome) ending {
	sequence, bySequence := outcome.StopReason.(string)
	switch {
	case outcome.Finish == request.FinishLength && r.FillsContext():
		return ending{StopReason: new("model_context_window_exceeded")}
	case outcome.Finish == request.FinishLength:
		return ending{StopReason: new("max_tokens")}
	case bySequence:
		return ending{new("stop_sequence"), &sequence}
	case outcome.AwaitsTools():
		return ending{StopReason: new("tool_use")}
	}
	return ending{StopReason: new("end_turn")}
}

// newBlock returns a block that starts as part does, and has text.
func newBlock(part *generate.Part, text []byte) object {
	switch part.Kind {
	case generate.Reasoning:
		return object{"type": "thinking", "thinking": string(text), "signature": signature}
	case generate.Call:
		return object{"type": "tool_use", "id": part.ID, "name": part.Name, "input": newInput(text)}
	default:
		return object{"type": "text", "text": string(text)}
	}
}

// newInput must be an object. Arguments that are cut short or malformed are wrapped, so that no tool takes them for its own.
func newInput(arguments []byte) any {
	switch trimmed := bytes.TrimSpace(arguments); {
	case len(trimmed) == 0:
		return object{}
	case fields.IsObject(trimmed):
		return json.RawMessage(trimmed)
	}
	return object{"INVALID_JSON": string(arguments)}
}

func (*encoder) Whole(r *generate.Reply, choices []generate.Span) any {
	whole, s := newMessage(r), &choices[0]
	for i := range s.Parts {
		whole.Content = append(whole.Content, newBlock(&s.Parts[i], s.Parts[i].Text))
	}
	whole.ending, whole.Handoff = newEnding(r, s.Outcome), r.Handoff()
	return whole
}

// deltaEvent is a struct, unlike the others, since there is one for each token.
type deltaEvent struct {
	Type  string `json:"type"`
	Index int    `json:"index"`
	Delta delta  `json:"delta"`
}

type delta struct {
	Type        string `json:"type"`
	Text        string `json:"text,omitempty"`
	Thinking    string `json:"thinking,omitempty"`
	PartialJSON string `json:"partial_json,omitempty"`
	Signature   string `json:"signature,omitempty"`
}

func newDelta(part *generate.Part) delta {
	switch part.Kind {
	case generate.Reasoning:
		return delta{Type: "thinking_delta", Thinking: string(part.Text)}
	case generate.Call:
		return delta{Type: "input_json_delta", PartialJSON: string(part.Text)}
	default:
		return delta{Type: "text_delta", Text: string(part.Text)}
	}
}

func (e *encoder) Chunk(r *generate.Reply, s *generate.Span) error {
	e.events.To, e.outcome = r.Exchange, s.Outcome
	if s.First {
		e.events.QueueObject("message_start", object{"message": newMessage(r)})
	}
	for i := range s.Parts {
		part := &s.Parts[i]
		if e.blocks == 0 || !part.Extends(e.open) {
			e.stopBlock()
			e.startBlock(part)
		}
		if len(part.Text) > 0 {
			e.sendDelta(newDelta(part))
		}
	}
	return e.events.Err
}

func (e *encoder) End(r *generate.Reply) error {
	e.stopBlock()
	last := object{"delta": newEnding(r, e.outcome), "usage": newUsage(r.Usage())}
	if handoff := r.Handoff(); handoff != nil {
		last["kv_transfer_params"] = handoff
	}
	e.events.QueueObject("message_delta", last)
	e.events.QueueObject("message_stop", object{})
	return e.events.Err
}

func (*encoder) Abort(*generate.Reply, *exchange.Error) {}

func (e *encoder) startBlock(part *generate.Part) {
	block := newBlock(part, nil)
	if part.Kind == generate.Reasoning {
		block["signature"] = "" // it comes last, as a delta
	}
	e.events.QueueObject("content_block_start", object{"index": e.blocks, "content_block": block})
	e.blocks, e.open = e.blocks+1, part.Kind
}

func (e *encoder) stopBlock() {
	if e.blocks == 0 {
		return
	}
	if e.open == generate.Reasoning {
		e.sendDelta(delta{Type: "signature_delta", Signature: signature})
	}
	e.events.QueueObject("content_block_stop", object{"index": e.blocks - 1})
}

func (e *encoder) sendDelta(d delta) {
	const name = "content_block_delta"
	e.events.Queue(name, &deltaEvent{name, e.blocks - 1, d})
}
