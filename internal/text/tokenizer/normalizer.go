package tokenizer

import (
	"strings"

	"golang.org/x/text/unicode/norm"
)

// A normalizer rewrites text before it is split.
type normalizer func(string) string

func (t *Tokenizer) normalize(text string) string {
	for _, step := range t.normalizers {
		text = step(text)
	}
	return text
}

func newNormalizer(c *component) (normalizer, error) {
	switch c.Type {
	case "NFC":
		return norm.NFC.String, nil
	case "NFD":
		return norm.NFD.String, nil
	case "NFKC":
		return norm.NFKC.String, nil
	case "NFKD":
		return norm.NFKD.String, nil
	case "Lowercase":
		return lowercase, nil
	case "Prepend":
		return func(text string) string {
			if text == "" {
				return ""
			}
			return c.Prepend + text
		}, nil
	case "Replace":
		find, err := newFinder(c.Pattern)
		return func(text string) string { return replace(text, find, c.Content) }, err
	}
	return nil, unsupported("normalizer", c.Type)
}

// lowercase applies the full mapping, in which only İ becomes two characters.
func lowercase(text string) string {
	return strings.ToLower(strings.ReplaceAll(text, "İ", "i\u0307"))
}

func replace(text string, find finder, with string) string {
	var out strings.Builder
	out.Grow(len(text))
	done := 0
	find(text, func(start, end int) {
		out.WriteString(text[done:start])
		out.WriteString(with)
		done = end
	})
	out.WriteString(text[done:])
	return out.String()
}
