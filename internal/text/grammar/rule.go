package grammar

import (
	"iter"
	"math"
	"unsafe"
)

const (
	unbounded   = 1 << 29
	unreachable = 1 << 30
)

// A rule is an automaton over bytes whose edges may also call other rules. No
// rule calls itself before a byte.
type rule struct {
	states []*state // the first is the start

	// count bounds the counting edges on a way through: a string's characters,
	// an array's items or an object's members.
	count span
	// need[n*len(states)+i] is the fewest counting edges from state i to the end,
	// among the ways that have at least n. Only rules with a bounded count keep it.
	need        []int32
	longestNeed int

	productive bool
	// path and requires explain a rule that matches nothing.
	path     string
	requires []*rule
	// omitted is why the rule matches nothing, if it stands for what cannot be enforced.
	omitted error
	// contents is the values without which an array or a map is always empty.
	contents []*rule

	// element is set if no caller may match the rule twice with the same text. Such a caller
	// is a set, and has namedCount counting edges beside its elements on every way through.
	element, set bool
	namedCount   int
}

// span is the counts from min to max.
type span struct{ min, max int }

var anyCount = span{0, unbounded}

func (s span) has(n int) bool { return s.min <= n && n <= s.max }

func (s span) intersect(t span) span { return span{max(s.min, t.min), min(s.max, t.max)} }

func (s span) empty() bool { return s.min > s.max }

type state struct {
	id    int // in the grammar
	index int // in the rule
	rule  *rule
	edges []edge
	final bool
	// freeText is set where every plain token may follow that the rule's count has room
	// for. If that count is bounded, no other plain token may.
	freeText bool
	// closing is set in text that counts against the budget. It is the shortest way out.
	closing string
}

// An edge reads one of bytes, or matches call, or with neither reads nothing.
type edge struct {
	bytes  byteSet
	call   *rule
	to     *state
	counts bool
	// shared edges are the only way into their target, so texts that start
	// alike can use the same ones.
	shared bool
}

// take returns the count after e, and whether the rule can still end within bounds.
func (e *edge) take(count int) (int, bool) {
	r := e.to.rule
	if r.need == nil {
		return 0, true
	}
	if e.counts {
		count++
	}
	if r.count.max == unbounded {
		count = min(count, r.count.min)
	}
	return count, count+r.needed(e.to, count) <= r.count.max
}

func (r *rule) needed(from *state, count int) int {
	return int(r.need[max(0, r.count.min-count)*len(r.states)+from.index])
}

func (r *rule) start() *state { return r.states[0] }

type byteSet [4]uint64

var allBytes = byteSet{math.MaxUint64, math.MaxUint64, math.MaxUint64, math.MaxUint64}

func byteSetOf(b byte) (set byteSet) {
	set.add(b)
	return set
}

func bytesOf(members string) (set byteSet) {
	for _, b := range []byte(members) {
		set.add(b)
	}
	return set
}

func (s *byteSet) add(b byte) { s[b/64] |= 1 << (b % 64) }

func (s *byteSet) has(b byte) bool { return s[b/64]>>(b%64)&1 != 0 }

func (s *byteSet) remove(b byte) { s[b/64] &^= 1 << (b % 64) }

func (s *byteSet) all() iter.Seq[byte] {
	return func(yield func(byte) bool) {
		for b := range 256 {
			if s.has(byte(b)) && !yield(byte(b)) {
				return
			}
		}
	}
}

func (s *byteSet) empty() bool { return s[0]|s[1]|s[2]|s[3] == 0 }

func (s *byteSet) addAll(t *byteSet) {
	for i := range s {
		s[i] |= t[i]
	}
}

// builder makes the rules of one grammar.
type builder struct {
	budget
	rules  []*rule
	states int
}

// bytes is the memory of the rules, and of their entry in a cache.
func (b *builder) bytes() int {
	const pointer = int(unsafe.Sizeof(b))
	size := entryBytes
	for _, r := range b.rules {
		size += int(unsafe.Sizeof(*r)) + len(r.path) + 4*cap(r.need) + pointer*(cap(r.states)+cap(r.requires)+cap(r.contents))
		for _, s := range r.states {
			size += int(unsafe.Sizeof(*s)) + cap(s.edges)*int(unsafe.Sizeof(edge{}))
		}
	}
	return size
}

func (b *builder) newRule(count span) *rule {
	r := &rule{count: count, path: b.path}
	b.rules = append(b.rules, r)
	b.newState(r)
	return r
}

func (b *builder) newState(r *rule) *state {
	b.grow(1)
	b.states++
	s := &state{id: b.states, index: len(r.states), rule: r}
	r.states = append(r.states, s)
	return s
}

// link adds e to from and returns its target, a new state if it has none.
func (b *builder) link(from *state, e edge) *state {
	b.grow(1)
	if e.to == nil {
		e.to = b.newState(from.rule)
	}
	from.edges = append(from.edges, e)
	return e.to
}

func (b *builder) jump(from, to *state) { b.link(from, edge{to: to}) }

// oneOf returns the state after one of bytes. Callers must add no edge into it.
func (b *builder) oneOf(from *state, bytes byteSet) *state {
	b.spend(1 + len(from.edges)/16)
	for i := range from.edges {
		if e := &from.edges[i]; e.shared && e.bytes == bytes {
			return e.to
		}
	}
	return b.link(from, edge{bytes: bytes, shared: true})
}

// text returns the state after text. Callers must add no edge into it.
func (b *builder) text(from *state, text string) *state {
	b.checkSize(2 * len(text)) // each byte has a state and an edge, though it may share them
	for i := range len(text) {
		from = b.oneOf(from, bytesOf(text[i:i+1]))
	}
	return from
}

// textTo links from to a state that has other ways in. The last byte leads straight there.
func (b *builder) textTo(from, to *state, text string) {
	last := max(0, len(text)-1)
	b.link(b.text(from, text[:last]), edge{bytes: bytesOf(text[last:]), to: to})
}
