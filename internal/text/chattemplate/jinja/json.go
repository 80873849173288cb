package jinja

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf16"
)

const maxJSONDepth = 200

// FromJSON returns the value that Python's json.loads would give a template:
// objects keep their order, and 1 stays distinct from 1.0.
func FromJSON(data []byte) (any, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	value, err := readJSON(decoder, 0)
	if err != nil {
		return nil, err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("more follows the JSON value")
	}
	return value, nil
}

func readJSON(decoder *json.Decoder, depth int) (any, error) {
	if depth > maxJSONDepth {
		return nil, fmt.Errorf("JSON nested more than %d deep", maxJSONDepth)
	}
	opening, err := decoder.Token()
	if err != nil {
		return nil, err
	}
	if text, ok := opening.(json.Number); ok {
		return parseNumber(string(text)), nil
	}
	if !is[json.Delim](opening) {
		return opening, nil
	}
	var items []any // for an object, keys and values in turn
	for decoder.More() {
		item, err := readJSON(decoder, depth+1)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	if _, err := decoder.Token(); err != nil {
		return nil, err
	}
	if opening == json.Delim('[') {
		return items, nil
	}
	dict := new(Dict)
	for entry := range slices.Chunk(items, 2) {
		dict.put(entry[0], entry[1])
	}
	return dict, nil
}

// jsonWriter is Python's json.dumps.
type jsonWriter struct {
	printer
	ascii, sorted bool
	colon         string
}

// toJSON is transformers' filter, which unlike Jinja's own neither sorts keys nor escapes HTML.
func toJSON(c *call) any {
	args := c.bind("ensure_ascii", "indent", "separators", "sort_keys")
	w := jsonWriter{printer: printer{buffer: buffer{r: c.renderer}, comma: ", "}, ascii: args.flag(0), sorted: args.flag(3), colon: ": "}
	if indent := args.or(1, nil); indent != nil {
		w.indented, w.indent, w.comma = true, c.indentation(indent), ","
	}
	if separators := args.or(2, nil); separators != nil {
		pair := c.items(separators)
		if len(pair) != 2 {
			panic(errorf("tojson needs two separators"))
		}
		w.comma, w.colon = c.mustString(pair[0]), c.mustString(pair[1])
	}
	w.writeValue(c.subject, 0)
	return w.String()
}

func (w *jsonWriter) writeValue(value any, level int) {
	w.r.enter()
	defer w.r.leave()
	switch v := value.(type) {
	case nil:
		w.write("null")
	case bool, int, hugeInt:
		w.write(fmt.Sprint(v))
	case float64:
		w.write(formatFloat(v, "Infinity", "NaN"))
	case string:
		w.write(quoteJSON(v, w.ascii))
	case []any, tuple:
		w.writeGroup("[", w.r.items(v), "]", level, func(item any) { w.writeValue(item, level+1) })
	case *Dict:
		keys := v.keys
		if w.sorted {
			keys = slices.SortedFunc(slices.Values(keys), w.r.order)
		}
		w.writeGroup("{", keys, "}", level, func(key any) {
			mark := `"`
			if is[string](key) {
				mark = ""
			}
			w.write(mark)
			w.writeValue(key, level)
			w.write(mark, w.colon)
			w.writeValue(v.values[key], level+1)
		})
	default:
		panic(wrongType(value, "be written as JSON"))
	}
}

func quoteJSON(text string, ascii bool) string {
	var out strings.Builder
	out.WriteByte('"')
	for _, r := range text {
		switch short := strings.IndexRune("\"\\\b\f\n\r\t", r); {
		case short >= 0:
			out.WriteString(`\` + `"\bfnrt`[short:short+1])
		case r < ' ' || ascii && r > '~' && !isMark(r):
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&out, `\u%04x`, unit)
			}
		default:
			out.WriteRune(r)
		}
	}
	out.WriteByte('"')
	return out.String()
}
