package grammar

import (
	"slices"
	"strings"
)

// A set is a rule whose elements must differ: an array with uniqueItems, or the names of an
// object with minProperties. No automaton can say that, so the matcher compares their texts,
// and each value has just one. Three things keep every allowed prefix completable:
//
//   - limitSets lets a set have no more elements than there are texts for them;
//   - resume drops the callers for which an element is a repeat;
//   - advance refuses a byte after which an element could only become one.

const (
	// setSeparator is the one byte, apart from blanks, that stands between elements.
	setSeparator = ','
	// manyTexts is more elements than maxMatcherBytes has room for.
	manyTexts = 1 << 20
	// maxCountWork stops the counting of an element's texts, which then gives a lower bound.
	maxCountWork = 200_000
	// historyBytes is the size of a history on a 64-bit host.
	historyBytes = 32
)

func (w *writer) makeSet(r *rule, path string) {
	if w.Separator != string(setSeparator) || w.BeforeName != "" {
		cannotEnforce(path, "not supported in this model's format for tool calls")
	}
	r.set, r.path = true, path
}

// A history is the elements of one set so far, the last first. It never changes.
type history struct {
	text    string
	earlier *history
	bytes   int
}

func (h *history) size() int {
	if h == nil {
		return 0
	}
	return h.bytes
}

// setCall is what an itemSet knows of sets.
type setCall struct {
	// element is set on the callers of an element, which begins at start in the position's text.
	element bool
	start   int
	// earlier is set on the callers of a set, so that all its items have it.
	earlier *history
}

// setPosition is what a position knows of sets.
type setPosition struct {
	// text is the output since the first element began that is still open.
	text string
	// beginsElement is set if the next byte may be an element's first.
	beginsElement bool
	// inSet is set if any reader is in an element, or in a set that has one.
	inSet bool
	// fresh is set if, for some reader, no open element can still become a repeat.
	fresh bool
	// watched holds the bytes after which an open element still can.
	watched byteSet
	// droppedRepeat is set if an element that ends here is one.
	droppedRepeat bool
}

// A setTracker is what a stepper needs to compare elements, for one byte.
type setTracker struct {
	text          string
	droppedRepeat bool
	// resumed makes an element that ends in two ways give equal items.
	resumed map[*itemSet][]item
}

func (m *Matcher) stepper() stepper {
	if m.grammar.hasSets {
		return stepper{sets: new(setTracker)}
	}
	return stepper{}
}

func (s *stepper) call(r *rule, p *position) setCall {
	p.beginsElement = p.beginsElement || r.element
	if s.sets == nil || !r.element {
		return setCall{}
	}
	return setCall{element: true, start: len(s.sets.text)}
}

// resume returns the items that go on when a rule with these callers ends.
func (s *stepper) resume(callers *itemSet) []item {
	if s.sets == nil || !callers.element {
		return callers.items
	}
	if s.sets.resumed == nil {
		s.sets.resumed = map[*itemSet][]item{}
	}
	return memo(s.sets.resumed, callers, func() (items []item) {
		text := strings.Clone(s.sets.text[callers.start:])
		for _, it := range callers.items {
			if s.occurs(text, it.callers.earlier) {
				s.sets.droppedRepeat = true
				continue
			}
			extended := *it.callers
			extended.earlier = &history{text, extended.earlier, extended.earlier.size() + historyBytes + len(text)}
			items = append(items, item{it.at, it.count, &extended})
		}
		return items
	})
}

func (s *stepper) occurs(text string, h *history) bool {
	for ; h != nil && h.text != text; h = h.earlier {
		s.work++
	}
	return h != nil
}

// advance returns the position after b, and whether the output can be completed from there.
func (s *stepper) advance(from *position, b byte) (position, bool) {
	if !from.first.has(b) {
		return position{}, false
	}
	if s.sets == nil {
		return s.expand(&itemSet{items: s.read(nil, from, b)}), true
	}
	*s.sets = setTracker{text: from.text + string([]byte{b})}
	s.work += len(from.text) / 64
	p := s.expand(&itemSet{items: s.read(nil, from, b)})
	p.droppedRepeat = s.sets.droppedRepeat
	fresh := map[*itemSet]bool{nil: true}
	for _, it := range p.readers {
		p.fresh = s.survey(it.callers, &p, fresh) || p.fresh
	}
	return p, p.fresh || p.canEnd || s.canDiffer(&p)
}

