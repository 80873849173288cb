package grammar

import (
	"encoding/binary"
	"slices"
)

// A shape is one form of a value, with one branch taken at every anyOf and oneOf.
type shape struct {
	// parts must all hold; what they combine is already accounted for.
	parts []*schema
	// excluded holds the other branches of each oneOf, which the value must not fit.
	excluded []*schema
}

// shapesOf multiplies out the values that satisfy all of schemas.
func (c *compiler) shapesOf(schemas ...*schema) []shape {
	c.spend(len(schemas))
	return memo(c.shapes, idsOf(schemas), func() []shape {
		shapes := []shape{{}}
		if len(schemas) != 1 {
			for _, s := range schemas {
				shapes = c.cross(s.path, shapes, c.shapesOf(s))
			}
			return shapes
		}
		s := schemas[0]
		if s.types == 0 {
			return nil
		}
		if s.asserts() {
			shapes[0].parts = schemas
		}
		for _, part := range s.allOf {
			shapes = c.cross(s.path, shapes, c.shapesOf(part))
		}
		if s.anyOf != nil {
			shapes = c.cross(s.path+".anyOf", shapes, c.branches(s.path+".anyOf", s.anyOf, false))
		}
		if s.oneOf != nil {
			shapes = c.cross(s.path+".oneOf", shapes, c.branches(s.path+".oneOf", s.oneOf, true))
		}
		return shapes
	})
}

func (c *compiler) branches(path string, options []*schema, exclusive bool) (shapes []shape) {
	for i, option := range options {
		var others shape
		if exclusive {
			c.spend(len(options))
			others.excluded = slices.Concat(options[:i], options[i+1:])
		}
		shapes = append(shapes, c.cross(path, c.shapesOf(option), []shape{others})...)
		refuseTooMany(path, shapes)
	}
	return shapes
}

func (c *compiler) cross(path string, left, right []shape) (shapes []shape) {
	for _, a := range left {
		for _, b := range right {
			c.spend(1 + len(a.parts) + len(b.parts))
			if a.types()&b.types() != 0 {
				both := shape{c.union(a.parts, b.parts), c.union(a.excluded, b.excluded)}
				if len(both.parts) > maxParts {
					refuse(path, "a value must fit more than %d schemas at once", maxParts)
				}
				shapes = append(shapes, both)
				refuseTooMany(path, shapes)
			}
		}
	}
	return shapes
}

func refuseTooMany(path string, shapes []shape) {
	if len(shapes) > maxAlternatives {
		refuse(path, "a value has more than %d alternatives", maxAlternatives)
	}
}

// union drops repeats, so that a recursive schema yields finitely many lists.
func (c *compiler) union(a, b []*schema) []*schema {
	c.spend((1 + len(a)) * (1 + len(b)))
	both := slices.Clone(a)
	for _, s := range b {
		if !slices.Contains(a, s) {
			both = append(both, s)
		}
	}
	return both
}

func idsOf(schemas []*schema) string {
	var ids []byte
	for _, s := range schemas {
		ids = binary.AppendUvarint(ids, uint64(s.id))
	}
	return string(ids)
}

// types returns the types that are valid.
func (sh shape) types() typeSet {
	types := anyType
	for _, part := range sh.parts {
		types &= part.types
	}
	return types
}

// writtenTypes returns the types that the output may have. A schema that has
// "properties" and no "type" is meant for an object, though any number is valid.
func (sh shape) writtenTypes() typeSet {
	var hints typeSet
	for _, part := range sh.parts {
		hints |= part.hints
	}
	if types := sh.types(); types != anyType || hints == 0 {
		return types
	}
	return hints
}

// enum returns values among which are all that are valid, or nil.
func (sh shape) enum() []any {
	for _, part := range sh.parts {
		if part.enum != nil {
			return part.enum
		}
	}
	return nil
}

// collect returns what pick finds in the parts.
func (sh shape) collect(pick func(*schema) *schema) (found []*schema) {
	for _, part := range sh.parts {
		if s := pick(part); s != nil && !slices.Contains(found, s) {
			found = append(found, s)
		}
	}
	return found
}

func (sh shape) item(index int) []*schema {
	return sh.collect(func(s *schema) *schema { return s.item(index) })
}

func (sh shape) member(name string) []*schema {
	return sh.collect(func(s *schema) *schema { return s.member(name) })
}

func (sh shape) count(of typeSet) span {
	count := anyCount
	for _, part := range sh.parts {
		switch of {
		case typeString:
			count = count.intersect(part.length)
		case typeArray:
			count = count.intersect(part.itemCount)
		case typeObject:
			count = count.intersect(part.memberCount)
		}
	}
	return count
}

func (sh shape) bounds() (bounds []bound) {
	for _, part := range sh.parts {
		bounds = append(bounds, part.bounds...)
	}
	return bounds
}

func (sh shape) requires(name string) bool {
	return slices.ContainsFunc(sh.parts, func(s *schema) bool { return slices.Contains(s.required, name) })
}

// closed reports whether the output keeps to the members that are named. JSON
// Schema allows others by default, but a client that lists properties wants those.
func (sh shape) closed() bool {
	return slices.ContainsFunc(sh.parts, func(s *schema) bool { return s.properties != nil }) &&
		!slices.ContainsFunc(sh.parts, func(s *schema) bool { return s.additional != nil })
}

// memberNames returns the declared names in order, then those only required.
func (c *compiler) memberNames(sh shape) (names []string) {
	for _, part := range sh.parts {
		names = append(names, part.propertyOrder...)
	}
	for _, part := range sh.parts {
		names = append(names, part.required...)
	}
	// Callers look each name up in each part.
	c.spend(len(names) * (len(sh.parts) + len(names)/64))
	seen := map[string]bool{}
	return slices.DeleteFunc(names, func(name string) bool {
		repeated := seen[name]
		seen[name] = true
		return repeated
	})
}
