package toolcall

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

type phase int

const (
	beforeObject phase = iota
	beforeKey
	inKey
	beforeColon
	beforeValue
	inValue
	afterValue
)

// callReader is the place in a call's JSON object.
type callReader struct {
	phase phase
	key   string
	// token is the key or value being read, unless it is being streamed.
	token   []byte
	scanner valueScanner

	name string
	// arguments is set if they are known before the call can begin.
	arguments        []byte
	begun, streaming bool
}

// llamaKeys tell a call from any other JSON answer, which is then not held back.
var llamaKeys = []string{"name", "parameters", "arguments", "type"}

// readCall reports whether b belongs to the call. If not, the call is over.
func (p *Parser) readCall(b byte) bool {
	c := p.call
	if c.phase == inValue && c.scanner.endsBefore(b) {
		p.endValue()
	}
	switch {
	case c.phase == inKey || c.phase == inValue:
		return p.readToken(b)
	case strings.IndexByte(blanks, b) >= 0:
	case c.phase == beforeObject && b == '{', c.phase == afterValue && b == ',':
		c.phase = beforeKey
	case c.phase == beforeKey && b == '"':
		c.phase, c.token, c.scanner = inKey, nil, valueScanner{}
		return p.readToken(b)
	case c.phase == beforeColon && b == ':' && (p.format != Llama3 || c.begun || slices.Contains(llamaKeys, c.key)):
		c.phase = beforeValue
	case c.phase == beforeValue:
		c.phase, c.token, c.scanner = inValue, nil, valueScanner{}
		if b == '{' && c.readsArguments() && c.name != "" {
			p.beginCall()
			c.streaming = true
		}
		return p.readToken(b)
	case (c.phase == beforeKey || c.phase == afterValue) && b == '}':
		return p.endObject()
	default:
		return p.abandonCall()
	}
	p.held = append(p.held, b)
	return true
}

func (c *callReader) readsArguments() bool {
	return (c.key == "arguments" || c.key == "parameters") && !c.begun && c.arguments == nil
}

func (p *Parser) readToken(b byte) bool {
	c := p.call
	// Outside a string this can only be a tag, after JSON that was left open.
	if b == '<' && !c.scanner.inString {
		return p.abandonCall()
	}
	if c.streaming {
		p.out.arguments(p.calls-1, b)
	} else {
		p.held, c.token = append(p.held, b), append(c.token, b)
	}
	switch ended := c.scanner.read(b); {
	case ended && c.phase == inKey:
		c.key, c.phase = unquote(c.token), beforeColon
	case ended:
		p.endValue()
	}
	return true
}

func (p *Parser) endValue() {
	c := p.call
	c.phase, c.streaming = afterValue, false
	switch {
	case c.key == "name" && c.name == "":
		c.name = unquote(c.token)
	case c.readsArguments():
		c.arguments = argumentsOf(c.token)
	}
	if !c.begun && c.name != "" && c.arguments != nil {
		p.beginCall()
	}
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

// unquote returns "" for anything but a JSON string.
func unquote(value []byte) (text string) {
	_ = json.Unmarshal(value, &text)
	return text
}

func (p *Parser) beginCall() {
	p.out.begin(p.calls, p.call.name)
	p.out.arguments(p.calls, p.call.arguments...)
	p.calls++
	p.call.begun, p.held, p.inProse, p.closeTagDue = true, p.held[:0], false, p.format != Llama3
}

func (p *Parser) endObject() bool {
	c := p.call
	// Without a tag to say so, an object that has only a name is not a call.
	if !c.begun && c.name != "" && p.format != Llama3 {
		c.arguments = []byte("{}")
		p.beginCall()
	}
	if !c.begun {
		return p.abandonCall()
	}
	p.call, p.held = nil, p.held[:0]
	return true
}

// abandonCall keeps what it has read as content, and does not read it again.
func (p *Parser) abandonCall() bool {
	if !p.call.begun || len(bytes.TrimLeft(p.held, blanks)) > 0 {
		p.release()
	}
	p.call = nil
	return false
}

// valueScanner finds the end of a JSON value, and does not check it.
type valueScanner struct {
	depth             int
	inString, escaped bool
}

// read reports whether b ends a string, an object or an array that is the whole value.
func (s *valueScanner) read(b byte) bool {
	switch {
	case s.escaped:
		s.escaped = false
	case s.inString && b == '\\':
		s.escaped = true
	case b == '"':
		s.inString = !s.inString
		return !s.inString && s.depth == 0
	case s.inString:
	case b == '{' || b == '[':
		s.depth++
	case b == '}' || b == ']':
		s.depth--
		return s.depth <= 0
	}
	return false
}

// endsBefore reports whether b follows a number or a word that is the whole value.
func (s *valueScanner) endsBefore(b byte) bool {
	return s.depth == 0 && !s.inString && (b == ',' || b == '}')
}
