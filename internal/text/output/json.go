package output

import (
	"encoding/json"
	"fmt"
)

// jsonArguments passes on a JSON object as it is written.
type jsonArguments struct {
	w       *callWriter
	scanner valueScanner
}

func (r *jsonArguments) read(b byte) progress {
	if !r.w.begun && isBlank(b) {
		return reading
	}
	if !r.w.begun && b != '{' {
		return refused
	}
	result := r.scanner.read(b)
	if result != refused {
		r.w.write(b)
	}
	return result
}

// valueScanner finds the end of a JSON value, and does not check it.
type valueScanner struct {
	depth             int
	inString, escaped bool
}

// read finishes with a string, an object or an array that is the whole value.
func (s *valueScanner) read(b byte) progress {
	switch {
	case s.escaped:
		s.escaped = false
	case s.inString && b == '\\':
		s.escaped = true
	case b == '"':
		s.inString = !s.inString
		if !s.inString && s.depth == 0 {
			return finished
		}
	case s.inString:
	case b == '<':
		// Outside a string this can only be a tag, after JSON that was left open.
		return refused
	case b == '{' || b == '[':
		s.depth++
	case b == '}' || b == ']':
		s.depth--
		if s.depth <= 0 {
			return finished
		}
	}
	return reading
}

// endsBefore reports whether b follows a number or a word that is the whole value.
func (s *valueScanner) endsBefore(b byte) bool {
	return s.depth == 0 && !s.inString && (b == ',' || b == '}')
}

// unquote returns "" for anything but a JSON string.
func unquote(value []byte) (text string) {
	_ = json.Unmarshal(value, &text)
	return text
}

func quote(text []byte) string { return `"` + string(appendEscaped(nil, text)) + `"` }

// appendEscaped works on bytes, unlike json.Marshal, so that text may end inside a character.
func appendEscaped(escaped, text []byte) []byte {
	for _, b := range text {
		switch {
		case b == '"' || b == '\\':
			escaped = append(escaped, '\\', b)
		case b == '\n':
			escaped = append(escaped, `\n`...)
		case b == '\t':
			escaped = append(escaped, `\t`...)
		case b < ' ':
			escaped = fmt.Appendf(escaped, `\u%04x`, b)
		default:
			escaped = append(escaped, b)
		}
	}
	return escaped
}
