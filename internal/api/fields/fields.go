// Package fields reads typed values out of a request's JSON, and names the field at fault.
//
// Raw values are slices of the body. A caller that keeps one beyond the parsing clones it,
// or the whole body stays in memory.
package fields

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/baton-serving/baton/internal/jsonfile"
	"github.com/baton-serving/baton/internal/request"
)

// Limits on a body, set well above real use. docs/api.md lists them.
const (
	maxJSONDepth = 64
	// maxMembers bounds each object that is read, of which logit_bias is the largest.
	maxMembers = 1 << 16
)

// Reader reads the fields of one JSON object. Null counts as absent. The
// first fault is kept for Err and later reads carry on with fallbacks, so a
// parser reads as a list of fields with one check at its end.
type Reader struct {
	values map[string]json.RawMessage
	// path leads from the body to this object, as in "messages[2].".
	path string
	// fault is shared with the enclosing objects.
	fault *error
}

// Parse takes a request's body.
func Parse(data []byte) (*Reader, error) {
	data = jsonfile.UTF8(data)
	if !utf8.Valid(data) {
		return nil, request.Invalid("", "the request body is not valid UTF-8")
	}
	if nestedTooDeep(data) {
		return nil, request.Invalid("", "the request body is nested deeper than the limit of %d levels", maxJSONDepth)
	}
	if KindOf(bytes.TrimLeft(data, " \t\r\n")) != Object {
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
	return &Reader{values: values, fault: new(error)}, nil
}

// Kind is a JSON type, worded for error messages.
type Kind = request.Loggable

// The kinds.
const (
	Null    Kind = "null"
	Boolean Kind = "a boolean"
	Number  Kind = "a number"
	String  Kind = "a string"
	Array   Kind = "an array"
	Object  Kind = "an object"
)

// KindOf takes valid JSON with no space in front, or nothing.
func KindOf(raw json.RawMessage) Kind {
	if len(raw) == 0 {
		return Null
	}
	switch raw[0] {
	case 'n':
		return Null
	case 't', 'f':
		return Boolean
	case '"':
		return String
	case '[':
		return Array
	case '{':
		return Object
	default:
		return Number
	}
}

// Afresh returns a reader of the same object that has found no fault, and shares none.
func (f *Reader) Afresh() *Reader { return &Reader{values: f.values, path: f.path, fault: new(error)} }

// Members returns the object's values by name.
func (f *Reader) Members() map[string]json.RawMessage { return f.values }

// Raw returns a field's JSON, or nil.
func (f *Reader) Raw(name string) json.RawMessage { return f.values[name] }

// Path returns a field's name as an error gives it.
func (f *Reader) Path(name string) string { return f.path + name }

// Err returns the first fault in the whole body.
func (f *Reader) Err() error { return *f.fault }

// Fail records err, unless it is nil or comes after another.
func (f *Reader) Fail(err error) {
	if *f.fault == nil {
		*f.fault = err
	}
}

// Invalid records a fault in the field name. The message starts with that name.
func (f *Reader) Invalid(name, format string, args ...any) {
	f.Fail(request.Invalid(f.path+name, "%s "+format, append([]any{request.Loggable(f.path + name)}, args...)...))
}

// Kind returns a field's type.
func (f *Reader) Kind(name string) Kind { return KindOf(f.values[name]) }

// Has reports whether a field is there and not null.
func (f *Reader) Has(name string) bool { return f.Kind(name) != Null }

// Require records a fault if a field is absent.
func (f *Reader) Require(name string) {
	if !f.Has(name) {
		f.Invalid(name, "is required")
	}
}

// expect reports whether raw is of the wanted kind, and records a fault if not.
func (f *Reader) expect(name string, raw json.RawMessage, want Kind) bool {
	got := KindOf(raw)
	if got != want {
		f.Invalid(name, "must be %s, not %s", want, got)
	}
	return got == want
}

// Typed returns the field's JSON if it is there and of the wanted kind, else nil.
func (f *Reader) Typed(name string, want Kind) json.RawMessage {
	if raw := f.values[name]; f.Has(name) && f.expect(name, raw, want) {
		return raw
	}
	return nil
}

// Fits reports whether a field's JSON has at most limit bytes, and records a fault if not.
func (f *Reader) Fits(name string, limit int) bool {
	size := len(f.values[name])
	if size > limit {
		f.Invalid(name, "has %d bytes; the limit is %d", size, limit)
	}
	return size <= limit
}

// Boolean reads true or false.
func (f *Reader) Boolean(name string, fallback bool) bool {
	if raw := f.Typed(name, Boolean); raw != nil {
		return raw[0] == 't'
	}
	return fallback
}

// Number reads any number.
func (f *Reader) Number(name string, fallback float64) float64 {
	raw := f.Typed(name, Number)
	if raw == nil {
		return fallback
	}
	value, err := strconv.ParseFloat(string(raw), 64)
	if err != nil {
		f.Invalid(name, "is too large")
		return fallback
	}
	return value
}

// Integer reads a whole number from low to high. 16.0 and 1e3 are whole numbers.
func (f *Reader) Integer(name string, fallback, low, high int64) int64 {
	raw := f.Typed(name, Number)
	if raw == nil {
		return fallback
	}
	value, err := strconv.ParseInt(string(raw), 10, 64)
	if err != nil {
		if float := f.Number(name, math.NaN()); float == math.Trunc(float) && math.Abs(float) < 1<<53 {
			value, err = int64(float), nil
		}
	}
	if err != nil || value < low || value > high {
		f.Invalid(name, "must be a whole number from %d to %d, got %.40s", low, high, raw)
		return fallback
	}
	return value
}

// Text reads a string, which is empty if it is absent.
func (f *Reader) Text(name string) string {
	if !f.Has(name) {
		return ""
	}
	return f.AsText(name, f.values[name])
}

// OneOf reads a string that must be one of allowed. It is empty if it is absent.
func (f *Reader) OneOf(name string, allowed ...string) string {
	text := f.Text(name)
	if f.Has(name) && !slices.Contains(allowed, text) {
		f.Invalid(name, "must be one of %s, got %.40q", request.Loggable(fmt.Sprintf("%q", allowed)), text)
	}
	return text
}

// AsText reads raw, which is in the field name, as a string.
func (f *Reader) AsText(name string, raw json.RawMessage) (text string) {
	if f.expect(name, raw, String) {
		text = unquote(raw)
	}
	return text
}

// Object returns a nested object, which is empty if it is absent or faulty.
func (f *Reader) Object(name string) *Reader {
	if !f.Has(name) {
		return &Reader{path: f.path + name + ".", fault: f.fault}
	}
	return f.asObject(name, f.values[name])
}

func (f *Reader) asObject(name string, raw json.RawMessage) *Reader {
	nested := &Reader{path: f.path + name + ".", fault: f.fault}
	if f.expect(name, raw, Object) {
		var err error
		if nested.values, err = splitObject(raw); err != nil {
			f.Invalid(name, "has more than the limit of %d members", maxMembers)
		}
	}
	return nested
}

// List returns an array's items, and gives up as soon as there are over limit.
func (f *Reader) List(name string, limit int) []json.RawMessage {
	raw := f.Typed(name, Array)
	if raw == nil {
		return nil
	}
	items, err := splitArray(raw, limit)
	if err != nil {
		f.Invalid(name, "has more than the limit of %d items", limit)
		return nil
	}
	return items
}

// Objects yields the objects in an array of at most limit, until there is a fault.
func (f *Reader) Objects(name string, limit int) iter.Seq[*Reader] {
	return func(yield func(*Reader) bool) {
		for i, item := range f.List(name, limit) {
			if f.Err() != nil || !yield(f.asObject(name+"["+strconv.Itoa(i)+"]", item)) {
				return
			}
		}
	}
}

// Texts reads an array of at most limit strings.
func (f *Reader) Texts(name string, limit int) (texts []string) {
	for _, item := range f.List(name, limit) {
		texts = append(texts, f.AsText(name, item))
	}
	return texts
}

// Tokens reads an array of at most limit ids within the vocabulary.
func (f *Reader) Tokens(name string, limit int, limits request.Limits) []int32 {
	raw := f.Typed(name, Array)
	if raw == nil {
		return nil
	}
	if CountTokens(raw) > limit {
		f.Invalid(name, "has more than the limit of %d token ids", limit)
		return nil
	}
	return f.AsTokens(name, raw, limits)
}

// CountTokens measures an array of ids without parsing it. An empty one counts as 1.
func CountTokens(raw json.RawMessage) int { return bytes.Count(raw, []byte(",")) + 1 }

// AsTokens parses by hand because encoding/json would read a null as token 0.
func (f *Reader) AsTokens(name string, raw json.RawMessage, limits request.Limits) []int32 {
	if !f.expect(name, raw, Array) {
		return nil
	}
	items := bytes.TrimSpace(raw[1 : len(raw)-1])
	if len(items) == 0 {
		return []int32{}
	}
	tokens := make([]int32, 0, CountTokens(raw))
	for item := range bytes.SplitSeq(items, []byte(",")) {
		token, err := strconv.ParseInt(string(bytes.TrimSpace(item)), 10, 32)
		if err != nil {
			f.Invalid(name, "has no token id at index %d; ids are whole numbers from 0 to %d", len(tokens), limits.VocabSize-1)
			return nil
		}
		tokens = append(tokens, int32(token))
	}
	f.Fail(limits.CheckTokens(f.path+name, tokens))
	return tokens
}
