package tokenizer

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Controls are the tokens that give a chat its structure. They keep text that
// must not spell one from doing so: [Controls.Mark] puts a mark into each
// spelling, the text goes through a template, and [Controls.Encode] finds no
// token across a mark and then drops it. The mark is any character that the
// prompt lacks and that no normalizer changes.
type Controls struct {
	tokenizer       *Tokenizer
	raw, normalized addedMatcher
	// tails has the rest of each token whose start a template literal ends with.
	tails addedMatcher
	ids   map[int32]bool
	// openings has each character with which a token starts, once.
	openings string
}

// Controls returns, as transformers counts them, the special tokens and the added
// tokens that chat_control_tokens lists, or else that occur in a template's literals.
func (t *Tokenizer) Controls(templateLiterals []string) *Controls {
	c := &Controls{tokenizer: t, ids: map[int32]bool{}}
	literals := strings.Join(templateLiterals, "\x00") + "\x00"
	for _, token := range t.added {
		listed := slices.Contains(t.listedControls, token.Content) || t.listedControls == nil && strings.Contains(literals, token.Content)
		if !token.Special && !listed || strings.TrimSpace(token.Content) == "" {
			continue
		}
		c.ids[token.ID] = true
		c.raw.insert(token.Content, token)
		if opening, _ := utf8.DecodeRuneInString(token.Content); !strings.ContainsRune(c.openings, opening) {
			c.openings += string(opening)
		}
		for cut := 1; cut < len(token.Content) && strings.Contains(literals, token.Content[:cut]); cut++ {
			if strings.Contains(literals, token.Content[:cut]+"\x00") {
				c.tails.insert(token.Content[cut:], token)
			}
		}
		if token.Normalized {
			c.normalized.insert(t.tokens[token.ID], token)
		}
	}
	return c
}

// Spelled reports whether text needs marks.
func (c *Controls) Spelled(text string) bool {
	return c.raw.next(text, 0) >= 0 || c.spelledWhenNormalized(text)
}

func (c *Controls) spelledWhenNormalized(text string) bool {
	return c.normalized.root.next != nil && c.normalized.next(c.tokenizer.normalize(text), 0) >= 0
}

// Mark returns text with a mark after the first character of each control token,
// and of an end that could become one with whatever follows it.
func (c *Controls) Mark(text string, mark rune) string {
	var marked strings.Builder
	done := 0
	for at := c.raw.next(text, 0); at >= 0; at = c.raw.next(text, done) {
		_, size := utf8.DecodeRuneInString(text[at:])
		marked.WriteString(text[done : at+size])
		marked.WriteRune(mark)
		done = at + size
	}
	marked.WriteString(text[done:])
	if !c.spelledWhenNormalized(marked.String()) {
		return marked.String()
	}
	// The normalizer makes a token of other characters, and does not tell of which.
	marked.Reset()
	for text != "" {
		size := norm.NFKC.NextBoundaryInString(text, true)
		marked.WriteString(text[:size])
		if strings.TrimSpace(text[:size]) != "" {
			marked.WriteRune(mark)
		}
		text = text[size:]
	}
	return marked.String()
}

// Opened reports whether text has a character that [Controls.MarkOpenings] marks.
func (c *Controls) Opened(text string) bool { return strings.ContainsAny(text, c.openings) }

// MarkOpenings is like [Controls.Mark], but marks each character with which a control token
// starts. No token then comes of the text even if parts of it are cut out or change case.
func (c *Controls) MarkOpenings(text string, mark rune) string {
	for _, opening := range c.openings {
		text = strings.ReplaceAll(text, string(opening), string(opening)+string(mark))
	}
	return c.Mark(text, mark)
}

// Continues reports whether text could complete a token that the template starts, as "<" ~ name does.
func (c *Controls) Continues(text string) bool {
	const mostCompared = 256
	text = strings.TrimLeftFunc(text, unicode.IsSpace)
	return c.tails.next(text[:min(len(text), mostCompared)], 0) == 0
}

// MarkContinuation puts a mark in front of a text that [Controls.Continues] a token, after its white space.
func (c *Controls) MarkContinuation(text string, mark rune) string {
	if !c.Continues(text) {
		return text
	}
	rest := strings.TrimLeftFunc(text, unicode.IsSpace)
	return text[:len(text)-len(rest)] + string(mark) + rest
}

// Count returns how many control tokens a text with marks spells.
func (c *Controls) Count(text string, mark rune) (count int) {
	c.raw.split(piece{text: text}, string(mark), func(int32) { count++ }, func(piece) {})
	return count
}

// Encode is [Tokenizer.Encode] for a text with marks.
func (c *Controls) Encode(text string, mark rune, addSpecial bool) []int32 {
	model := c.tokenizer.model
	return c.tokenizer.encode(text, string(mark), addSpecial, func(ids []int32, word string, scratch *mergeScratch) []int32 {
		start := len(ids)
		ids = model.appendWord(ids, word, scratch)
		// Some vocabularies can reach a control token by merges too.
		if slices.ContainsFunc(ids[start:], func(id int32) bool { return c.ids[id] && id != model.unknown }) {
			merged := slices.Clone(ids[start:])
			ids = ids[:start]
			for _, id := range merged {
				if c.ids[id] && id != model.unknown {
					ids = model.appendCharacters(ids, c.tokenizer.tokens[id])
				} else {
					ids = append(ids, id)
				}
			}
		}
		return ids
	})
}

// next returns the first offset, from on, at which text has a token or ends with the
// start of one, or else -1. Final white space does not count, since templates trim it.
func (m *addedMatcher) next(text string, from int) int {
	end := len(strings.TrimRightFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }))
	for at := from; at < len(text); at++ {
		if !m.opens[text[at]] {
			continue
		}
		for i, node := at, &m.root; i < len(text); i++ {
			node = node.next[text[i]]
			if node == nil {
				break
			}
			if node.token != nil || i+1 == end {
				return at
			}
		}
	}
	return -1
}
