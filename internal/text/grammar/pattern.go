package grammar

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/dlclark/regexp2/v2"
)

// pattern returns the texts in which an ECMA-262 regular expression finds a match.
func (c *compiler) pattern(path, source string) *dfa {
	return memo(c.patterns, source, func() *dfa {
		if len(source) > maxPatternBytes {
			cannotEnforce(path, "longer than %d bytes", maxPatternBytes)
		}
		outer := c.path
		c.path = path
		language := c.searchPieces(translate(source))
		c.path = outer
		return language
	})
}

// searchPieces compiles each lookahead by itself, and leaves an empty group in its place.
func (c *compiler) searchPieces(pieces []string) *dfa {
	var source strings.Builder
	var lookaheads []lookahead
	for i := 0; i < len(pieces); i++ {
		if pieces[i] != "(?=" && pieces[i] != "(?!" {
			source.WriteString(pieces[i])
			continue
		}
		length := groupLength(pieces[i+1:])
		if length < 0 {
			cannotEnforce(c.path, "not supported: a lookahead is not closed")
		}
		inner := slices.Concat([]string{"(?:"}, pieces[i+1:i+1+length], []string{")"})
		ahead := lookahead{wanted: pieces[i] == "(?=", atStart: c.searchPieces(slices.Concat([]string{"^"}, inner))}
		ahead.later = c.searchPieces(slices.Concat([]string{"^", outsideClass["[^]"]}, inner))
		lookaheads = append(lookaheads, ahead)
		source.WriteString("()")
		i += 1 + length
	}
	if lookaheads != nil && inlineFlags.MatchString(source.String()) {
		cannotEnforce(c.path, "not supported: a lookahead together with flags such as (?i)")
	}
	return c.search(source.String(), lookaheads)
}

// groupLength returns how many pieces come before the ")" of a group that is open, or -1.
func groupLength(pieces []string) int {
	depth := 0
	for i, piece := range pieces {
		switch {
		case depth == 0 && piece == ")":
			return i
		case piece[0] == '(':
			depth++
		case piece == ")":
			depth--
		}
	}
	return -1
}

// outside returns the texts of language that are not in other, however a validator reads \s.
func (c *compiler) outside(language, other *dfa) *dfa {
	return c.subtract(c.subtract(language, other), c.pattern(c.path, `[\x1C-\x1F\x85]`))
}

const (
	// ECMA-262 has more blanks and line ends than Go has.
	blanks = `\t-\r \xA0\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000}\x{FEFF}`
	// Python also counts 1C to 1F and 85 as blanks, so they are in neither class.
	notBlanks = `\x00-\x08\x0E-\x1B!-\x84\x86-\x9F\xA1-\x{167F}\x{1681}-\x{1FFF}\x{200B}-\x{2027}\x{202A}-\x{202E}` +
		`\x{2030}-\x{205E}\x{2060}-\x{2FFF}\x{3001}-\x{FEFE}\x{FF00}-\x{10FFFF}`

	escapePiece = `\\u[[:xdigit:]]{4}|\\[pP]\{[\w=]+\}|\\.`
)

var (
	patternPiece = regexp.MustCompile(`(?s)\[(?:\\.|[^\\\]])*\]|\(\?P?<\w+>|\(\?<?[=!]|\(\?|` + escapePiece + `|.`)
	classPiece   = regexp.MustCompile(`(?s)` + escapePiece + `|\[`)
	inlineFlags  = regexp.MustCompile(`\(\?[a-zA-Z-]`)
	dotFlag      = regexp.MustCompile(`\(\?[a-zA-Z]*s[a-zA-Z-]*[:)]`)

	// No group captures, so that search can tell the groups that stand for lookaheads.
	outsideClass = map[string]string{
		`\s`: "[" + blanks + "]", `\S`: "[" + notBlanks + "]", ".": `[^\n\r\x{2028}\x{2029}]`,
		"[^]": `[\x00-\x{10FFFF}]`, "[]": `[^\x00-\x{10FFFF}]`, "(": "(?:",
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
		if emojiProperties[piece] != nil {
			piece = "[" + piece + "]"
		}
		switch {
		case len(piece) > 1 && piece[0] == '[' && outsideClass[piece] == "":
			pieces[i] = "[" + classPiece.ReplaceAllStringFunc(piece[1:], func(inner string) string {
				return translatePiece(inner, insideClass)
			})
		case piece[0] == '(' && strings.HasSuffix(piece, ">"):
			pieces[i] = outsideClass["("]
		default:
			pieces[i] = translatePiece(piece, outsideClass)
		}
	}
	return pieces
}

func translatePiece(piece string, table map[string]string) string {
	if translated, differs := table[piece]; differs {
		return translated
	}
	if ranges := emojiProperties[piece]; ranges != nil {
		return ranges()
	}
	if digits, isCode := strings.CutPrefix(piece, `\u`); isCode {
		if digits == "" {
			return `\x` // of \u{1F600}
		}
		return `\x{` + digits + "}"
	}
	return propertyPrefixes.Replace(piece)
}

// Go names a script or a category by its value alone.
var propertyPrefixes = strings.NewReplacer("{Script=", "{", "{sc=", "{", "{General_Category=", "{", "{gc=", "{")

// emojiProperties holds the inside of a class for each property that zod's emoji needs and Go lacks.
var emojiProperties = func() map[string]func() string {
	properties := map[string]func() string{}
	for _, name := range []string{"Emoji", "Emoji_Component", "Emoji_Presentation", "Extended_Pictographic", "Regional_Indicator"} {
		escape := `\p{` + name + `}`
		properties[escape] = sync.OnceValue(func() string { return rangesOf(escape) })
	}
	return properties
}()

func rangesOf(class string) string {
	// Unicode's last plane with an emoji component ends here.
	const last = 0xEFFFF
	matcher := regexp2.MustCompile(class + "+")
	characters := make([]rune, last+1)
	for i := range characters {
		characters[i] = rune(i)
	}
	var ranges strings.Builder
	// Matching fails only at a timeout, and none is set.
	for run, _ := matcher.FindRunesMatch(characters); run != nil; run, _ = matcher.FindNextMatch(run) {
		fmt.Fprintf(&ranges, `\x{%X}-\x{%X}`, run.RuneIndex, run.RuneIndex+run.RuneLength-1)
	}
	return ranges.String()
}
