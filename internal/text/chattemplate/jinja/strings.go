package jinja

import (
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
)

var stringMethods = map[string]builtin{
	"strip":        stripper(strings.TrimFunc),
	"lstrip":       stripper(strings.TrimLeftFunc),
	"rstrip":       stripper(strings.TrimRightFunc),
	"startswith":   affixTest(strings.HasPrefix),
	"endswith":     affixTest(strings.HasSuffix),
	"removeprefix": withString(strings.TrimPrefix),
	"removesuffix": withString(strings.TrimSuffix),
	"count":        withString(strings.Count),
	"find":         withString(func(text, part string) int { return runeIndex(text, strings.Index(text, part)) }),
	"rfind":        withString(func(text, part string) int { return runeIndex(text, strings.LastIndex(text, part)) }),
	"upper":        onText(upper),
	"lower":        onText(lower),
	"capitalize":   onText(capitalize),
	"title":        onText(titleMethod),
	"isdigit":      allRunes(unicode.IsDigit),
	"isalpha":      allRunes(unicode.IsLetter),
	"isspace":      allRunes(isSpace),
	"splitlines":   noArguments(func(c *call) []any { return anys(c.splitLines(c.text())) }),
	"split":        func(c *call) any { return anys(split(c, false)) },
	"rsplit":       func(c *call) any { return anys(split(c, true)) },
	"replace":      func(c *call) any { return replace(c, c.mustString) },
	"format":       braceFormat,
	"join": func(c *call) any {
		return c.join(c.items(c.bind("iterable").required(0)), c.text(), c.mustString)
	},
}

// isSpace is Python's str.isspace, which includes four separator control characters.
func isSpace(r rune) bool { return unicode.IsSpace(r) || 0x1c <= r && r <= 0x1f }

func onText[T any](f func(string) T) builtin {
	return noArguments(func(c *call) T { return f(c.text()) })
}

func withString[T any](f func(text, argument string) T) builtin {
	return func(c *call) any { return f(c.text(), c.mustString(c.bind("value").required(0))) }
}

func allRunes(test func(rune) bool) builtin {
	return onText(func(text string) bool { return text != "" && strings.TrimFunc(text, test) == "" })
}

func stripper(trim func(string, func(rune) bool) string) builtin {
	return func(c *call) any {
		chars := c.bind("chars").or(0, nil)
		if chars == nil {
			return trim(c.text(), isSpace)
		}
		set := c.mustString(chars)
		return trim(c.text(), func(r rune) bool {
			c.countBytes(len(set))
			return strings.ContainsRune(set, r)
		})
	}
}

func affixTest(has func(text, affix string) bool) builtin {
	return func(c *call) any {
		affix := c.bind("affix").required(0)
		options, ok := affix.(tuple)
		if !ok {
			options = tuple{affix}
		}
		c.countSteps(len(options))
		return slices.ContainsFunc(options, func(option any) bool { return has(c.str(c.subject), c.mustString(option)) })
	}
}

func runeIndex(text string, byteIndex int) int {
	if byteIndex < 0 {
		return -1
	}
	return utf8.RuneCountInString(text[:byteIndex])
}

func upper(text string) string { return cases.Upper(language.Und).String(text) }
func lower(text string) string { return cases.Lower(language.Und).String(text) }

func capitalize(text string) string {
	_, size := utf8.DecodeRuneInString(text)
	return cases.Title(language.Und).String(text[:size]) + lower(text[size:])
}

// capitalizeWords capitalizes each run of characters that are not breaks.
func capitalizeWords(text string, isBreak func(rune) bool) string {
	var out strings.Builder
	for text != "" {
		word := strings.TrimLeftFunc(text, isBreak)
		out.WriteString(text[:len(text)-len(word)])
		end := strings.IndexFunc(word, isBreak)
		if end < 0 {
			end = len(word)
		}
		out.WriteString(capitalize(word[:end]))
		text = word[end:]
	}
	return out.String()
}

