package output

import (
	"encoding/json"
	"strconv"
	"strings"
	"unicode/utf8"
)

// stringReader writes the inside of a string as that of a JSON string.
type stringReader struct {
	w *callWriter
	// escapes says that a backslash works as in Python.
	escapes bool
	close   tagFinder
	// escape is the escape sequence being read.
	escape []byte
}

// hexDigits says how many digits follow the letter of an escape sequence.
var hexDigits = map[byte]int{'x': 2, 'u': 4, 'U': 8}

func (r *stringReader) read(b byte) progress {
	switch {
	case len(r.escape) > 1 && strings.IndexByte("0123456789abcdefABCDEF", b) < 0:
		r.endEscape()
		return r.read(b)
	case len(r.escape) > 0:
		r.escape = append(r.escape, b)
		if len(r.escape) == 2+hexDigits[r.escape[1]] {
			r.endEscape()
		}
	case r.escapes && b == '\\':
		r.w.writeEscaped(r.close.flush(nil)...)
		r.escape = append(r.escape, b)
	default:
		text, closed := r.close.read(nil, b)
		r.w.writeEscaped(text...)
		if closed {
			return finished
		}
	}
	return reading
}

// endEscape keeps the backslash of a sequence that means nothing, as Python does.
func (r *stringReader) endEscape() {
	escape := string(r.escape)
	r.escape = nil
	character, _, _, err := strconv.UnquoteChar(escape, '\'')
	switch {
	case json.Valid([]byte(`"` + escape + `"`)):
		r.w.writeString(escape)
	case err == nil:
		r.w.writeEscaped(utf8.AppendRune(nil, character)...)
	default:
		r.w.writeEscaped([]byte(escape)...)
	}
}
