package responses

import (
	"crypto/rand"
	"net/http"

	"github.com/baton-serving/baton/internal/api/generate"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/kvconnector"
)

// The statuses of a response, of which an item has the first three.
const (
	inProgress = "in_progress"
	completed  = "completed"
	incomplete = "incomplete"
	failed     = "failed"
)

// itemKind is how one kind of output item is spelled.
type itemKind struct {
	name, idPrefix string
	// deltaEvent and doneEvent carry its text, which the second has in the member doneField.
	deltaEvent, doneEvent, doneField string
}

var (
	messageItem   = &itemKind{"message", "msg_", "response.output_text.delta", "response.output_text.done", "text"}
	reasoningItem = &itemKind{"reasoning", "rs_", "response.reasoning_text.delta", "response.reasoning_text.done", "text"}
	callItem      = &itemKind{"function_call", "fc_", "response.function_call_arguments.delta", "response.function_call_arguments.done", "arguments"}

	itemKinds = [...]*itemKind{generate.Content: messageItem, generate.Reasoning: reasoningItem, generate.Call: callItem}
)

// item is one part of the output.
type item struct {
	kind       *itemKind
	id, status string
	// text of a call is its arguments.
	text   string
	callID string
	name   toolName
}

// bytes is about what an item takes in the cache.
func (it item) bytes() int { return 512 + len(it.text) + len(it.name.name) }

type object = map[string]any

// encoder is the generate.Encoder of one response.
type encoder struct {
	settings   settings
	namespaced map[string]toolName
	// summarizes repeats the reasoning as its summary, which is all that some clients show.
	summarizes bool
	// packs repeats it as encrypted_content, which is all that some clients send back.
	packs bool
	// recent is nil if the client wants nothing stored.
	recent *itemCache

	items []item
	stream
}

type response struct {
	ID                string `json:"id"`
	Object            string `json:"object"`
	CreatedAt         int64  `json:"created_at"`
	Model             string `json:"model"`
	Status            string `json:"status"`
	Error             object `json:"error"`
	IncompleteDetails object `json:"incomplete_details"`
	Output            []any  `json:"output"`
	Usage             object `json:"usage"`
	Store             bool   `json:"store"`
	*settings
	Handoff *kvconnector.Params `json:"kv_transfer_params,omitempty"`
}

func (e *encoder) Whole(r *generate.Reply, choices []generate.Span) any {
	parts, status := choices[0].Parts, statusAfter(choices[0].Outcome)
	if len(parts) == 0 {
		parts = []generate.Part{{Kind: generate.Content}}
	}
	for i := range parts {
		e.begin(&parts[i])
		if i < len(parts)-1 {
			e.complete(string(parts[i].Text), completed)
		} else {
			e.complete(string(parts[i].Text), status)
		}
	}
	return e.response(r, status)
}

// statusAfter is that of a response and of its last item.
func statusAfter(outcome generate.Outcome) string {
	if outcome.Finish == request.FinishLength {
		return incomplete
	}
	return completed
}

// begin adds the item that starts with part, with no text yet.
func (e *encoder) begin(part *generate.Part) {
	kind := itemKinds[part.Kind]
	name, inNamespace := e.namespaced[part.Name]
	if !inNamespace {
		name = toolName{name: part.Name}
	}
	e.items = append(e.items, item{kind: kind, id: kind.idPrefix + rand.Text(), status: inProgress, callID: part.ID, name: name})
}

func (e *encoder) last() *item { return &e.items[len(e.items)-1] }

// complete ends the last item.
func (e *encoder) complete(text, status string) {
	it := e.last()
	it.text, it.status = text, status
	if e.recent != nil {
		e.recent.put(*it)
	}
}

func (e *encoder) response(r *generate.Reply, status string) *response {
	shown := &response{
		ID: r.ID, Object: "response", CreatedAt: r.Arrived.Unix(), Model: r.Model.Names[0], Status: status,
		Output: []any{}, settings: &e.settings, Handoff: r.Handoff(),
	}
	if status == inProgress {
		return shown
	}
	for i := range e.items {
		shown.Output = append(shown.Output, e.show(&e.items[i]))
	}
	if status == incomplete {
		shown.IncompleteDetails = object{"reason": "max_output_tokens"}
	}
	usage := r.Usage()
	shown.Usage = object{
		"input_tokens": usage.Prompt, "output_tokens": usage.Output, "total_tokens": usage.Prompt + usage.Output,
		"input_tokens_details":  object{"cached_tokens": usage.Cached, "cache_write_tokens": 0},
		"output_tokens_details": object{"reasoning_tokens": usage.Reasoning},
	}
	return shown
}

func (e *encoder) show(it *item) object {
	shown := object{"type": it.kind.name, "id": it.id, "status": it.status}
	// An item has no parts until it is done: a stream adds them by events of their own.
	parts := func(part object, wanted bool) []object {
		if wanted && it.status != inProgress {
			return []object{part}
		}
		return []object{}
	}
	switch it.kind {
	case messageItem:
		shown["role"], shown["content"] = "assistant", parts(contentPart(it), true)
	case reasoningItem:
		shown["content"], shown["summary"] = parts(contentPart(it), true), parts(summaryPart(it), e.summarizes)
		if e.packs && it.status != inProgress {
			shown["encrypted_content"] = pack(it.text)
		}
	case callItem:
		shown["call_id"], shown["name"], shown["arguments"] = it.callID, it.name.name, it.text
		if it.name.namespace != "" {
			shown["namespace"] = it.name.namespace
		}
	}
	return shown
}

func contentPart(it *item) object {
	if it.kind == reasoningItem {
		return object{"type": "reasoning_text", "text": it.text}
	}
	return object{"type": "output_text", "text": it.text, "annotations": []any{}}
}

func summaryPart(it *item) object { return object{"type": "summary_text", "text": it.text} }

// failureCode is one of the few that a response's error may have.
func failureCode(status int) string {
	switch status {
	case http.StatusBadRequest:
		return "invalid_prompt"
	case http.StatusTooManyRequests:
		return "rate_limit_exceeded"
	}
	return "server_error"
}