// Python's method and Jinja's filter disagree on where words begin: They'Re, They're.
func titleMethod(text string) string {
	return capitalizeWords(text, func(r rune) bool { return !unicode.In(r, unicode.Lu, unicode.Ll, unicode.Lt) })
}

func titleFilter(text string) string {
	return capitalizeWords(text, func(r rune) bool { return isSpace(r) || strings.ContainsRune("-({[<", r) })
}

// split is str.split. With fromRight it is str.rsplit, done by splitting the reversed text.
func split(c *call, fromRight bool) []string {
	args := c.bind("sep", "maxsplit")
	limit := mustInt(args.or(1, -1))
	if limit < 0 {
		limit = math.MaxInt
	}
	mirror := func(text string) string { return text }
	if fromRight {
		mirror = reverseString
	}
	text := mirror(c.text())

	var parts []string
	if given := args.or(0, nil); given == nil {
		parts = c.splitWords(text, limit)
	} else {
		separator := mirror(c.mustString(given))
		if separator == "" {
			panic(errorf("%s cannot use an empty separator", c.name))
		}
		limit = min(limit, strings.Count(text, separator))
		c.countSteps(limit)
		parts = strings.SplitN(text, separator, limit+1)
	}
	if fromRight {
		slices.Reverse(parts)
	}
	for i, part := range parts {
		parts[i] = mirror(part)
	}
	return parts
}

func (r *renderer) splitWords(text string, limit int) []string {
	var words []string
	for {
		text = strings.TrimLeftFunc(text, isSpace)
		if text == "" {
			return words
		}
		r.countSteps(1)
		end := strings.IndexFunc(text, isSpace)
		if end < 0 || len(words) == limit {
			return append(words, text)
		}
		words, text = append(words, text[:end]), text[end:]
	}
}

func (r *renderer) splitLines(text string) []string {
	var lines []string
	for text != "" {
		r.countSteps(1)
		end := strings.IndexAny(text, "\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029")
		if end < 0 {
			return append(lines, text)
		}
		_, size := utf8.DecodeRuneInString(text[end:])
		if strings.HasPrefix(text[end:], "\r\n") {
			size = 2
		}
		lines, text = append(lines, text[:end]), text[end+size:]
	}
	return lines
}

func reverseString(text string) string {
	runes := []rune(text)
	slices.Reverse(runes)
	return string(runes)
}

func anys(texts []string) []any {
	values := make([]any, len(texts))
	for i, text := range texts {
		values[i] = text
	}
	return values
}

// replace and join serve a method, which wants strings, and a filter, which converts to them.
func replace(c *call, toString func(any) string) string {
	args := c.bind("old", "new", "count")
	text, old, with := c.text(), toString(args.required(0)), toString(args.required(1))
	count := strings.Count(text, old)
	if limit := args.or(2, nil); limit != nil && mustInt(limit) >= 0 {
		count = min(count, mustInt(limit))
	}
	c.reserve(count, len(with))
	return c.concat(strings.Replace(text, old, with, count))
}

func (r *renderer) join(items []any, separator string, toString func(any) string) string {
	r.countSteps(len(items))
	out := buffer{r: r}
	for i, item := range items {
		if i > 0 {
			out.write(separator)
		}
		out.write(toString(item))
	}
	return out.String()
}

// indentation reads a width or the string itself.
func (r *renderer) indentation(width any) string {
	if is[string](width) {
		return r.mustString(width)
	}
	spaces, _ := r.repeat(" ", mustInt(width))
	return r.str(spaces)
}

func indent(c *call) any {
	args := c.bind("width", "first", "blank")
	prefix, out := c.indentation(args.or(0, 4)), buffer{r: c.renderer}
	for i, line := range c.splitLines(c.mustString(c.subject) + "\n") {
		if i > 0 {
			out.write("\n")
		}
		if i == 0 && args.flag(1) || i > 0 && (line != "" || args.flag(2)) {
			out.write(prefix)
		}
		out.write(line)
	}
	return out.String()
}
