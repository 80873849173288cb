package tokenizer

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// piece is a part of the text on its way to the model.
type piece struct {
	text string
	// first is true for the piece that opens the whole text.
	first bool
}

func (p piece) slice(start, end int) piece {
	return piece{p.text[start:end], p.first && start == 0}
}

// A preTokenizer cuts a piece into smaller ones, which no token will span. No
// piece is empty.
type preTokenizer func(p piece, emit func(piece))

// chain returns a function that sends a piece through steps and on to last.
func chain(steps []preTokenizer, last func(piece)) func(piece) {
	for _, step := range slices.Backward(steps) {
		next := last
		last = func(p piece) { step(p, next) }
	}
	return last
}

func newPreTokenizer(c *component) (preTokenizer, error) {
	switch c.Type {
	case "ByteLevel":
		return byteLevel(trueByDefault(c.AddPrefixSpace), trueByDefault(c.UseRegex)), nil
	case "Metaspace":
		return metaspace(c)
	case "Digits":
		if c.IndividualDigits {
			return splitter(runeFinder(unicode.IsNumber), "Isolated", false)
		}
		return splitter(runeFinder(unicode.IsNumber), "Contiguous", false)
	case "Punctuation":
		return splitter(runeFinder(isPunctuation), cmp.Or(c.Behavior, "Isolated"), false)
	case "Split":
		find, err := newFinder(c.Pattern)
		if err != nil {
			return nil, err
		}
		return splitter(find, c.Behavior, c.Invert)
	}
	return nil, unsupported("pre_tokenizer", c.Type)
}

func isPunctuation(r rune) bool {
	return unicode.IsPunct(r) || r < utf8.RuneSelf && unicode.IsSymbol(r)
}

// joinRules tell, for each split behavior, whether two neighboring stretches of
// text stay in one piece, given which of them are delimiters.
var joinRules = map[string]func(left, right bool) bool{
	"Isolated":           func(_, _ bool) bool { return false },
	"Removed":            func(_, _ bool) bool { return false },
	"MergedWithPrevious": func(left, right bool) bool { return !left && right },
	"MergedWithNext":     func(left, right bool) bool { return left && !right },
	"Contiguous":         func(left, right bool) bool { return left == right },
}

// splitter cuts at delimiters: find's matches or, with invert, what lies between them.
func splitter(find finder, behavior string, invert bool) (preTokenizer, error) {
	joins, ok := joinRules[behavior]
	if !ok {
		return nil, unsupported("split behavior", behavior)
	}
	remove := behavior == "Removed"
	return func(p piece, emit func(piece)) {
		var start, end int // the piece being gathered
		var endsInDelimiter bool
		flush := func() {
			if start < end && (!remove || !endsInDelimiter) {
				emit(p.slice(start, end))
			}
			start = end
		}
		extend := func(to int, delimiter bool) {
			if !joins(endsInDelimiter, delimiter) {
				flush()
			}
			end, endsInDelimiter = to, delimiter
		}
		find(p.text, func(from, to int) {
			if end < from {
				extend(from, invert)
			}
			extend(to, !invert)
		})
		if end < len(p.text) {
			extend(len(p.text), invert)
		}
		flush()
	}, nil
}

// metaspace writes spaces as SentencePiece does.
func metaspace(c *component) (preTokenizer, error) {
	mark, scheme := c.Replacement, c.prependScheme()
	if utf8.RuneCountInString(mark) != 1 {
		return nil, unsupported("Metaspace replacement", mark)
	}
	if scheme != "always" && scheme != "first" && scheme != "never" {
		return nil, unsupported("prepend_scheme", scheme)
	}
	split, err := splitter(literalFinder(mark), "MergedWithNext", false)
	return func(p piece, emit func(piece)) {
		p.text = strings.ReplaceAll(p.text, " ", mark)
		if (scheme == "always" || scheme == "first" && p.first) && !strings.HasPrefix(p.text, mark) {
			p.text = mark + p.text
		}
		if trueByDefault(c.Split) {
			split(p, emit)
		} else {
			emit(p)
		}
	}, err
}
