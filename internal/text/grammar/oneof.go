package grammar

import "slices"

// maxProofDepth is how far below a oneOf its branches may first differ.
const maxProofDepth = 4

// withoutExcluded returns a shape whose output fits none of sh's excluded branches. It
// refuses a oneOf whose branches it cannot keep apart.
func (c *compiler) withoutExcluded(sh shape) shape {
	own := shape{parts: sh.parts}
	for _, branch := range sh.excluded {
		for _, other := range c.shapesOf(branch) {
			if c.disjoint(own, other, 0) {
				continue
			}
			if narrowing := c.narrowAgainst(own, other); narrowing != nil {
				own.parts = append(slices.Clone(own.parts), narrowing)
			}
			if !c.disjoint(own, other, 0) {
				refuse(branch.path, "a value may fit both this and another branch of oneOf: "+
					"use anyOf, or give each branch its own type or constant")
			}
		}
	}
	return own
}

// narrowAgainst returns a schema that keeps own's objects from fitting other: it
// requires a member that tells them apart, or else forbids one that other requires.
func (c *compiler) narrowAgainst(own, other shape) *schema {
	if own.writtenTypes()&typeObject == 0 {
		return nil
	}
	narrowing := c.typeSchema(c.path, own.writtenTypes())
	names := c.memberNames(own)
	for _, name := range names {
		// Only a member that both declare: any other is optional for a reason.
		declared := slices.ContainsFunc(other.parts, func(s *schema) bool { return s.properties[name] != nil })
		if declared && len(c.shapesOf(own.member(name)...)) > 0 && c.allDisjoint(own.member(name), other.member(name), 1) {
			narrowing.required = []string{name}
			return narrowing
		}
	}
	for _, name := range c.memberNames(other) {
		if other.requires(name) && !own.requires(name) {
			narrowing.properties = map[string]*schema{name: c.typeSchema(c.path, 0)}
			narrowing.propertyOrder = []string{name}
			if !own.closed() {
				narrowing.additional = c.typeSchema(c.path, anyType)
			}
			return narrowing
		}
	}
	return nil
}

func (c *compiler) allDisjoint(own, other []*schema, depth int) bool {
	for _, a := range c.shapesOf(own...) {
		for _, b := range c.shapesOf(other...) {
			if !c.disjoint(a, b, depth) {
				return false
			}
		}
	}
	return true
}

// disjoint reports whether it is certain that no output of own is valid for other.
func (c *compiler) disjoint(own, other shape, depth int) bool {
	c.spend(1 + len(own.parts) + len(other.parts))
	if own.enum() != nil {
		return !slices.ContainsFunc(c.enumValues(own), func(value any) bool { return c.fits(value, other) })
	}
	common := own.writtenTypes() & other.types()
	if other.enum() != nil {
		return !slices.ContainsFunc(other.enum(), func(value any) bool { return common&typeOf(value) != 0 && c.fits(value, own) })
	}
	for _, counted := range []typeSet{typeString, typeArray, typeObject} {
		if own.count(counted).intersect(other.count(counted)).empty() {
			common &^= counted
		}
	}
	if common&typeNumber != 0 && c.boundsDisjoint(own.bounds(), other.bounds()) {
		common &^= typeNumber
	}
	if common == 0 || depth > maxProofDepth || common&(typeNull|typeBoolean|typeNumber) != 0 {
		return common == 0
	}
	return (common&typeString == 0 || !slices.Contains(c.intersect(c.stringLanguage(own), c.stringLanguage(other)).final, true)) &&
		(common&typeArray == 0 || own.count(typeArray).min > 0 && c.allDisjoint(own.item(0), other.item(0), depth+1)) &&
		(common&typeObject == 0 || c.objectsDisjoint(own, other, depth))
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
	for _, name := range names {
		// If either requires the member, a value that fits both has it.
		if (own.requires(name) || other.requires(name)) && c.allDisjoint(own.member(name), other.member(name), depth+1) {
			return true
		}
	}
	return slices.ContainsFunc(c.memberNames(other), func(name string) bool {
		return other.requires(name) && !slices.Contains(names, name) &&
			(own.closed() || c.allDisjoint(own.member(name), other.member(name), depth+1))
	})
}
