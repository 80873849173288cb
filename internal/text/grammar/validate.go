package grammar

import (
	"math/big"
	"slices"
	"unicode/utf8"
)

// Values that a schema spells out, in enum or const, are checked here against
// the rest of it, once, and the grammar holds those that pass.

// enumValues returns the valid values of a shape that has an enum.
func (c *compiler) enumValues(sh shape) (values []any) {
	for _, value := range sh.enum() {
		if c.fits(value, sh) {
			values = append(values, value)
		}
	}
	return values
}

func (c *compiler) valid(value any, schemas ...*schema) bool {
	return slices.ContainsFunc(c.shapesOf(schemas...), func(sh shape) bool { return c.fits(value, sh) })
}

func (c *compiler) fits(value any, sh shape) bool {
	c.spend(1 + len(sh.parts))
	if sh.types()&typeOf(value) == 0 {
		return false
	}
	for _, part := range sh.parts {
		if part.enum != nil {
			id := appendIdentity(nil, value)
			c.spend(1 + len(id)/4)
			if !part.enumIDs[string(id)] {
				return false
			}
		}
	}
	return c.fitsKeywords(value, sh) &&
		!slices.ContainsFunc(sh.excluded, func(branch *schema) bool { return c.valid(value, branch) })
}

func (c *compiler) fitsKeywords(value any, sh shape) bool {
	switch value := value.(type) {
	case number:
		c.spend(len(sh.parts) * (8 + value.value.Num().BitLen()/8 + value.value.Denom().BitLen()/8))
		return !slices.ContainsFunc(sh.bounds(), func(b bound) bool { return !b.allows(value.value.Cmp(b.limit)) }) &&
			!slices.ContainsFunc(sh.parts, func(s *schema) bool {
				return s.multipleOf != nil && !new(big.Rat).Quo(value.value, s.multipleOf).IsInt()
			})
	case string:
		c.spend(len(value))
		return sh.count(typeString).has(utf8.RuneCountInString(value)) && c.stringLanguage(sh).matches(value)
	case []any:
		for i, element := range value {
			if !c.valid(element, sh.item(i)...) {
				return false
			}
		}
		return sh.count(typeArray).has(len(value))
	case *object:
		for _, name := range c.memberNames(sh) {
			if _, present := value.values[name]; !present && sh.requires(name) {
				return false
			}
		}
		for _, name := range value.keys {
			if !c.valid(name, sh.propertyNames()...) || !c.valid(value.values[name], sh.member(name)...) {
				return false
			}
		}
		return sh.count(typeObject).has(len(value.keys))
	}
	return true
}

func (sh shape) propertyNames() []*schema {
	return sh.collect(func(s *schema) *schema { return s.propertyNames })
}
