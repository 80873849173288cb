package fields

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// The functions here cut JSON into slices of itself. encoding/json would copy a
// prompt once for each level above it, at a fifth of the speed.

var errTooMany = errors.New("too many items")

// jsonReader accepts what encoding/json does, such as half of a surrogate pair.
type jsonReader struct {
	*jsontext.Decoder
	data []byte
}

func newJSONReader(data []byte) jsonReader {
	return jsonReader{jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)), data}
}

func (r jsonReader) value() (json.RawMessage, error) {
	value, err := r.ReadValue()
	end := int(r.InputOffset())
	return r.data[end-len(value) : end : end], err
}

// each calls read for each item of the array or object that is all of the data.
func (r jsonReader) each(limit int, read func() error) error {
	_, err := r.ReadToken()
	for count := 0; err == nil && r.PeekKind() != '}' && r.PeekKind() != ']'; count++ {
		if count == limit {
			return errTooMany
		}
		err = read()
	}
	if err == nil {
		_, err = r.ReadToken()
	}
	if err == nil && len(bytes.TrimLeft(r.data[r.InputOffset():], " \t\r\n")) > 0 {
		err = &jsontext.SyntacticError{ByteOffset: r.InputOffset(), Err: errors.New("more follows the top-level value")}
	}
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// splitObject takes data that starts an object. Of two members with one name, the last counts.
func splitObject(data []byte) (map[string]json.RawMessage, error) {
	r, members := newJSONReader(data), map[string]json.RawMessage{}
	return members, r.each(maxMembers, func() error {
		name, err := r.value()
		if err == nil {
			members[unquote(name)], err = r.value()
		}
		return err
	})
}

// splitArray takes data that starts an array.
func splitArray(data []byte, limit int) (items []json.RawMessage, err error) {
	r := newJSONReader(data)
	err = r.each(limit, func() error {
		item, err := r.value()
		items = append(items, item)
		return err
	})
	return items, err
}

// unquote takes a valid string.
func unquote(quoted []byte) string {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return string(quoted[1 : len(quoted)-1])
	}
	text, _ := jsontext.AppendUnquote(make([]byte, 0, len(quoted)), quoted) // half of a surrogate pair becomes U+FFFD
	return string(text)
}

// IsObject reports whether data, with no space around it, is a JSON object within the limit on depth.
func IsObject(data []byte) bool {
	return KindOf(data) == Object && !nestedTooDeep(data) && json.Valid(data)
}

func nestedTooDeep(data []byte) bool {
	depth := 0
	for i := 0; i < len(data) && depth <= maxJSONDepth; i++ {
		switch data[i] {
		case '"':
			i = stringEnd(data, i)
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		}
	}
	return depth > maxJSONDepth
}

// stringEnd finds the quote that closes the string at data[open], or else the end of data.
func stringEnd(data []byte, open int) int {
	for end := open; ; {
		distance := bytes.IndexByte(data[end+1:], '"')
		if distance < 0 {
			return len(data)
		}
		end += 1 + distance
		backslashes := 0
		for data[end-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return end
		}
	}
}
