package grammar

import "slices"

// maxProofDepth is how far below a value two of its shapes may first differ.
const maxProofDepth = 4

func (c *compiler) allDisjoint(own, other []*schema, depth int) bool {
	for _, a := range c.shapesOf(own...) {
		for _, b := range c.shapesOf(other...) {
			if c.overlap(a, b, depth) != 0 {
				return false
			}
		}
	}
	return true
}

// overlap returns the types in which an output of own may be valid for other. In the rest it is certain that none is.
func (c *compiler) overlap(own, other shape, depth int) (common typeSet) {
	c.spend(1 + len(own.parts) + len(other.parts))
	if own.enum() != nil || other.enum() != nil {
		values := own.enum()
		if values == nil {
			values = other.enum()
		}
		for _, value := range values {
			if t := typeOf(value); common&t == 0 && (own.enum() != nil || own.writtenTypes()&t != 0) && c.mayFit(value, other) && c.mayFit(value, own) {
				common |= t
			}
		}
		return common
	}
	common = own.writtenTypes() & other.types()
	for _, counted := range []typeSet{typeString, typeArray, typeObject} {
		if own.count(counted).intersect(other.count(counted)).empty() {
			common &^= counted
		}
	}
	if common&typeNumber != 0 && c.boundsDisjoint(own.bounds(), other.bounds()) {
		common &^= typeNumber
	}
	if depth > maxProofDepth {
		return common
	}
	if common&typeString != 0 && c.intersect(c.stringLanguage(own), c.looseLanguage(other)).empty() {
		common &^= typeString
	}
	if common&typeArray != 0 && own.count(typeArray).intersect(other.count(typeArray)).min > 0 &&
		c.allDisjoint(c.writtenItem(own, 0), other.item(0), depth+1) {
		common &^= typeArray
	}
	if common&typeObject != 0 && c.objectsDisjoint(own, other, depth) {
		common &^= typeObject
	}
	return common
}

func (c *compiler) boundsDisjoint(own, other []bound) bool {
	c.spend(8 * len(own) * len(other))
	for _, a := range own {
		for _, b := range other {
			if a.side != b.side && (!a.allows(b.limit.Cmp(a.limit)) || !b.allows(a.limit.Cmp(b.limit))) {
				return true
			}
		}
	}
	return false
}

func (c *compiler) objectsDisjoint(own, other shape, depth int) bool {
	names := c.memberNames(own)
	differs := func(name string) bool { return c.allDisjoint(c.member(own, name), c.member(other, name), depth+1) }
	// If either requires a member, a value that fits both has it.
	return slices.ContainsFunc(names, func(name string) bool { return (own.alwaysHas(name) || other.requires(name)) && differs(name) }) ||
		slices.ContainsFunc(c.memberNames(other), func(name string) bool {
			return other.requires(name) && !slices.Contains(names, name) && (!c.writesUnnamed(own, name) || differs(name))
		})
}
