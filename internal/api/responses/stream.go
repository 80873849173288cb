package responses

import (
	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/api/generate"
)

// stream is where an encoder is in its events.
type stream struct {
	events exchange.NamedEvents
	// open is the last item's part, with its text so far, while that item is in progress.
	open    *generate.Part
	outcome generate.Outcome
}

// deltaEvent is a struct, unlike the others, since there is one for each token.
type deltaEvent struct {
	Type         string `json:"type"`
	Sequence     int    `json:"sequence_number"`
	ItemID       string `json:"item_id"`
	OutputIndex  int    `json:"output_index"`
	ContentIndex *int   `json:"content_index,omitempty"`
	Delta        string `json:"delta"`
	Logprobs     []any  `json:"logprobs,omitzero"`
}

func (e *encoder) Chunk(r *generate.Reply, s *generate.Span) error {
	e.events.To, e.outcome = r.Exchange, s.Outcome
	if s.First {
		started := e.response(r, inProgress)
		e.send("response.created", object{"response": started})
		e.send("response.in_progress", object{"response": started})
	}
	for i := range s.Parts {
		part := &s.Parts[i]
		if e.open == nil || !part.Extends(e.open.Kind) {
			e.closeItem(completed)
			e.openItem(part)
		}
		e.extendItem(part.Text)
	}
	return e.events.Err
}

func (e *encoder) End(r *generate.Reply) error {
	if len(e.items) == 0 {
		e.openItem(&generate.Part{Kind: generate.Content})
	}
	status := statusAfter(e.outcome)
	e.closeItem(status)
	e.send("response."+status, object{"response": e.response(r, status)})
	return e.events.Err
}

// Abort sends no done events, on which a client would run a call that was cut short.
func (e *encoder) Abort(r *generate.Reply, failure *exchange.Error) {
	if e.open != nil {
		e.last().text, e.last().status = string(e.open.Text), incomplete
	}
	shown := e.response(r, failed)
	shown.Error = object{"code": failureCode(failure.Code), "message": failure.Message}
	e.send("response.failed", object{"response": shown})
}

func (e *encoder) openItem(part *generate.Part) {
	e.begin(part)
	e.open = &generate.Part{Kind: part.Kind}
	it := e.last()
	e.send("response.output_item.added", object{"output_index": len(e.items) - 1, "item": e.show(it)})
	if it.kind != callItem {
		e.sendAboutItem("response.content_part.added", object{"content_index": 0, "part": contentPart(it)})
	}
	if e.hasSummary(it) {
		e.sendAboutItem("response.reasoning_summary_part.added", object{"summary_index": 0, "part": summaryPart(it)})
	}
}

func (e *encoder) hasSummary(it *item) bool { return it.kind == reasoningItem && e.summarizes }

func (e *encoder) extendItem(text []byte) {
	if len(text) == 0 {
		return
	}
	it := e.last()
	e.open.Text = append(e.open.Text, text...)
	event := deltaEvent{Type: it.kind.deltaEvent, Sequence: e.events.To.Events, ItemID: it.id, OutputIndex: len(e.items) - 1, Delta: string(text)}
	if it.kind != callItem {
		event.ContentIndex = new(0)
	}
	if it.kind == messageItem {
		event.Logprobs = []any{}
	}
	e.events.Queue(event.Type, &event)
	if e.hasSummary(it) {
		e.sendAboutItem("response.reasoning_summary_text.delta", object{"summary_index": 0, "delta": event.Delta})
	}
}

func (e *encoder) closeItem(status string) {
	if e.open == nil {
		return
	}
	e.complete(string(e.open.Text), status)
	e.open = nil
	it := e.last()
	done := object{it.kind.doneField: it.text}
	switch it.kind {
	case callItem:
		done["name"] = it.name.name
	case messageItem:
		done["content_index"], done["logprobs"] = 0, []any{}
	default:
		done["content_index"] = 0
	}
	e.sendAboutItem(it.kind.doneEvent, done)
	if it.kind != callItem {
		e.sendAboutItem("response.content_part.done", object{"content_index": 0, "part": contentPart(it)})
	}
	if e.hasSummary(it) {
		e.sendAboutItem("response.reasoning_summary_text.done", object{"summary_index": 0, "text": it.text})
		e.sendAboutItem("response.reasoning_summary_part.done", object{"summary_index": 0, "part": summaryPart(it)})
	}
	e.send("response.output_item.done", object{"output_index": len(e.items) - 1, "item": e.show(it)})
}

func (e *encoder) sendAboutItem(name string, event object) {
	event["item_id"], event["output_index"] = e.last().id, len(e.items)-1
	e.send(name, event)
}

func (s *stream) send(name string, event object) {
	event["sequence_number"] = s.events.To.Events
	s.events.QueueObject(name, event)
}
