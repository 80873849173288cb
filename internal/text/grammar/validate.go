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

// valid reports whether value is certain to be valid.
func (c *compiler) valid(value any, schemas ...*schema) bool {
	return validator{compiler: c}.valid(value, schemas...)
}

// fits reports whether value is certain to fit sh.
func (c *compiler) fits(value any, sh shape) bool { return validator{compiler: c}.fits(value, sh) }

// mayFit reports whether any reader of the schema could find that value fits sh.
func (c *compiler) mayFit(value any, sh shape) bool { return validator{c, true}.fits(value, sh) }

// A validator errs on one side where a format or an unsupported keyword leaves a doubt.
type validator struct {
	*compiler
	// loose accepts the doubtful values.
	loose bool
}

func (v validator) valid(value any, schemas ...*schema) bool {
	return slices.ContainsFunc(v.shapesOf(schemas...), func(sh shape) bool { return v.fits(value, sh) })
}

func (v validator) opposite() validator { return validator{v.compiler, !v.loose} }

func (v validator) fits(value any, sh shape) bool {
	v.spend(1 + len(sh.parts))
	return sh.types()&typeOf(value) != 0 && v.inEnums(value, sh) &&
		(v.loose || !sh.hasPart(func(s *schema) bool { return s.unenforced != nil })) && v.fitsKeywords(value, sh) &&
		!slices.ContainsFunc(sh.excluded, func(branch *schema) bool { return v.opposite().valid(value, branch) })
}

func (c *compiler) inEnums(value any, sh shape) bool {
	return !sh.hasPart(func(s *schema) bool {
		if s.enum == nil {
			return false
		}
		id := appendIdentity(nil, value)
		c.spend(1 + len(id)/4)
		return !s.enumIDs[string(id)]
	})
}

func (v validator) fitsKeywords(value any, sh shape) bool {
	switch value := value.(type) {
	case number:
		v.spend(len(sh.parts) * (8 + value.value.Num().BitLen()/8 + value.value.Denom().BitLen()/8))
		return !slices.ContainsFunc(sh.bounds(), func(b bound) bool { return !b.allows(value.value.Cmp(b.limit)) }) &&
			!sh.hasPart(func(s *schema) bool {
				return s.multipleOf != nil && !new(big.Rat).Quo(value.value, s.multipleOf).IsInt()
			})
	case string:
		v.spend(len(value))
		language := v.stringLanguage
		if v.loose {
			language = v.looseLanguage
		}
		return sh.count(typeString).has(utf8.RuneCountInString(value)) && language(sh).matches(value)
	case []any:
		return v.fitsArray(value, sh)
	case *object:
		return v.fitsObject(value, sh)
	}
	return true
}

func (v validator) fitsArray(items []any, sh shape) bool {
	unique, ids := sh.hasPart(func(s *schema) bool { return s.uniqueItems }), map[string]bool{}
	for i, item := range items {
		if !v.valid(item, sh.item(i)...) {
			return false
		}
		if unique {
			id := string(appendIdentity(nil, item))
			v.spend(1 + len(id)/4)
			ids[id] = true
		}
	}
	return sh.count(typeArray).has(len(items)) && (!unique || len(ids) == len(items)) && !sh.hasPart(func(s *schema) bool {
		return s.contains != nil &&
			(v.countValid(items, s.contains) < s.containsCount.min || v.opposite().countValid(items, s.contains) > s.containsCount.max)
	})
}

func (v validator) countValid(items []any, s *schema) (count int) {
	for _, item := range items {
		if v.valid(item, s) {
			count++
		}
	}
	return count
}

func (v validator) fitsObject(o *object, sh shape) bool {
	lacks := func(name string) bool {
		_, present := o.values[name]
		return !present
	}
	for _, part := range sh.parts {
		v.spend(len(part.required) + len(part.dependencies))
		if slices.ContainsFunc(part.required, lacks) || !v.loose && slices.ContainsFunc(part.discriminator, lacks) ||
			slices.ContainsFunc(part.dependencies, func(d dependency) bool { return !lacks(d.name) && lacks(d.needs) }) {
			return false
		}
	}
	for _, name := range o.keys {
		if !v.valid(name, sh.propertyNames()...) || !v.valid(o.values[name], v.member(sh, name)...) {
			return false
		}
	}
	return sh.count(typeObject).has(len(o.keys))
}
