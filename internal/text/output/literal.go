package output

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/baton-serving/baton/internal/text/grammar"
)

type bracket struct {
	end      byte
	isObject bool
}

// literalArguments reads arguments that nest as JSON does but have bare keys and other
// quotes: Python's keyword arguments, and Gemma's. It translates them as they come.
type literalArguments struct {
	w          *callWriter
	notation   grammar.Notation
	parameters *grammar.Parameters
	// quotes start and end strings. One that starts with another comes before it.
	quotes []string

	phase phase
	open  []bracket
	// due is JSON that is written only once more follows: the first brace, a comma or a key.
	due string
	// token is a bare key, a word or a number, or the start of a quote.
	token  []byte
	string *stringReader
	// key is the latest bare key, until its value ends.
	key string
}

var pythonWords = map[string]string{"True": "true", "False": "false", "None": "null"}

func newLiteralArguments(w *callWriter, n grammar.Notation, parameters *grammar.Parameters) *literalArguments {
	r := &literalArguments{w: w, notation: n, parameters: parameters, quotes: []string{n.Quote}, due: "{", open: []bracket{{n.Close[0], true}}}
	if n.Values == grammar.PythonValues {
		r.quotes = []string{`"""`, `'''`, `"`, `'`}
	}
	return r
}

// pythonAsJSON translates one list, tuple or dict.
func pythonAsJSON(text string) (_ string, ok bool) {
	w := scratchWriter()
	r := newLiteralArguments(w, python, nil)
	r.phase, r.due = beforeValue, ""
	for _, b := range []byte(text) {
		// A comma at the outer level would go on to a second argument.
		if r.read(b) != reading || len(r.open) == 1 && r.phase == beforeKey {
			return "", false
		}
	}
	translated := w.out.text
	return string(translated), json.Valid(translated) && translated[0] != '"' && r.phase == afterValue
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
	r.phase, r.key = beforeValue, ""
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
		r.due, r.phase, r.key = r.due+quote(word), afterKey, string(word)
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
	w := r.w
	if len(r.open) == 1 && r.key != "" && refusesStrings(r.parameters, r.key) {
		// Some templates quote every value. This one is gathered, to be given its type.
		w = scratchWriter()
	} else {
		r.write(`"`)
	}
	r.token, r.string = nil, &stringReader{w: w, escapes: r.notation.Values == grammar.PythonValues, close: tagFinder{tag: quote}}
	for _, b := range rest {
		result = r.read(b)
	}
	return result
}

func (r *literalArguments) readString(b byte) {
	if r.string.read(b) != finished {
		return
	}
	if w := r.string.w; w != r.w {
		r.w.write(typedValue(r.parameters, r.key, unquote([]byte(`"`+string(w.out.text)+`"`)))...)
	} else {
		r.write(`"`)
	}
	r.string = nil
	if r.phase == inKey {
		r.phase = afterKey
	} else {
		r.phase = afterValue
	}
}
