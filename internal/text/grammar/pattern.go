package grammar

import (
	"regexp"
	"slices"
	"strings"
)

// pattern returns the texts in which an ECMA-262 regular expression finds a match.
func (c *compiler) pattern(path, source string) *dfa {
	return memo(c.patterns, source, func() *dfa {
		if len(source) > maxPatternBytes {
			refuse(path, "longer than %d bytes", maxPatternBytes)
		}
		outer := c.path
		c.path = path
		pieces, lookaheads := cutLookaheads(translate(source))
		language := c.search(strings.Join(pieces, ""))
		for _, ahead := range lookaheads {
			language = c.product(language, c.search("^(?:"+ahead.source+")"), ahead.wanted)
		}
		c.path = outer
		return language
	})
}

const (
	// ECMA-262 has more blanks and line ends than Go has.
	blanks = `\t-\r \xA0\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000}\x{FEFF}`
	// Python also counts 1C to 1F and 85 as blanks, so they are in neither class.
	notBlanks = `\x00-\x08\x0E-\x1B!-\x84\x86-\x9F\xA1-\x{167F}\x{1681}-\x{1FFF}\x{200B}-\x{2027}\x{202A}-\x{202E}` +
		`\x{2030}-\x{205E}\x{2060}-\x{2FFF}\x{3001}-\x{FEFE}\x{FF00}-\x{10FFFF}`
)

var (
	patternPiece = regexp.MustCompile(`(?s)\[(?:\\.|[^\\\]])*\]|\(\?<?[=!]|\\u[[:xdigit:]]{4}|\\.|.`)
	classPiece   = regexp.MustCompile(`(?s)\\u[[:xdigit:]]{4}|\\.|\[`)
	dotFlag      = regexp.MustCompile(`\(\?[a-zA-Z]*s[a-zA-Z-]*[:)]`)

	outsideClass = map[string]string{
		`\s`: "[" + blanks + "]", `\S`: "[" + notBlanks + "]", ".": `[^\n\r\x{2028}\x{2029}]`,
		"[^]": `[\x00-\x{10FFFF}]`, "[]": `[^\x00-\x{10FFFF}]`,
	}
	insideClass = map[string]string{`\s`: blanks, `\S`: notBlanks, "[": `\[`, `\b`: `\x08`}
)

// translate returns source in Go's syntax, in pieces: a class or an escape is one.
func translate(source string) []string {
	pieces := patternPiece.FindAllString(source, -1)
	hasDotFlag := dotFlag.MatchString(source)
	for i, piece := range pieces {
		if piece == "." && hasDotFlag {
			continue // Go's parser knows where the flag holds
		}
		if len(piece) > 1 && piece[0] == '[' && outsideClass[piece] == "" {
			pieces[i] = "[" + classPiece.ReplaceAllStringFunc(piece[1:], func(inner string) string {
				return translatePiece(inner, insideClass)
			})
		} else {
			pieces[i] = translatePiece(piece, outsideClass)
		}
	}
	return pieces
}

func translatePiece(piece string, table map[string]string) string {
	if translated, differs := table[piece]; differs {
		return translated
	}
	if digits, isCode := strings.CutPrefix(piece, `\u`); isCode {
		if digits == "" {
			return `\x` // of \u{1F600}
		}
		return `\x{` + digits + "}"
	}
	return piece
}

type lookahead struct {
	source string
	wanted bool
}

// cutLookaheads takes out the lookaheads that directly follow a leading ^, as in
// zod's e-mail addresses and Pydantic's decimals. They hold for the whole text
// unless the pattern has another alternative. Go's parser refuses any that remain.
func cutLookaheads(pieces []string) (rest []string, lookaheads []lookahead) {
	if len(pieces) == 0 || pieces[0] != "^" || indexOutsideGroups(pieces, "|") >= 0 {
		return pieces, nil
	}
	for len(pieces) > 1 && (pieces[1] == "(?=" || pieces[1] == "(?!") {
		end := 2 + indexOutsideGroups(pieces[2:], ")")
		if end < 2 || end+1 < len(pieces) && strings.Contains("*+?{", pieces[end+1]) {
			break
		}
		lookaheads = append(lookaheads, lookahead{strings.Join(pieces[2:end], ""), pieces[1] == "(?="})
		pieces = slices.Delete(pieces, 1, end+1)
	}
	return pieces, lookaheads
}

func indexOutsideGroups(pieces []string, wanted string) int {
	depth := 0
	for i, piece := range pieces {
		switch {
		case depth == 0 && piece == wanted:
			return i
		case piece[0] == '(':
			depth++
		case piece == ")":
			depth--
		}
	}
	return -1
}
