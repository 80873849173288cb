package output

import (
	"bytes"
	"strings"
)

// progress is what a reader makes of a byte.
type progress int

const (
	// reading says that the byte was taken, and that more must follow.
	reading progress = iota
	// finished says that the byte was taken, and was the last.
	finished
	// refused says that the byte was not taken, and that the reader has given up.
	refused
)

const blanks = " \t\r\n"

func isBlank(b byte) bool { return strings.IndexByte(blanks, b) >= 0 }

func allBlank(text []byte) bool { return len(bytes.TrimLeft(text, blanks)) == 0 }

func startsWith(text string, start []byte) bool {
	return len(start) <= len(text) && text[:len(start)] == string(start)
}

// matchAny reports whether seen is one of texts and which, is the start of one, or is neither.
func matchAny(texts []string, seen []byte) (index int, result progress) {
	result = refused
	for i, text := range texts {
		if text == string(seen) {
			return i, finished
		}
		if startsWith(text, seen) {
			result = reading
		}
	}
	return 0, result
}

// frame reads one of a few fixed texts, whatever white space either side has.
type frame struct {
	texts []string
	seen  []byte
	// index says which text was read.
	index int
}

func newFrame(texts ...string) frame {
	f := frame{texts: make([]string, len(texts))}
	for i, text := range texts {
		f.texts[i] = strings.Join(strings.Fields(text), "")
	}
	return f
}

func (f *frame) read(b byte) (result progress) {
	if isBlank(b) {
		return reading
	}
	f.seen = append(f.seen, b)
	f.index, result = matchAny(f.texts, f.seen)
	return result
}

// tagFinder looks for a tag in running text. A false start is not read again, so the
// tag's first byte must not recur in it, unless all its bytes are the same.
type tagFinder struct {
	tag     string
	matched int
}

// read appends to text the bytes that are now known not to be part of the tag.
func (f *tagFinder) read(text []byte, b byte) (_ []byte, found bool) {
	if b != f.tag[f.matched] {
		text = f.flush(text)
		if b != f.tag[0] {
			return append(text, b), false
		}
	}
	f.matched = (f.matched + 1) % len(f.tag)
	return text, f.matched == 0
}

// flush appends to text what looked like the start of the tag.
func (f *tagFinder) flush(text []byte) []byte {
	text = append(text, f.tag[:f.matched]...)
	f.matched = 0
	return text
}
