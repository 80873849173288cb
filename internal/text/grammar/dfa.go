package grammar

import (
	"slices"
	"unicode"
)

const (
	dead = -1
	// maxDFAStates is far above what maxSize lets through, and stops a blow-up early.
	maxDFAStates = 100_000
	// maxPatternStates is lower, since each state of a pattern takes long to find.
	maxPatternStates = 20_000
)

// dfa is a set of texts: the content of strings, or numbers. State 0 is the start.
type dfa struct {
	// cuts splits the characters into ranges that no state tells apart. Each
	// is the first of its range, and the first is 0.
	cuts  []rune
	next  [][]int32 // by state and range
	final []bool
}

var anyText = &dfa{cuts: []rune{0}, next: [][]int32{{0}}, final: []bool{true}}

// explore builds the dfa of the states that step reaches from start.
func explore[S comparable](b *budget, maxStates int, cuts []rune, start S, step func(S, rune) (S, bool), final func(S) bool) *dfa {
	b.spend(len(cuts))
	cuts = slices.Compact(slices.Sorted(slices.Values(slices.Concat(cuts, []rune{0}))))
	d := &dfa{cuts: slices.DeleteFunc(cuts, func(cut rune) bool { return cut > unicode.MaxRune })}
	states, numbers := []S{start}, map[S]int32{start: 0}
	for i := 0; i < len(states); i++ {
		if len(states) > maxStates {
			cannotEnforce(b.path, "too complex: its automaton has more than %d states", maxStates)
		}
		b.spend(len(d.cuts))
		row := slices.Repeat([]int32{dead}, len(d.cuts))
		for column, r := range d.cuts {
			to, alive := step(states[i], r)
			if !alive {
				continue
			}
			number, known := numbers[to]
			if !known {
				number = int32(len(states))
				numbers[to], states = number, append(states, to)
			}
			row[column] = number
		}
		d.next, d.final = append(d.next, row), append(d.final, final(states[i]))
	}
	return d
}

func (d *dfa) step(from int32, r rune) int32 {
	if from == dead {
		return dead
	}
	column, isFirst := slices.BinarySearch(d.cuts, r)
	if !isFirst {
		column--
	}
	return d.next[from][column]
}

func (d *dfa) accepts(at int32) bool { return at != dead && d.final[at] }

// acceptsAll reports whether at is final and every character leads back to it.
func (d *dfa) acceptsAll(at int32) bool {
	return d.final[at] && !slices.ContainsFunc(d.next[at], func(to int32) bool { return to != at })
}

func (d *dfa) empty() bool { return !slices.Contains(d.final, true) }

func (d *dfa) matches(text string) bool {
	var at int32
	for _, r := range text {
		at = d.step(at, r)
	}
	return d.accepts(at)
}

type runeRange struct{ first, last rune }

// A move is all the characters that lead from one state to another.
type move struct {
	to     int32
	ranges []runeRange
}

func (d *dfa) moves(from int) (moves []move) {
	places := map[int32]int{}
	row := d.next[from]
	for column := 0; column < len(row); {
		to, characters := row[column], runeRange{d.cuts[column], unicode.MaxRune}
		for column < len(row) && row[column] == to {
			column++
		}
		if column < len(row) {
			characters.last = d.cuts[column] - 1
		}
		if to == dead {
			continue
		}
		if _, known := places[to]; !known {
			places[to], moves = len(moves), append(moves, move{to: to})
		}
		moves[places[to]].ranges = append(moves[places[to]].ranges, characters)
	}
	return moves
}

func (c *compiler) intersect(a, b *dfa) *dfa {
	switch anyText {
	case a:
		return b
	case b:
		return a
	}
	return c.product(a, b, true)
}

func (c *compiler) subtract(a, b *dfa) *dfa { return c.product(a, b, false) }

type productKey struct {
	a, b *dfa
	inB  bool
}

// product returns the texts of a that are in b, or that are not.
func (c *compiler) product(a, b *dfa, inB bool) *dfa {
	type pair struct{ a, b int32 }
	return memo(c.products, productKey{a, b, inB}, func() *dfa {
		return explore(&c.budget, maxDFAStates, slices.Concat(a.cuts, b.cuts), pair{},
			func(at pair, r rune) (pair, bool) {
				to := pair{a.step(at.a, r), b.step(at.b, r)}
				return to, to.a != dead && (to.b != dead || !inB)
			},
			func(at pair) bool { return a.accepts(at.a) && b.accepts(at.b) == inB })
	})
}

func (c *compiler) anyOfTexts(texts []string) *dfa {
	type branch struct {
		from int
		r    rune
	}
	children, ends := map[branch]int{}, map[int]bool{}
	var cuts []rune
	for _, text := range texts {
		at := 0
		for _, r := range text {
			if children[branch{at, r}] == 0 {
				child := len(children) + 1
				children[branch{at, r}] = child
			}
			at, cuts = children[branch{at, r}], append(cuts, r, r+1)
		}
		ends[at] = true
	}
	return explore(&c.budget, maxDFAStates, cuts, 0,
		func(at int, r rune) (int, bool) {
			to, found := children[branch{at, r}]
			return to, found
		},
		func(at int) bool { return ends[at] })
}
