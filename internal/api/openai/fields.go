package openai

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/baton-serving/baton/internal/jsonfile"
	"github.com/baton-serving/baton/internal/request"
)

// fields reads typed values out of a JSON object. Null counts as absent. The
// first fault is kept for err and later reads carry on with fallbacks, so a
// parser reads as a list of fields with one check at its end.
type fields struct {
	values map[string]json.RawMessage
	// path leads from the body to this object, as in "messages[2].".
	path string
	// fault is shared with the enclosing objects.
	fault *error
}

func parseFields(data []byte) (*fields, error) {
	data = jsonfile.UTF8(data)
	if !utf8.Valid(data) {
		return nil, request.Invalid("", "the request body is not valid UTF-8")
	}
	if nestedTooDeep(data) {
		return nil, request.Invalid("", "the request body is nested deeper than the limit of %d levels", maxJSONDepth)
	}
	if kindOf(bytes.TrimLeft(data, " \t\r\n")) != jsonObject {
		return nil, request.Invalid("", "the request body must be a JSON object")
	}
	values, err := splitObject(data)
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return nil, request.Invalid("", "the request body is not valid JSON: %v, at byte %d", syntax.Err, syntax.ByteOffset)
	}
	if errors.Is(err, errTooMany) {
		return nil, request.Invalid("", "the request body has more than the limit of %d members", maxMembers)
	}
	if err != nil {
		return nil, request.Invalid("", "the request body is not valid JSON: %v", err)
	}
	return &fields{values: values, fault: new(error)}, nil
}

// jsonKind is a JSON type, worded for error messages.
type jsonKind = request.Loggable

const (
	jsonNull    jsonKind = "null"
	jsonBoolean jsonKind = "a boolean"
	jsonNumber  jsonKind = "a number"
	jsonString  jsonKind = "a string"
	jsonArray   jsonKind = "an array"
	jsonObject  jsonKind = "an object"
)

// kindOf takes valid JSON with no space in front, or nothing.
func kindOf(raw json.RawMessage) jsonKind {
	if len(raw) == 0 {
		return jsonNull
	}
	switch raw[0] {
	case 'n':
		return jsonNull
	case 't', 'f':
		return jsonBoolean
	case '"':
		return jsonString
	case '[':
		return jsonArray
	case '{':
		return jsonObject
	default:
		return jsonNumber
	}
}

func (f *fields) err() error { return *f.fault }

func (f *fields) fail(err error) {
	if *f.fault == nil {
		*f.fault = err
	}
}

// invalid records a fault in the field name. The message starts with that name.
func (f *fields) invalid(name, format string, args ...any) {
	f.fail(request.Invalid(f.path+name, "%s "+format, append([]any{request.Loggable(f.path + name)}, args...)...))
}

func (f *fields) kind(name string) jsonKind { return kindOf(f.values[name]) }

func (f *fields) has(name string) bool { return f.kind(name) != jsonNull }

func (f *fields) require(name string) {
	if !f.has(name) {
		f.invalid(name, "is required")
	}
}

// expect reports whether raw is of the wanted kind, and records a fault if not.
func (f *fields) expect(name string, raw json.RawMessage, want jsonKind) bool {
	got := kindOf(raw)
	if got != want {
		f.invalid(name, "must be %s, not %s", want, got)
	}
	return got == want
}

// typed returns the field's JSON if it is there and of the wanted kind, else nil.
func (f *fields) typed(name string, want jsonKind) json.RawMessage {
	if raw := f.values[name]; f.has(name) && f.expect(name, raw, want) {
		return raw
	}
	return nil
}

// fits reports whether a field's JSON has at most limit bytes, and records a fault if not.
func (f *fields) fits(name string, limit int) bool {
	size := len(f.values[name])
	if size > limit {
		f.invalid(name, "has %d bytes; the limit is %d", size, limit)
	}
	return size <= limit
}

func (f *fields) boolean(name string, fallback bool) bool {
	if raw := f.typed(name, jsonBoolean); raw != nil {
		return raw[0] == 't'
	}
	return fallback
}

