package grammar

import (
	"maps"
	"slices"
)

// maxNameGroups is where overlapping patterns stop being told apart. Past it, the
// output leaves out the names that match several.
const maxNameGroups = 32

func (sh shape) requires(name string) bool {
	return sh.hasPart(func(s *schema) bool { return slices.Contains(s.required, name) })
}

// alwaysHas reports whether every output has the member name.
func (sh shape) alwaysHas(name string) bool {
	return sh.requires(name) || sh.hasPart(func(s *schema) bool { return slices.Contains(s.discriminator, name) })
}

// closed reports whether the output keeps to the members that are named or match a pattern.
// JSON Schema allows others by default, but a client that lists properties wants those.
func (sh shape) closed() bool {
	return sh.hasPart(func(s *schema) bool { return s.listsMembers }) &&
		!sh.hasPart(func(s *schema) bool { return s.additional != nil })
}

func (sh shape) propertyNames() []*schema {
	return sh.collect(func(s *schema) *schema { return s.propertyNames })
}

// memberNames returns the declared names in order, then those that are only required or have a dependency.
func (c *compiler) memberNames(sh shape) (names []string) {
	for _, part := range sh.parts {
		names = append(names, part.propertyOrder...)
	}
	for _, part := range sh.parts {
		names = append(append(names, part.required...), part.discriminator...)
		for _, d := range part.dependencies {
			names = append(names, d.name, d.needs)
		}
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

// member returns the schemas of the member name.
func (c *compiler) member(sh shape, name string) []*schema {
	return c.memberSchemas(sh,
		func(s *schema) *schema { return s.properties[name] },
		func(p patternedMember) bool { return c.nameMatches(p, name) })
}

func (c *compiler) nameMatches(p patternedMember, name string) bool {
	c.spend(1 + len(name))
	return c.pattern(p.value.path, p.pattern).matches(name)
}

// memberSchemas applies the rule of additionalProperties, which holds for what a part says nothing else about.
func (c *compiler) memberSchemas(sh shape, declared func(*schema) *schema, matches func(patternedMember) bool) (schemas []*schema) {
	for _, part := range sh.parts {
		var own []*schema
		if s := declared(part); s != nil {
			own = append(own, s)
		}
		for _, p := range part.patterned {
			if matches(p) {
				own = append(own, p.value)
			}
		}
		if own == nil && part.additional != nil {
			own = append(own, part.additional)
		}
		for _, s := range own {
			if !slices.Contains(schemas, s) {
				schemas = append(schemas, s)
			}
		}
	}
	return schemas
}

// writesUnnamed reports whether an output may have the member name though it is not among memberNames.
func (c *compiler) writesUnnamed(sh shape, name string) bool {
	return !sh.closed() || sh.hasPart(func(s *schema) bool {
		return slices.ContainsFunc(s.patterned, func(p patternedMember) bool { return c.nameMatches(p, name) })
	})
}

// A nameGroup is the unnamed members that match the same patterns, and so have the same schemas.
type nameGroup struct {
	names    *dfa
	patterns map[string]bool
	value    []*schema
}

// nameGroups returns the members that the output may have beside those that are named.
func (c *compiler) nameGroups(sh shape) (written []nameGroup) {
	groups, seen := []nameGroup{{names: anyText, patterns: map[string]bool{}}}, map[string]bool{}
	for _, part := range sh.parts {
		for _, p := range part.patterned {
			if !seen[p.pattern] {
				seen[p.pattern], groups = true, c.splitGroups(groups, p)
			}
		}
	}
	for _, group := range groups {
		group.value = c.memberSchemas(sh,
			func(*schema) *schema { return nil },
			func(p patternedMember) bool { return group.patterns[p.pattern] })
		if (len(group.patterns) > 0 || !sh.closed()) && !slices.ContainsFunc(group.value, func(s *schema) bool { return s.types == 0 }) {
			written = append(written, group)
		}
	}
	return written
}

func (c *compiler) splitGroups(groups []nameGroup, p patternedMember) (split []nameGroup) {
	matching := c.pattern(p.value.path, p.pattern)
	for _, group := range groups {
		inside := c.intersect(group.names, matching)
		if inside.empty() {
			split = append(split, group)
			continue
		}
		if len(group.patterns) == 0 || len(groups) < maxNameGroups {
			patterns := maps.Clone(group.patterns)
			patterns[p.pattern] = true
			split = append(split, nameGroup{names: inside, patterns: patterns})
		}
		group.names = c.outside(group.names, matching)
		if !group.names.empty() {
			split = append(split, group)
		}
	}
	return split
}
