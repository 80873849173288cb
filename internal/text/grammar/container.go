package grammar

import "slices"

// brackets returns the states just inside the brackets of r. Jumping from open
// to closing gives the empty container.
func (c *compiler) brackets(r *rule, left, right string) (open, closing *state) {
	closing = c.newState(r)
	c.text(c.gap(closing), right).final = true
	return c.text(r.start(), left), closing
}

func (c *compiler) arrayRule(sh shape) *rule {
	r := c.newRule(sh.count(typeArray))
	prefix := 0
	for _, part := range sh.parts {
		prefix = max(prefix, len(part.prefixItems))
	}
	at, closing := c.brackets(r, "[", "]")
	c.jump(at, closing)
	for i := 0; i <= prefix; i++ {
		c.spend(len(sh.parts))
		item := c.value(sh.item(i))
		if i < r.count.min {
			r.requires = append(r.requires, item)
		}
		slot := c.beforeElement(at, i)
		at = c.link(slot, edge{call: item, counts: true})
		c.jump(at, closing)
		if i == prefix {
			c.jump(c.beforeElement(at, 1), slot)
		}
	}
	return r
}

// objectRule writes the named members in their order, and then any others.
func (c *compiler) objectRule(sh shape) *rule {
	r := c.newRule(sh.count(typeObject))
	names := c.memberNames(sh)
	if len(names) > maxProperties {
		refuse(c.path+".properties", "an object has more than %d properties", maxProperties)
	}
	lastRequired := -1
	for i, name := range names {
		if sh.requires(name) {
			lastRequired = i
		}
	}
	open, closing := c.brackets(r, "{", "}")
	if lastRequired < 0 {
		c.jump(open, closing)
	}

	// A slot is where a member is about to start, this one or a later one.
	slot := c.gap(open)
	member := func(afterName *state, value *rule, next *state, mayClose bool) {
		done := c.link(c.colon(afterName), edge{call: value, counts: true})
		c.jump(c.beforeElement(done, 1), next)
		if mayClose {
			c.jump(done, closing)
		}
	}
	for i, name := range names {
		next, value := c.newState(r), c.value(sh.member(name))
		if c.valid(name, sh.propertyNames()...) {
			member(c.text(slot, quote(name)), value, next, i >= lastRequired)
		}
		if sh.requires(name) {
			r.requires = append(r.requires, value)
		} else {
			c.jump(slot, next)
		}
		slot = next
	}

	additional := sh.collect(func(s *schema) *schema { return s.additional })
	if sh.closed() || len(c.shapesOf(additional...)) == 0 {
		return r
	}
	// The grammar cannot tell whether two unnamed members have the same name.
	if r.count.min > len(r.requires)+1 {
		refuse(c.path+".minProperties", "not supported where it may take two or more members that the schema does not name")
	}
	member(c.otherName(slot, sh, names), c.value(additional), slot, true)
	return r
}

// otherName returns the state after a member's name that is none of taken.
func (c *compiler) otherName(from *state, sh shape, taken []string) *state {
	after := c.newState(from.rule)
	schemas := append(sh.propertyNames(), c.typeSchema(c.path, typeString))
	for _, name := range c.shapesOf(schemas...) {
		if name.enum() == nil {
			name = c.withoutExcluded(name)
			language := c.subtract(c.stringLanguage(name), c.anyOfTexts(taken))
			c.link(from, edge{call: c.quoted(language, name.count(typeString)), to: after})
			continue
		}
		for _, value := range c.enumValues(name) {
			c.spend(len(taken) / 16)
			if !slices.Contains(taken, value.(string)) {
				c.jump(c.literal(from, value), after)
			}
		}
	}
	return after
}
