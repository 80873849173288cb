package output

import (
	"bytes"
	"encoding/json"
	"slices"
)

// phase is the place of a reader in an object.
type phase int

const (
	beforeObject phase = iota
	beforeKey
	inKey
	afterKey
	beforeValue
	inValue
	afterValue
)

// objectCall reads a call that is a JSON object with a name and arguments, in either order.
type objectCall struct {
	w *callWriter
	// untagged says that no marker need have announced the call, so that the object may be any answer.
	untagged bool

	phase phase
	key   string
	// token is the key or value being read, unless it is being streamed.
	token     []byte
	scanner   valueScanner
	streaming bool
	// arguments is set if they are known before the call can begin.
	arguments []byte
}

// callKeys tell an untagged call from any other JSON answer, which is then not held back.
var callKeys = []string{"name", "parameters", "arguments", "type"}

func (c *objectCall) read(b byte) progress {
	if c.phase == inValue && c.scanner.endsBefore(b) {
		c.endValue()
	}
	switch {
	case c.phase == inKey || c.phase == inValue:
		return c.readToken(b)
	case isBlank(b):
	case c.phase == beforeObject && b == '{', c.phase == afterValue && b == ',':
		c.phase = beforeKey
	case c.phase == beforeKey && b == '"':
		c.phase, c.token, c.scanner = inKey, nil, valueScanner{}
		return c.readToken(b)
	case c.phase == afterKey && b == ':' && (!c.untagged || c.w.begun || slices.Contains(callKeys, c.key)):
		c.phase = beforeValue
	case c.phase == beforeValue:
		c.phase, c.token, c.scanner = inValue, nil, valueScanner{}
		c.streaming = b == '{' && c.readsArguments() && c.w.name != ""
		return c.readToken(b)
	case (c.phase == beforeKey || c.phase == afterValue) && b == '}':
		return c.endObject()
	default:
		return refused
	}
	return reading
}

func (c *objectCall) readsArguments() bool {
	return (c.key == "arguments" || c.key == "parameters") && !c.w.begun && c.arguments == nil
}

func (c *objectCall) readToken(b byte) progress {
	result := c.scanner.read(b)
	if result == refused {
		return refused
	}
	if c.streaming {
		c.w.write(b)
	} else {
		c.token = append(c.token, b)
	}
	switch {
	case result == finished && c.phase == inKey:
		c.key, c.phase = unquote(c.token), afterKey
	case result == finished:
		c.endValue()
	}
	return reading
}

func (c *objectCall) endValue() {
	c.phase, c.streaming = afterValue, false
	switch {
	case c.key == "name" && c.w.name == "":
		c.w.name = unquote(c.token)
	case c.readsArguments():
		c.arguments = argumentsOf(c.token)
	}
	if !c.w.begun && c.w.name != "" && c.arguments != nil {
		c.w.write(c.arguments...)
	}
}

func (c *objectCall) endObject() progress {
	// Without a marker to say so, an object that has only a name is not a call.
	if !c.w.begun && c.w.name != "" && !c.untagged {
		c.w.writeString("{}")
	}
	if !c.w.begun {
		return refused
	}
	return finished
}

// argumentsOf takes an object, and what models write in its place: null, or an
// object inside a string. Any other value is passed on for the client to refuse.
func argumentsOf(value []byte) []byte {
	value = bytes.TrimRight(value, blanks)
	if string(value) == "null" || string(value) == `""` {
		return []byte("{}")
	}
	if inner := []byte(unquote(value)); bytes.HasPrefix(inner, []byte("{")) && json.Valid(inner) {
		return inner
	}
	return value
}
