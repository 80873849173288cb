package output

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/baton-serving/baton/internal/text/grammar"
)

type bracket struct {
	end      byte
	isObject bool
}

// literalArguments reads arguments that nest as JSON does but have bare keys and other
// quotes: Python's keyword arguments, and Gemma's. It translates them as they come.
type literalArguments struct {
	w        *callWriter
	notation grammar.Notation
	// quotes start and end strings. One that starts with another comes before it.
	quotes []string

	phase phase
	open  []bracket
	// due is JSON that is written only once more follows: the first brace, a comma or a key.
	due string
	// token is a bare key, a word or a number, or the start of a quote.
	token  []byte
	string *stringReader
}

var pythonWords = map[string]string{"True": "true", "False": "false", "None": "null"}

func newLiteralArguments(w *callWriter, n grammar.Notation) *literalArguments {
	r := &literalArguments{w: w, notation: n, quotes: []string{n.Quote}, due: "{", open: []bracket{{n.Close[0], true}}}
	if n.Values == grammar.PythonValues {
		r.quotes = []string{`"""`, `'''`, `"`, `'`}
	}
	return r
}

func (r *literalArguments) read(b byte) progress {
	inner := r.open[len(r.open)-1]
	switch {
	case r.string != nil:
		r.readString(b)
	case r.phase == inKey || r.phase == inValue:
		return r.readToken(b)
	case isBlank(b):
	case r.phase == beforeObject && b == r.notation.Open[0]:
		r.phase = beforeKey
	case r.phase == beforeObject:
		return refused
	case r.phase == afterKey && b == r.assignment():
		r.write(": ")
		r.phase = beforeValue
	case b == inner.end && r.phase != afterKey && (r.phase != beforeValue || !inner.isObject):
		return r.closeBracket()
	case r.phase == afterValue && b == ',':
		r.due = ", "
		r.awaitMember()
	case r.phase == beforeValue && strings.IndexByte("{[(", b) >= 0:
		r.openBracket(b)
	case r.phase == beforeKey:
		r.phase = inKey
		return r.readToken(b)
	case r.phase == beforeValue:
		r.phase = inValue
		return r.readToken(b)
	default:
		return refused
	}
	return reading
}

func (r *literalArguments) write(text string) {
	r.w.writeString(r.due + text)
	r.due = ""
}

func (r *literalArguments) assignment() byte {
	if len(r.open) == 1 {
		return r.notation.BeforeValue[0]
	}
	return ':'
}

func (r *literalArguments) awaitMember() {
	r.phase = beforeValue
	if r.open[len(r.open)-1].isObject {
		r.phase = beforeKey
	}
}

func (r *literalArguments) openBracket(b byte) {
	r.open = append(r.open, bracket{"}])"[strings.IndexByte("{[(", b)], b == '{'})
	if b == '{' {
		r.write("{")
	} else {
		r.write("[")
	}
	r.awaitMember()
}

func (r *literalArguments) closeBracket() progress {
	r.due = strings.TrimPrefix(r.due, ", ")
	if r.open[len(r.open)-1].isObject {
		r.write("}")
	} else {
		r.write("]")
	}
	r.open, r.phase = r.open[:len(r.open)-1], afterValue
	if len(r.open) == 0 {
		return finished
	}
	return reading
}

func (r *literalArguments) readToken(b byte) progress {
	token := append(r.token, b)
	if _, result := matchAny(r.quotes, token); result != refused {
		r.token = token
		return reading
	}
	for _, quote := range r.quotes {
		if bytes.HasPrefix(token, []byte(quote)) {
			return r.openString(quote, token[len(quote):])
		}
	}
	endsKey := r.phase == inKey && b == r.assignment()
	if !endsKey && b != ',' && b != '<' && b != r.open[len(r.open)-1].end {
		r.token = token
		return reading
	}
	word := bytes.TrimRight(r.token, blanks)
	r.token = nil
	switch {
	case endsKey:
		r.due, r.phase = r.due+quote(word), afterKey
	case r.phase == inKey || len(word) == 0:
		return refused
	default:
		r.write(wordAsJSON(word))
		r.phase = afterValue
	}
	return r.read(b)
}

// wordAsJSON takes what is neither a number nor a constant for a string that lacks its quotes.
func wordAsJSON(word []byte) string {
	if constant, ok := pythonWords[string(word)]; ok {
		return constant
	}
	if json.Valid(word) {
		return string(word)
	}
	return quote(word)
}

// openString reads rest, which it took to tell one quote from another.
func (r *literalArguments) openString(quote string, rest []byte) (result progress) {
	r.write(`"`)
	r.token, r.string = nil, &stringReader{w: r.w, escapes: r.notation.Values == grammar.PythonValues, close: tagFinder{tag: quote}}
	for _, b := range rest {
		result = r.read(b)
	}
	return result
}

func (r *literalArguments) readString(b byte) {
	if r.string.read(b) != finished {
		return
	}
	r.write(`"`)
	r.string = nil
	if r.phase == inKey {
		r.phase = afterKey
	} else {
		r.phase = afterValue
	}
}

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
