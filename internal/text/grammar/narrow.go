package grammar

import (
	"fmt"
	"slices"
)

// A value that must not fit a schema, because of not, if or oneOf, is written in shapes that
// are narrowed until it cannot. A narrowing never lets the output have a member or a type that
// it could not have before, so what was proved about the wider shape still holds.

// maxNarrowed is how many narrowed shapes are kept for one shape. Each is a way to fail all that it excludes.
const maxNarrowed = 8

// withoutExcluded returns shapes whose outputs fit sh's parts and nothing that it excludes.
func (c *compiler) withoutExcluded(sh shape) []shape {
	kept := []shape{{parts: sh.parts}}
	for _, branch := range sh.excluded {
		kept = c.without(kept, c.shapesOf(branch), 0)
		if len(kept) == 0 {
			cannotEnforce(branch.path, "a value must not fit this, and none was found that fits the rest of the schema")
		}
	}
	return kept
}

func (c *compiler) without(kept, others []shape, depth int) []shape {
	for _, other := range others {
		var narrowed []shape
		for _, own := range kept {
			if len(narrowed) < maxNarrowed {
				narrowed = append(narrowed, c.narrow(own, other, depth)...)
			}
		}
		kept = narrowed[:min(len(narrowed), maxNarrowed)]
	}
	return kept
}

// canAvoid reports whether some output of own fails one of other.
func (c *compiler) canAvoid(own, other []*schema, depth int) bool {
	if depth > maxProofDepth || !slices.ContainsFunc(other, func(s *schema) bool { return !slices.Contains(own, s) }) {
		return false
	}
	return memo(c.avoidable, fmt.Sprintf("%q %q %d", idsOf(own), idsOf(other), depth), func() bool {
		return slices.ContainsFunc(c.shapesOf(own...), func(sh shape) bool {
			others := c.shapesOf(other...)
			for _, branch := range sh.excluded {
				others = append(slices.Clip(others), c.shapesOf(branch)...)
			}
			return len(c.without([]shape{{parts: sh.parts}}, others, depth)) > 0
		})
	})
}

// A narrower collects the ways in which an output of own can fail other.
type narrower struct {
	*compiler
	own, other shape
	depth      int
	found      []shape
}

func (c *compiler) narrow(own, other shape, depth int) []shape {
	common := c.overlap(own, other, depth)
	if common == 0 && (own.enum() == nil || len(c.enumValues(own)) > 0) {
		return []shape{own}
	}
	n := narrower{compiler: c, own: own, other: other, depth: depth}
	if own.enum() != nil {
		n.amongValues(c.enumValues(own))
		return n.found
	}
	if apart := own.writtenTypes() &^ common; apart != 0 {
		n.add(apart, func(*schema) {})
	}
	if common&typeBoolean != 0 {
		n.amongValues([]any{true, false})
	}
	if common&typeNumber != 0 {
		n.numbers(common & typeNumber)
	}
	if common&typeString != 0 {
		n.strings()
	}
	if common&typeArray != 0 {
		n.arrays()
	}
	if common&typeObject != 0 {
		n.objects()
	}
	return n.found
}

// add narrows own to types and to what set says, unless that plainly leaves nothing.
func (n *narrower) add(types typeSet, set func(*schema)) {
	narrowing := n.typeSchema(n.path, types)
	set(narrowing)
	sh := n.own.with(narrowing)
	if !sh.count(types).empty() && (narrowing.bounds == nil || !n.boundsDisjoint(n.own.bounds(), narrowing.bounds)) {
		n.found = append(n.found, sh)
	}
}

func (n *narrower) amongValues(values []any) {
	values = slices.DeleteFunc(values, func(value any) bool { return n.mayFit(value, n.other) })
	if len(values) > 0 {
		n.add(anyType, func(s *schema) { s.restrictTo(values) })
	}
}

