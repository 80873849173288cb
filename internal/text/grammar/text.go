package grammar

import (
	"fmt"
	"slices"
	"strings"
)

// markers are texts that a reader looks for. None is empty.
type markers []string

func checkedMarkers(texts ...string) markers {
	if slices.Contains(texts, "") {
		refuse("grammar", "a marker is empty")
	}
	if len(strings.Join(texts, "")) > maxMarkerBytes {
		refuse("grammar", "the markers of one text take more than %d bytes", maxMarkerBytes)
	}
	return texts
}

// tail returns the longest end of text that starts a marker, unless text ends with a whole one.
func (m markers) tail(text string) (tail string, free bool) {
	if slices.ContainsFunc(m, func(marker string) bool { return strings.HasSuffix(text, marker) }) {
		return "", false
	}
	for text != "" && len(m.after(text)) == 0 {
		text = text[1:]
	}
	return text, true
}

// after returns the rest of each marker that starts with text.
func (m markers) after(text string) (rests markers) {
	for _, marker := range m {
		if rest, starts := strings.CutPrefix(marker, text); starts {
			rests = append(rests, rest)
		}
	}
	return rests
}

// begunIn returns the rest of each marker that begins in text, earliest first.
func (m markers) begunIn(text string) (rests markers) {
	for i := range len(text) {
		rests = append(rests, m.after(text[i:])...)
	}
	return rests
}

// endPlainly reports whether a plain token could complete one of m.
func (m markers) endPlainly() bool {
	return slices.ContainsFunc(m, func(marker string) bool { return isPlain(rune(marker[len(marker)-1])) })
}

// firstBytes returns the bytes that start a marker, in order.
func (m markers) firstBytes() []byte {
	first := make([]byte, len(m))
	for i, marker := range m {
		first[i] = marker[0]
	}
	slices.Sort(first)
	return slices.Compact(first)
}

// textWithout returns the state after any bytes in which no marker begins. It has
// a state for each tail. With budgeted, those count against the budget of tokens.
func (c *compiler) textWithout(from *state, m markers, budgeted bool) *state {
	end := c.newState(from.rule)
	tails, states := []string{""}, map[string]*state{"": c.link(from, edge{})}
	for i := 0; i < len(tails); i++ {
		at, begun := states[tails[i]], m.begunIn(tails[i])
		ahead := slices.Concat(begun, m)
		at.freeText = !m.endPlainly()
		if budgeted {
			at.closing = ahead[0]
		}
		c.jumpUnless(at, end, begun)

		others := allBytes
		for _, b := range ahead.firstBytes() {
			c.spend(len(m) * (1 + len(tails[i])))
			others.remove(b)
			tail, allowed := m.tail(tails[i] + string([]byte{b}))
			if !allowed {
				continue
			}
			if states[tail] == nil {
				tails, states[tail] = append(tails, tail), c.newState(from.rule)
			}
			c.link(at, edge{bytes: byteSetOf(b), to: states[tail]})
		}
		c.link(at, edge{bytes: others, to: states[""]})
	}
	return end
}

// withoutMarker returns the texts in which marker does not begin, when next follows them.
func (c *compiler) withoutMarker(marker, next string) *dfa {
	var cuts []rune
	for _, r := range marker {
		cuts = append(cuts, r, r+1)
	}
	m := checkedMarkers(marker)
	return explore(&c.budget, maxDFAStates, cuts, "",
		func(tail string, r rune) (string, bool) { return m.tail(tail + string(r)) },
		func(tail string) bool {
			return !slices.ContainsFunc(m.begunIn(tail), func(rest string) bool { return strings.HasPrefix(next, rest) })
		})
}

// A guard lets an output go on at to, unless it then starts with one of forbidden.
type guard struct {
	to        *state
	forbidden markers
}

// jumpUnless is jump, for the outputs that do not go on with one of forbidden. What
// follows to is not known yet, so a state stands for the guard until it is.
func (c *compiler) jumpUnless(from, to *state, forbidden markers) {
	at := c.link(from, edge{})
	c.guards[at] = guard{to, forbidden}
	c.unfilled = append(c.unfilled, func() { c.jump(at, c.guardedCopy(to, forbidden)) })
}

// guardedCopy returns a state like at, from which no text starts with one of forbidden.
// Its edges lead back to the original states as soon as none of those can be meant.
func (c *compiler) guardedCopy(at *state, forbidden markers) *state {
	if g, found := c.guards[at]; found {
		return c.guardedCopy(g.to, slices.Concat(forbidden, g.forbidden))
	}
	if len(forbidden) == 0 {
		return at
	}
	forbidden = slices.Compact(slices.Sorted(slices.Values(forbidden)))
	key := fmt.Sprintf("%d %q", at.id, forbidden)
	c.spend(len(key) + len(at.edges)*len(forbidden))
	if known := c.guardedCopies[key]; known != nil {
		return known
	}
	copied := c.newState(at.rule)
	copied.final, copied.closing = at.final, at.closing
	copied.freeText = at.freeText && !forbidden.endPlainly()
	c.guardedCopies[key] = copied
	for _, e := range at.edges {
		e.shared = false
		if e.bytes.empty() {
			if e.call == nil {
				e.to = c.guardedCopy(e.to, forbidden)
			}
			c.link(copied, e)
			continue
		}
		for _, b := range forbidden.firstBytes() {
			if rests := forbidden.after(string([]byte{b})); e.bytes.has(b) && !slices.Contains(rests, "") {
				c.link(copied, edge{bytes: byteSetOf(b), to: c.guardedCopy(e.to, rests)})
			}
			e.bytes.remove(b)
		}
		if !e.bytes.empty() {
			c.link(copied, e)
		}
	}
	return copied
}

// regex returns the state after a text that pattern matches whole. It calls no
// rule, so that a guard before it sees its bytes.
func (c *compiler) regex(from *state, name, pattern string) *state {
	language := c.pattern(name, anchored(pattern))
	if language.empty() {
		refuse(name, "no text matches this pattern")
	}
	outer := c.path
	c.path = name
	inside, end := c.statesOf(from.rule, language), c.newState(from.rule)
	c.jump(from, inside[0])
	for i, at := range inside {
		c.spend(len(language.cuts))
		for _, m := range language.moves(i) {
			c.spellRanges(at, inside[m.to], utf8Spellings, m.ranges)
		}
		if language.final[i] {
			c.jump(at, end)
		}
	}
	c.path = outer
	return end
}

// anchored returns a pattern that matches a whole text. One with a stray bracket or backslash stays malformed.
func anchored(pattern string) string {
	if groupLength(translate(pattern)) >= 0 {
		return pattern
	}
	return "^(?:" + pattern + ")$"
}
