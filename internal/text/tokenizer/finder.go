package tokenizer

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
)

// A finder reports the byte ranges of a pattern's matches in valid UTF-8, in
// order and without overlap.
type finder func(text string, match func(start, end int))

func newFinder(pattern patternSpec) (finder, error) {
	switch {
	case pattern.Regex != "":
		return regexFinder(pattern.Regex)
	case pattern.String != "":
		return literalFinder(pattern.String), nil
	}
	return nil, errors.New("a pattern is empty")
}

func literalFinder(literal string) finder {
	return func(text string, match func(start, end int)) {
		for at := 0; ; {
			i := strings.Index(text[at:], literal)
			if i < 0 {
				return
			}
			at += i + len(literal)
			match(at-len(literal), at)
		}
	}
}

// runeFinder matches single characters.
func runeFinder(wanted func(rune) bool) finder {
	return func(text string, match func(start, end int)) {
		for i, r := range text {
			if wanted(r) {
				match(i, i+utf8.RuneLen(r))
			}
		}
	}
}

func regexFinder(pattern string) (finder, error) {
	translated, ok := translateClasses(pattern)
	if !ok {
		return nil, fmt.Errorf("%w: it nests or intersects character classes", unsupported("pattern", pattern))
	}
	// The patterns are written for Oniguruma, where ^ and $ match at every line.
	re, err := regexp2.Compile(translated, regexp2.Multiline, regexp2.OptionMaxBacktrackingStackSize(-1))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", unsupported("pattern", pattern), err)
	}
	return func(text string, match func(start, end int)) {
		runes := []rune(text)
		var runeAt, byteAt int
		offset := func(index int) int {
			for ; runeAt < index; runeAt++ {
				byteAt += utf8.RuneLen(runes[runeAt])
			}
			return byteAt
		}
		// With no timeout and no stack limit, matching has no way to fail.
		_ = re.FindRunesMatches(runes, 0, func(view regexp2.MatchView) bool {
			index, length, _ := view.GroupRange(0)
			match(offset(index), offset(index+length))
			return true
		})
	}, nil
}

// classDifference matches [a&&[^b]], where a is not negated.
var classDifference = regexp.MustCompile(`^(\[[^][^&][^][&]*[^][&\\-])&&\[\^([^][^&][^][&]*[^][&\\]\]\])`)

// translateClasses writes [a&&[^b]] as regexp2 spells it, [a-[b]]. It refuses other
// uses of [a[b]] and [a&&b], which regexp2 would compile with another meaning than Oniguruma's.
func translateClasses(pattern string) (string, bool) {
	var translated strings.Builder
	inClass := false
	for pattern != "" {
		length := 1
		switch c := pattern[0]; {
		case c == '\\':
			length = min(2, len(pattern))
		case inClass && (c == '[' || strings.HasPrefix(pattern, "&&")):
			return "", false
		case c == '[' && classDifference.MatchString(pattern):
			parts := classDifference.FindStringSubmatch(pattern)
			translated.WriteString(parts[1] + "-[" + parts[2])
			pattern = pattern[len(parts[0]):]
			continue
		case c == '[' || c == ']':
			inClass = c == '['
		}
		translated.WriteString(pattern[:length])
		pattern = pattern[length:]
	}
	return translated.String(), true
}
