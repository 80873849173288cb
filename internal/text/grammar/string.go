package grammar

import (
	"encoding/binary"
	"fmt"
	"slices"
	"unicode"
)

func (w *writer) stringRule(sh shape) *rule {
	language, length := w.stringLanguage(sh), sh.count(typeString)
	return memo(w.scalars, fmt.Sprintf("string %p %p %v", w, language, length), func() *rule {
		return w.quoted(w.strings, language, length)
	})
}

// A quoting is a way to write strings or names.
type quoting struct {
	// mark stands before and after the content.
	mark    string
	escapes escapes
	// allowed is the contents that a reader gets back unchanged.
	allowed *dfa
	// next is the text that ends the content: mark, or else what follows the string.
	next string
}

// escapes says which of JSON's escapes a string may have.
type escapes byte

const (
	noEscapes escapes = iota
	allEscapes
	// shortestEscapes are those that quote writes, without \u.
	shortestEscapes
)

// canonical returns q with one spelling for each character.
func (q quoting) canonical() quoting {
	if q.escapes == allEscapes {
		q.escapes = shortestEscapes
	}
	return q
}

// quotedText returns the state after exactly text. Nothing leads there if q cannot write it.
func (c *compiler) quotedText(q quoting, at *state, text string) *state {
	switch {
	case !q.allowed.matches(text):
		return c.newState(at.rule)
	case q.escapes != noEscapes:
		return c.text(at, quote(text))
	}
	return c.text(at, q.mark+text+q.mark)
}

// quoted returns the rule for the strings whose content is in language.
func (c *compiler) quoted(q quoting, language *dfa, length span) *rule {
	language = c.intersect(q.allowed, language)
	r := c.newRule(length)
	inside := c.statesOf(r, language)
	closing := c.newState(r)
	c.textTo(r.start(), inside[0], q.mark)
	c.text(closing, q.mark).final = true
	// A plain token could be too long for the content, and yet fit by ending it.
	endsPlainly := length.max < unbounded && isPlain(rune(q.next[0]))
	for i, at := range inside {
		c.spend(len(language.cuts))
		for _, m := range language.moves(i) {
			c.link(at, edge{call: c.character(m.ranges, q.escapes), counts: true, to: inside[m.to]})
		}
		if language.final[i] {
			c.jump(at, closing)
		}
		at.freeText = at.freeText && !endsPlainly
	}
	return r
}

// statesOf adds a state to r for each of language's. Those from which all plain
// text stays in language are marked as free text.
func (c *compiler) statesOf(r *rule, language *dfa) []*state {
	var plainColumns []int
	for column, first := range language.cuts {
		last := rune(unicode.MaxRune)
		if column+1 < len(language.cuts) {
			last = language.cuts[column+1] - 1
		}
		for first <= last && !isPlain(first) {
			first++
		}
		if first <= last {
			plainColumns = append(plainColumns, column)
		}
	}
	states, sources := make([]*state, len(language.next)), make([][]int, len(language.next))
	var bound []int
	for i, row := range language.next {
		states[i] = c.newState(r)
		states[i].freeText = language.final[i] && !slices.ContainsFunc(plainColumns, func(column int) bool { return row[column] == dead })
		if !states[i].freeText {
			bound = append(bound, i)
			continue
		}
		for _, column := range plainColumns {
			sources[row[column]] = append(sources[row[column]], i)
		}
	}
	for ; len(bound) > 0; bound = bound[1:] {
		for _, source := range sources[bound[0]] {
			if states[source].freeText {
				states[source].freeText = false
				bound = append(bound, source)
			}
		}
	}
	return states
}

// A spelling writes the characters of some ranges as digits, one byte for each.
type spelling struct {
	covers []runeRange
	offset rune // is taken from a character before it is split into digits
	digits []digit
}

type digit struct {
	before string // fixed text
	bits   int
	base   byte // is added to the digit
	hex    bool // the sum is written as a hexadecimal digit
}

