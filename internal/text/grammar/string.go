package grammar

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
)

func (c *compiler) stringRule(sh shape) *rule {
	language, length := c.stringLanguage(sh), sh.count(typeString)
	return memo(c.scalars, fmt.Sprintf("string %p %v", language, length), func() *rule { return c.quoted(language, length) })
}

// stringLanguage returns the contents that fit sh's patterns and formats.
func (c *compiler) stringLanguage(sh shape) *dfa {
	language := anyText
	for _, part := range sh.parts {
		if part.pattern != "" {
			language = c.intersect(language, c.pattern(part.path+".pattern", part.pattern))
		}
		if part.format == "" {
			continue
		}
		source, known := formatPatterns[part.format]
		if !known {
			refuse(part.path+".format", "%q is not supported: use a pattern, or one of %s",
				part.format, strings.Join(slices.Sorted(maps.Keys(formatPatterns)), ", "))
		}
		language = c.intersect(language, c.pattern(part.path+".format", "^(?:"+source+")$"))
	}
	return language
}

// quoted returns the rule for the JSON strings whose content is in language.
func (c *compiler) quoted(language *dfa, length span) *rule {
	r := c.newRule(length)
	inside := make([]*state, len(language.next))
	for i := range inside {
		inside[i] = c.newState(r)
	}
	end := c.finalState(r)
	c.link(r.start(), edge{bytes: bytesOf(`"`), to: inside[0]})
	for i, at := range inside {
		c.spend(len(language.cuts))
		for _, m := range language.moves(i) {
			c.link(at, edge{call: c.character(m.ranges), counts: true, to: inside[m.to]})
		}
		if language.final[i] {
			c.link(at, edge{bytes: bytesOf(`"`), to: end})
			at.freeText = !slices.ContainsFunc(language.next[i], func(to int32) bool { return int(to) != i })
		}
	}
	return r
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
	spellings = []spelling{
		{covers: []runeRange{{' ', '!'}, {'#', '['}, {']', 0x7F}}, digits: []digit{{bits: 7}}},
		{covers: []runeRange{{0x80, 0x7FF}}, digits: []digit{{bits: 5, base: 0xC0}, continuation}},
		{covers: []runeRange{{0x800, 0xD7FF}, {0xE000, 0xFFFF}}, digits: []digit{{bits: 4, base: 0xE0}, continuation, continuation}},
		{covers: astral, digits: []digit{{bits: 3, base: 0xF0}, continuation, continuation, continuation}},
		{covers: []runeRange{{0, 0xD7FF}, {0xE000, 0xFFFF}}, digits: []digit{{before: `\u`, bits: 4, hex: true}, nibble, nibble, nibble}},
		{covers: astral, offset: 0x10000, digits: []digit{
			{before: `\u`, base: 0xD, hex: true}, {bits: 2, base: 0x8, hex: true}, nibble, nibble,
			{before: `\u`, base: 0xD, hex: true}, {bits: 2, base: 0xC, hex: true}, nibble, nibble,
		}},
	}
)

const shortEscapes, shortEscaped = `"\/bfnrt`, "\"\\/\b\f\n\r\t"

// character returns the rule for one character of ranges inside a JSON string.
func (c *compiler) character(ranges []runeRange) *rule {
	var key []byte
	for _, r := range ranges {
		key = binary.AppendVarint(binary.AppendVarint(key, int64(r.first)), int64(r.last))
	}
	return memo(c.classes, string(key), func() *rule {
		class := c.newRule(anyCount)
		end := c.finalState(class)
		for _, r := range ranges {
			for i, escaped := range shortEscaped {
				if r.first <= escaped && escaped <= r.last {
					c.link(c.text(class.start(), `\`), edge{bytes: bytesOf(shortEscapes[i : i+1]), to: end})
				}
			}
			for _, s := range spellings {
				for _, covered := range s.covers {
					if first, last := max(r.first, covered.first), min(r.last, covered.last); first <= last {
						c.spell(class.start(), end, s.digits, first-s.offset, last-s.offset)
					}
				}
			}
		}
		return class
	})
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