// counts adds the lengths on either side of other's.
func (n *narrower) counts(of typeSet, field func(*schema) *span) {
	count := n.other.count(of)
	if count.min > 0 {
		n.add(of, func(s *schema) { field(s).max = count.min - 1 })
	}
	if count.max < unbounded {
		n.add(of, func(s *schema) { field(s).min = count.max + 1 })
	}
}

func (n *narrower) numbers(types typeSet) {
	if values := n.other.enum(); values != nil {
		n.add(types, func(s *schema) { s.avoided = n.subtract(anyText, n.numbersOtherThan(values)) })
		return
	}
	for _, b := range n.other.bounds() {
		n.add(types, func(s *schema) { s.bounds = []bound{{b.limit, -b.side, !b.exclusive}} })
	}
	for _, part := range n.other.parts {
		if part.multipleOf != nil {
			n.add(types, func(s *schema) { s.avoided = n.multiples(part.path+".multipleOf", part.multipleOf) })
		}
	}
}

func (n *narrower) strings() {
	avoided := n.looseLanguage(n.other)
	if n.other.enum() != nil {
		avoided = n.anyOfTexts(stringsAmong(n.other.enum()))
	} else {
		n.counts(typeString, func(s *schema) *span { return &s.length })
	}
	if !n.outside(n.stringLanguage(n.own), avoided).empty() {
		n.add(typeString, func(s *schema) { s.avoided = avoided })
	}
}

func stringsAmong(values []any) (texts []string) {
	for _, value := range values {
		if text, isString := value.(string); isString {
			texts = append(texts, text)
		}
	}
	return texts
}

func (n *narrower) arrays() {
	for i := range min(n.other.prefixLength()+1, maxNarrowed) {
		switch own, other := n.writtenItem(n.own, i), n.other.item(i); {
		case !n.canAvoid(own, other, n.depth+1):
		case n.allDisjoint(own, other, n.depth+1):
			n.add(typeArray, func(s *schema) { s.itemCount.min = i + 1 })
		default:
			n.add(typeArray, func(s *schema) {
				s.itemCount.min, s.prefixItems = i+1, append(make([]*schema, i), n.negation(other...))
			})
		}
	}
	for _, part := range n.other.parts {
		if part.contains != nil && part.containsCount.min > 0 {
			n.add(typeArray, func(s *schema) { s.items = n.negation(part.contains) })
		}
	}
	n.counts(typeArray, func(s *schema) *span { return &s.itemCount })
}

func (n *narrower) objects() {
	names := n.memberNames(n.own)
	for _, name := range n.memberNames(n.other) {
		if n.other.requires(name) && !n.own.alwaysHas(name) {
			n.member(name, false, n.typeSchema(n.path, 0))
		}
		if !slices.Contains(names, name) && n.writesUnnamed(n.own, name) {
			names = append(names, name)
		}
	}
	for _, name := range names {
		own, other := n.compiler.member(n.own, name), n.compiler.member(n.other, name)
		if len(n.found) < maxNarrowed && n.canAvoid(own, other, n.depth+1) {
			n.member(name, true, n.negation(other...))
		}
	}
	n.unnamedMembers(names)
	n.counts(typeObject, func(s *schema) *span { return &s.memberCount })
}

// member narrows own to the objects whose member name fits value.
func (n *narrower) member(name string, required bool, value *schema) {
	n.add(typeObject, func(s *schema) {
		s.properties, s.propertyOrder = map[string]*schema{name: value}, []string{name}
		if required {
			s.required = []string{name}
		}
	})
}

// unnamedMembers tells one map from another, by a first member whose value fits only own.
func (n *narrower) unnamedMembers(names []string) {
	additional := func(s *schema) *schema { return s.additional }
	other := n.other.collect(additional)
	if len(names) == 0 && !n.own.closed() && !n.other.hasPart(func(s *schema) bool { return s.patterned != nil }) &&
		n.canAvoid(n.own.collect(additional), other, n.depth+1) {
		n.add(typeObject, func(s *schema) { s.memberCount.min, s.additional = 1, n.negation(other...) })
	}
}