// survey fills in p from callers and all above. It reports whether one way to the
// root passes no element that starts like an earlier one.
func (s *stepper) survey(callers *itemSet, p *position, known map[*itemSet]bool) bool {
	return memo(known, callers, func() (fresh bool) {
		p.inSet = p.inSet || callers.element || callers.earlier != nil
		for _, it := range callers.items {
			s.work++
			alike := false
			if callers.element {
				p.text = s.sets.text
				alike = s.watch(p, p.text[callers.start:], it.callers.earlier)
			}
			fresh = s.survey(it.callers, p, known) && !alike || fresh
		}
		return fresh
	})
}

var gapBytes = bytesOf(" \t\n")

// watch notes how the earlier elements that start with text go on, and reports whether there are any.
func (s *stepper) watch(p *position, text string, h *history) (alike bool) {
	if h != nil && text == "" {
		p.watched.addAll(&gapBytes)
	}
	for ; h != nil; h = h.earlier {
		s.work++
		if rest, starts := strings.CutPrefix(h.text, text); starts {
			alike = true
			if rest != "" {
				p.watched.add(rest[0])
			}
		}
	}
	return alike
}

// canDiffer searches for a way on from p. The search is as deep as the earlier elements are long.
func (s *stepper) canDiffer(p *position) bool {
	for _, watched := range []bool{false, true} {
		for b := range p.first.all() {
			if p.watched.has(b) != watched || s.exhausted() {
				continue
			}
			if _, allowed := s.advance(p, b); allowed {
				return true
			}
		}
	}
	return false
}

// limitSets bounds each set by the texts that its elements have. It reports
// whether that leaves one with too few, which it then omits.
func (b *builder) limitSets() bool {
	for lowered := true; lowered; {
		lowered = false
		nested := false
		for _, r := range slices.Backward(b.rules) {
			if !r.set || !r.productive {
				continue
			}
			b.path = r.path
			room := r.namedCount
			for _, element := range r.elements() {
				count, holdsSets := b.countTexts(element)
				room, nested = room+count, nested || holdsSets
			}
			if room >= min(r.count.max, manyTexts) {
				continue
			}
			r.count.max, lowered = room, true
			if r.needed(r.start(), 0) > room {
				r.omit(unenforceable(r.path, "too few different values were found to fill it"))
				return true
			}
		}
		// The count of an outer set depends on the bounds of those inside it.
		lowered = lowered && nested
	}
	return false
}

func (r *rule) elements() (elements []*rule) {
	for _, s := range r.states {
		for _, e := range s.edges {
			if e.call != nil && e.call.element {
				elements = append(elements, e.call)
			}
		}
	}
	return elements
}

// countTexts returns how many texts r matches, or fewer if they are many or hard to count.
// It reads all at once, a byte at a time. Each prefix stands for one text at least.
func (b *builder) countTexts(r *rule) (count int, holdsSets bool) {
	type prefixes struct {
		position
		count int
	}
	s := stepper{sets: new(setTracker)}
	defer func() { b.spend(s.work) }()
	level, open := []*prefixes{{s.expand(&itemSet{items: []item{{at: r.start()}}}), 1}}, 1
	for len(level) > 0 && count+open < manyTexts {
		var next []*prefixes
		alike, ended, longer := map[digest]*prefixes{}, 0, 0
		for _, from := range level {
			if slices.ContainsFunc(from.readers, func(it item) bool { return it.at.freeText && it.at.rule.count.max == unbounded }) && !from.inSet {
				return manyTexts, holdsSets
			}
			if from.canEnd {
				ended += from.count
			}
			for first := range from.first.all() {
				if s.work > maxCountWork {
					return count + open, holdsSets
				}
				p, allowed := s.advance(&from.position, first)
				if !allowed {
					continue
				}
				longer, holdsSets = longer+from.count, holdsSets || p.inSet
				// Inside a set, the future also depends on the elements so far.
				if same := alike[p.kernel.digest()]; same != nil && !same.inSet && !p.inSet {
					same.count += from.count
					continue
				}
				next = append(next, &prefixes{p, from.count})
				alike[p.kernel.digest()] = next[len(next)-1]
			}
		}
		level, count, open = next, count+ended, longer
	}
	return count + open, holdsSets
}