var (
	continuation = digit{bits: 6, base: 0x80}
	nibble       = digit{bits: 4, hex: true}
	astral       = []runeRange{{0x10000, unicode.MaxRune}}

	// Surrogates are in none of these, so every string decodes to valid UTF-8.
	multiByteSpellings = []spelling{
		{covers: []runeRange{{0x80, 0x7FF}}, digits: []digit{{bits: 5, base: 0xC0}, continuation}},
		{covers: []runeRange{{0x800, 0xD7FF}, {0xE000, 0xFFFF}}, digits: []digit{{bits: 4, base: 0xE0}, continuation, continuation}},
		{covers: astral, digits: []digit{{bits: 3, base: 0xF0}, continuation, continuation, continuation}},
	}
	utf8Spellings = append([]spelling{{covers: []runeRange{{0, 0x7F}}, digits: []digit{{bits: 7}}}}, multiByteSpellings...)
	jsonSpellings = append([]spelling{
		{covers: []runeRange{{' ', '!'}, {'#', '['}, {']', 0x7F}}, digits: []digit{{bits: 7}}},
		{covers: []runeRange{{0, 0xD7FF}, {0xE000, 0xFFFF}}, digits: []digit{{before: `\u`, bits: 4, hex: true}, nibble, nibble, nibble}},
		{covers: astral, offset: 0x10000, digits: []digit{
			{before: `\u`, base: 0xD, hex: true}, {bits: 2, base: 0x8, hex: true}, nibble, nibble,
			{before: `\u`, base: 0xD, hex: true}, {bits: 2, base: 0xC, hex: true}, nibble, nibble,
		}},
	}, multiByteSpellings...)
	spellings = map[escapes][]spelling{
		noEscapes: utf8Spellings, allEscapes: jsonSpellings, shortestEscapes: append(jsonSpellings[:1:1], multiByteSpellings...),
	}
)

const shortEscapes, shortEscaped = `"\/bfnrt`, "\"\\/\b\f\n\r\t"

// character returns the rule for one character of ranges, in UTF-8 or as inside a JSON string.
func (c *compiler) character(ranges []runeRange, allowed escapes) *rule {
	key := []byte{byte(allowed)}
	for _, r := range ranges {
		key = binary.AppendVarint(binary.AppendVarint(key, int64(r.first)), int64(r.last))
	}
	return memo(c.classes, string(key), func() *rule {
		class := c.newRule(anyCount)
		end := c.finalState(class)
		for i, short := range shortEscaped {
			if (allowed == allEscapes || allowed == shortestEscapes && short != '/') &&
				slices.ContainsFunc(ranges, func(r runeRange) bool { return r.first <= short && short <= r.last }) {
				c.link(c.text(class.start(), `\`), edge{bytes: bytesOf(shortEscapes[i : i+1]), to: end})
			}
		}
		c.spellRanges(class.start(), end, spellings[allowed], ranges)
		return class
	})
}

// spellRanges links from to end by one character of ranges.
func (c *compiler) spellRanges(from, end *state, spellings []spelling, ranges []runeRange) {
	for _, r := range ranges {
		for _, s := range spellings {
			for _, covered := range s.covers {
				if first, last := max(r.first, covered.first), min(r.last, covered.last); first <= last {
					c.spell(from, end, s.digits, first-s.offset, last-s.offset)
				}
			}
		}
	}
}

// spell links from to end by the digits of the numbers first to last.
func (c *compiler) spell(from, end *state, digits []digit, first, last rune) {
	head, rest := digits[0], digits[1:]
	from = c.text(from, head.before)
	if len(rest) == 0 {
		// One edge for all last digits keeps a class of many ranges quick to read.
		bytes := head.bytes(first, last)
		if i := slices.IndexFunc(from.edges, func(e edge) bool { return e.to == end }); i >= 0 {
			from.edges[i].bytes.addAll(&bytes)
		} else {
			c.link(from, edge{bytes: bytes, to: end})
		}
		return
	}
	shift := 0
	for _, d := range rest {
		shift += d.bits
	}
	low := rune(1)<<shift - 1
	for first <= last {
		// Either part of one value of head, or a run of values that are covered whole.
		upTo := min(last, first|low)
		if first&low == 0 && upTo == first|low {
			upTo = (last+1)&^low - 1
		}
		c.spell(c.oneOf(from, head.bytes(first>>shift, upTo>>shift)), end, rest, first&low, upTo&low)
		first = upTo + 1
	}
}

func (d digit) bytes(first, last rune) (set byteSet) {
	for value := first; value <= last; value++ {
		if b := d.base + byte(value); d.hex {
			set.add("0123456789abcdef"[b])
			set.add("0123456789ABCDEF"[b])
		} else {
			set.add(b)
		}
	}
	return set
}
