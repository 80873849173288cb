package pool

import (
	"bytes"
	"iter"

	"github.com/baton-serving/baton/internal/api/sse"
	"github.com/baton-serving/baton/internal/request"
)

// eventKind is a set of what an event means to the pool.
type eventKind uint8

const (
	// opens marks an event that a worker may send before it has computed anything.
	opens eventKind = 1 << iota
	isToken
	mayFinish
	fails
	ends
)

// A sign tells an event's kind by its name and its data. A part that is empty fits every event.
// Events are searched, not parsed. No text can pass for a key, as its quotes are escaped.
type sign struct {
	nameEnds, starts, has string
	kind                  eventKind
}

type event struct {
	data []byte
	kind eventKind
}

func (e event) is(kind eventKind) bool { return e.kind&kind != 0 }

// events reads the whole events in text.
func (d *dialect) events(text []byte) iter.Seq[event] {
	return func(yield func(event) bool) {
		var name []byte
		for line := range bytes.Lines(text) {
			if given, ok := bytes.CutPrefix(line, []byte("event:")); ok {
				name = bytes.TrimSpace(given)
			}
			if data := sse.Data(line); len(data) > 0 {
				if !yield(event{data, d.kindOf(name, data)}) {
					return
				}
				name = nil
			}
		}
	}
}

func (d *dialect) kindOf(name, data []byte) eventKind {
	for _, s := range d.signs {
		if bytes.HasSuffix(name, []byte(s.nameEnds)) && bytes.HasPrefix(data, []byte(s.starts)) && bytes.Contains(data, []byte(s.has)) {
			return s.kind
		}
	}
	return d.otherEvents
}

// firstResult returns the first event in text that comes of computing.
func (d *dialect) firstResult(text []byte) (first event, found bool) {
	for e := range d.events(text) {
		if !e.is(opens) {
			return e, true
		}
	}
	return event{}, false
}

// wholeEvents returns text up to its last blank line.
func wholeEvents(text []byte) []byte {
	end := len(text)
	for end > 0 && !bytes.HasSuffix(text[:end], []byte("\n\n")) && !bytes.HasSuffix(text[:end], []byte("\n\r\n")) {
		end = bytes.LastIndexByte(text[:end-1], '\n') + 1
	}
	return text[:end]
}

// finishIn returns the first finish reason in a reply or an event, as the metrics name it.
func (d *dialect) finishIn(data []byte) request.FinishReason {
	_, value, _ := bytes.Cut(data, []byte(d.finishKey))
	value = bytes.TrimLeft(value, " ")
	if bytes.HasPrefix(value, []byte("null")) || len(value) == 0 {
		return request.NotFinished
	}
	for start, reason := range d.finishes {
		if bytes.HasPrefix(value, []byte(start)) {
			return reason
		}
	}
	return request.FinishStop
}
