package grammar

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// A lookahead says what the rest of a text must, or must not, start with.
type lookahead struct {
	wanted bool
	// atStart reads a whole text. later reads the character before the lookahead and then the rest.
	atStart, later *dfa
}

// startsWithWord holds the texts whose first character is in \w.
var startsWithWord = &dfa{
	cuts:  []rune{0, '0', '9' + 1, 'A', 'Z' + 1, '_', '_' + 1, 'a', 'z' + 1},
	next:  [][]int32{{dead, 1, dead, 1, dead, 1, dead, 1, dead}, slices.Repeat([]int32{1}, 9)},
	final: []bool{false, true},
}

// A condition is a lookahead or a word boundary that the text so far has not decided.
type condition struct {
	// number tells the pairs of language and wanted apart, in a fixed order.
	number   int
	language *dfa
	wanted   bool
	at       int32
}

// conditions numbers the sets of conditions that the threads of one search carry.
type conditions struct {
	*budget
	lookaheads []lookahead
	sets       [][]condition
	numbers    map[string]uint32
}

const noConditions = 0

func newConditions(b *budget, lookaheads []lookahead) *conditions {
	return &conditions{b, lookaheads, [][]condition{noConditions: nil}, map[string]uint32{"": noConditions}}
}

func (c *conditions) addLookahead(set uint32, index int, previous rune) (uint32, bool) {
	ahead := c.lookaheads[index]
	added := condition{2*index + 2, ahead.atStart, ahead.wanted, 0}
	if previous != textStart {
		added = condition{2*index + 3, ahead.later, ahead.wanted, ahead.later.step(0, previous)}
	}
	return c.number(append(slices.Clone(c.sets[set]), added))
}

func (c *conditions) addNextIsWord(set uint32, wanted bool) (uint32, bool) {
	added := condition{language: startsWithWord, wanted: wanted}
	if wanted {
		added.number = 1
	}
	return c.number(append(slices.Clone(c.sets[set]), added))
}

// step returns the conditions that remain after r, unless one has failed.
func (c *conditions) step(set uint32, r rune) (uint32, bool) {
	if set == noConditions {
		return set, true
	}
	stepped := slices.Clone(c.sets[set])
	for i, cond := range stepped {
		stepped[i].at = cond.language.step(cond.at, r)
	}
	return c.number(stepped)
}

func (c *conditions) holdAtEnd(set uint32) bool {
	c.spend(len(c.sets[set]))
	return !slices.ContainsFunc(c.sets[set], func(cond condition) bool { return cond.language.accepts(cond.at) != cond.wanted })
}

// number drops the conditions that hold whatever follows, and reports false if one cannot hold.
func (c *conditions) number(set []condition) (uint32, bool) {
	c.spend(2 * len(set))
	open := set[:0]
	for _, cond := range set {
		found := cond.at != dead && cond.language.acceptsAll(cond.at)
		if !found && cond.at != dead {
			open = append(open, cond)
		} else if found != cond.wanted {
			return 0, false
		}
	}
	slices.SortFunc(open, func(a, b condition) int { return cmp.Or(cmp.Compare(a.number, b.number), cmp.Compare(a.at, b.at)) })
	open = slices.Compact(open)
	var key []byte
	for _, cond := range open {
		key = binary.AppendVarint(binary.AppendVarint(key, int64(cond.number)), int64(cond.at))
	}
	return memo(c.numbers, string(key), func() uint32 {
		c.sets = append(c.sets, open)
		return uint32(len(c.sets) - 1)
	}), true
}
