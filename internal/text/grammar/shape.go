package grammar

import (
	"encoding/binary"
	"slices"
)

// A shape is one form of a value, with one branch taken at every anyOf and oneOf.
type shape struct {
	// parts must all hold; what they combine is already accounted for.
	parts []*schema
	// excluded holds what the value must not fit: each not, and the other branches of each oneOf.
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
		if s.not != nil {
			shapes[0].excluded = []*schema{s.not}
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
		checkAlternatives(path, shapes)
	}
	return shapes
}

func (c *compiler) cross(path string, left, right []shape) (shapes []shape) {
	for _, a := range left {
		for _, b := range right {
			c.spend(1 + len(a.parts) + len(b.parts))
			if a.types()&b.types() == 0 {
				continue
			}
			both := shape{c.union(a.parts, b.parts), c.union(a.excluded, b.excluded)}
			if len(both.parts) > maxParts {
				cannotEnforce(path, "a value must fit more than %d schemas at once", maxParts)
			}
			if len(a.parts) == 0 || len(b.parts) == 0 || !c.contradictory(both) {
				shapes = append(shapes, both)
				checkAlternatives(path, shapes)
			}
		}
	}
	return shapes
}

// contradictory reports whether sh is an object whose parts plainly disagree on a required
// member. Without this, a list of conditions on one member would double the shapes with each.
func (c *compiler) contradictory(sh shape) bool {
	if sh.types() != typeObject {
		return false
	}
	for _, part := range sh.parts {
		c.spend(len(part.required) * len(sh.parts))
		for _, name := range part.required {
			member := shape{parts: sh.collect(func(s *schema) *schema { return s.properties[name] })}
			if member.types() == 0 || len(member.parts) > 1 && member.enum() != nil &&
				!slices.ContainsFunc(member.enum(), func(value any) bool { return c.inEnums(value, member) }) {
				return true
			}
		}
	}
	return false
}

func checkAlternatives(path string, shapes []shape) {
	if len(shapes) > maxAlternatives {
		cannotEnforce(path, "a value has more than %d alternatives", maxAlternatives)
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

// contained returns what the first items of the output fit, one for each, so as to satisfy contains.
func (c *compiler) contained(sh shape) (schemas []*schema) {
	for _, part := range sh.parts {
		if part.contains != nil {
			c.spend(16 * part.containsCount.min)
			schemas = append(schemas, slices.Repeat([]*schema{part.contains}, part.containsCount.min)...)
		}
	}
	return schemas
}

// writtenItem returns what an item of the output fits.
func (c *compiler) writtenItem(sh shape, index int) []*schema {
	if contained := c.contained(sh); index < len(contained) {
		return c.union(sh.item(index), contained[index:index+1])
	}
	return sh.item(index)
}

// prefixLength is how many items have a schema of their own.
func (sh shape) prefixLength() (length int) {
	for _, part := range sh.parts {
		length = max(length, len(part.prefixItems))
	}
	return length
}

func (sh shape) hasPart(wanted func(*schema) bool) bool { return slices.ContainsFunc(sh.parts, wanted) }

// with returns sh with one more part.
func (sh shape) with(part *schema) shape {
	return shape{append(slices.Clip(sh.parts), part), sh.excluded}
}

// checkEnforced gives up on a shape with a keyword that no rule can express.
func (sh shape) checkEnforced() {
	for _, part := range sh.parts {
		if part.unenforced != nil {
			panic(refusal{part.unenforced})
		}
	}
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
