package output

import (
	"bytes"
	"strings"

	"github.com/baton-serving/baton/internal/text/grammar"
)

// xmlArguments reads members whose values stand raw between tags, and types them by the
// function's schema. A value is streamed once it is sure to be a string.
type xmlArguments struct {
	w          *callWriter
	notation   grammar.Notation
	parameters *grammar.Parameters

	phase phase
	frame frame
	key   []byte

	// value is the part of the value that has not been written.
	value []byte
	close tagFinder
	// atStart is set until the value's first byte.
	atStart bool
	// streaming says that the value is a string, and gathering that only its end can tell.
	streaming, gathering bool
}

// constants are the words that may be values of other types than string.
var constants = []string{"true", "false", "null", "True", "False", "None"}

func newXMLArguments(w *callWriter, n grammar.Notation, parameters *grammar.Parameters) *xmlArguments {
	r := &xmlArguments{w: w, notation: n, parameters: parameters, close: tagFinder{tag: strings.TrimSpace(n.AfterValue)}}
	r.awaitMember()
	return r
}

func (r *xmlArguments) awaitMember() {
	r.phase, r.frame, r.key = beforeKey, newFrame(r.notation.BeforeName, r.notation.Close), nil
}

func (r *xmlArguments) read(b byte) progress {
	switch {
	case r.phase == inValue:
		r.readValue(b)
		return reading
	case r.phase == inKey && b != r.notation.BeforeValue[0]:
		r.key = append(r.key, b)
		return reading
	case r.phase == inKey:
		r.phase, r.frame, r.key = afterKey, newFrame(r.notation.BeforeValue), bytes.Trim(r.key, blanks)
	}
	result := r.frame.read(b)
	switch {
	case result != finished:
		return result
	case r.phase == afterKey:
		r.beginValue()
	case r.frame.index == 0:
		r.phase = inKey
	case r.w.begun:
		r.w.writeString("}")
		return finished
	default:
		r.w.writeString("{}")
		return finished
	}
	return reading
}

func (r *xmlArguments) beginValue() {
	before := "{"
	if r.w.begun {
		before = ", "
	}
	r.w.writeString(before + quote(r.key) + ": ")
	r.phase, r.value, r.atStart, r.streaming, r.gathering = inValue, nil, true, false, false
	if r.parameters.IsString(string(r.key)) {
		r.stream()
	}
}

func (r *xmlArguments) stream() {
	r.w.writeString(`"`)
	r.streaming = true
}

func (r *xmlArguments) readValue(b byte) {
	isPadding := r.atStart && b == '\n' && strings.HasSuffix(r.notation.BeforeValue, "\n")
	r.atStart = false
	if isPadding {
		return
	}
	known := len(r.value)
	value, closed := r.close.read(r.value, b)
	r.value = value
	if !r.streaming && !r.gathering && !allBlank(value[known:]) {
		r.decideType()
	}
	text := r.value
	if strings.HasPrefix(r.notation.AfterValue, "\n") {
		text = bytes.TrimSuffix(text, []byte("\n"))
	}
	switch {
	case r.streaming && closed:
		r.w.writeEscaped(text...)
		r.w.writeString(`"`)
	case r.streaming:
		r.w.writeEscaped(text...)
		r.value = append(r.value[:0], r.value[len(text):]...)
	case closed:
		r.w.write(typedValue(r.parameters, string(r.key), string(text))...)
	}
	if closed {
		r.awaitMember()
	}
}

// decideType lets a value be streamed if no JSON but a string starts as it does.
func (r *xmlArguments) decideType() {
	start := bytes.TrimLeft(r.value, blanks)
	r.gathering = strings.IndexByte("{[-0123456789", start[0]) >= 0
	if _, result := matchAny(constants, start); result == refused && !r.gathering {
		r.stream()
	}
}