func (f *fields) number(name string, fallback float64) float64 {
	raw := f.typed(name, jsonNumber)
	if raw == nil {
		return fallback
	}
	value, err := strconv.ParseFloat(string(raw), 64)
	if err != nil {
		f.invalid(name, "is too large")
		return fallback
	}
	return value
}

// integer reads a whole number from low to high. 16.0 and 1e3 are whole numbers.
func (f *fields) integer(name string, fallback, low, high int64) int64 {
	raw := f.typed(name, jsonNumber)
	if raw == nil {
		return fallback
	}
	value, err := strconv.ParseInt(string(raw), 10, 64)
	if err != nil {
		if float := f.number(name, math.NaN()); float == math.Trunc(float) && math.Abs(float) < 1<<53 {
			value, err = int64(float), nil
		}
	}
	if err != nil || value < low || value > high {
		f.invalid(name, "must be a whole number from %d to %d, got %.40s", low, high, raw)
		return fallback
	}
	return value
}

func (f *fields) text(name string) string {
	if !f.has(name) {
		return ""
	}
	return f.asText(name, f.values[name])
}

func (f *fields) asText(name string, raw json.RawMessage) (text string) {
	if f.expect(name, raw, jsonString) {
		text = unquote(raw)
	}
	return text
}

// object returns a nested object, which is empty if it is absent or faulty.
func (f *fields) object(name string) *fields {
	if !f.has(name) {
		return &fields{path: f.path + name + ".", fault: f.fault}
	}
	return f.asObject(name, f.values[name])
}

func (f *fields) asObject(name string, raw json.RawMessage) *fields {
	nested := &fields{path: f.path + name + ".", fault: f.fault}
	if f.expect(name, raw, jsonObject) {
		var err error
		if nested.values, err = splitObject(raw); err != nil {
			f.invalid(name, "has more than the limit of %d members", maxMembers)
		}
	}
	return nested
}

// list returns an array's items, and gives up as soon as there are over limit.
func (f *fields) list(name string, limit int) []json.RawMessage {
	raw := f.typed(name, jsonArray)
	if raw == nil {
		return nil
	}
	items, err := splitArray(raw, limit)
	if err != nil {
		f.invalid(name, "has more than the limit of %d items", limit)
		return nil
	}
	return items
}

// texts reads an array of at most limit strings.
func (f *fields) texts(name string, limit int) (texts []string) {
	for _, item := range f.list(name, limit) {
		texts = append(texts, f.asText(name, item))
	}
	return texts
}

// tokens reads an array of at most limit ids within the vocabulary.
func (f *fields) tokens(name string, limit int, limits request.Limits) []int32 {
	raw := f.typed(name, jsonArray)
	if raw == nil {
		return nil
	}
	if countTokens(raw) > limit {
		f.invalid(name, "has more than the limit of %d token ids", limit)
		return nil
	}
	return f.asTokens(name, raw, limits)
}

// countTokens measures an array of ids without parsing it. An empty one counts as 1.
func countTokens(raw json.RawMessage) int { return bytes.Count(raw, []byte(",")) + 1 }

// asTokens parses by hand because encoding/json would read a null as token 0.
func (f *fields) asTokens(name string, raw json.RawMessage, limits request.Limits) []int32 {
	if !f.expect(name, raw, jsonArray) {
		return nil
	}
	items := bytes.TrimSpace(raw[1 : len(raw)-1])
	if len(items) == 0 {
		return nil
	}
	tokens := make([]int32, 0, countTokens(raw))
	for item := range bytes.SplitSeq(items, []byte(",")) {
		token, err := strconv.ParseInt(string(bytes.TrimSpace(item)), 10, 32)
		if err != nil {
			f.invalid(name, "has no token id at index %d; ids are whole numbers from 0 to %d", len(tokens), limits.VocabSize-1)
			return nil
		}
		tokens = append(tokens, int32(token))
	}
	f.fail(limits.CheckTokens(f.path+name, tokens))
	return tokens
}
