package grammar

import "strconv"

// value returns the rule for the values that satisfy all of schemas. It is
// filled later, so that it can refer to itself.
func (c *compiler) value(schemas []*schema) *rule {
	return memo(c.values, idsOf(schemas), func() *rule {
		r := c.newRule(anyCount)
		if len(schemas) > 0 {
			r.path = schemas[0].path
		}
		c.unfilled = append(c.unfilled, func() {
			c.path = r.path
			end := c.finalState(r)
			shapes := c.shapesOf(schemas...)
			for _, sh := range shapes {
				c.link(r.start(), edge{call: c.shapeRule(sh), to: end})
			}
			if len(shapes) == 1 {
				r.requires = []*rule{c.shapeRule(shapes[0])}
			}
		})
		return r
	})
}

func (c *compiler) finalState(r *rule) *state {
	s := c.newState(r)
	s.final = true
	return s
}

func (c *compiler) shapeRule(sh shape) *rule {
	c.spend(len(sh.parts) + len(sh.excluded))
	// No schema has the id 0.
	return memo(c.shapeRules, idsOf(sh.parts)+"\x00"+idsOf(sh.excluded), func() *rule {
		if len(sh.parts) > 0 {
			c.path = sh.parts[0].path
		}
		r := c.newRule(anyCount)
		if sh.enum() != nil {
			for _, value := range c.enumValues(sh) {
				c.literal(r.start(), value).final = true
			}
			return r
		}
		sh = c.withoutExcluded(sh)
		types, end := sh.writtenTypes(), c.finalState(r)
		for _, value := range []any{nil, true, false} {
			if types&typeOf(value) != 0 {
				c.literal(r.start(), value).final = true
			}
		}
		if types&typeNumber != 0 {
			c.link(r.start(), edge{call: c.numberRule(sh, types&typeFraction != 0), to: end})
		}
		if types&typeString != 0 {
			c.link(r.start(), edge{call: c.stringRule(sh), to: end})
		}
		if types&typeArray != 0 {
			r.requires = append(r.requires, c.arrayRule(sh))
		}
		if types&typeObject != 0 {
			r.requires = append(r.requires, c.objectRule(sh))
		}
		for _, container := range r.requires {
			c.link(r.start(), edge{call: container, to: end})
		}
		return r
	})
}

// literal returns the state after exactly value.
func (c *compiler) literal(at *state, value any) *state {
	switch value := value.(type) {
	case bool:
		return c.text(at, strconv.FormatBool(value))
	case string:
		return c.text(at, quote(value))
	case number:
		return c.text(at, value.text)
	case []any:
		at = c.text(at, "[")
		for i, element := range value {
			at = c.literal(c.beforeElement(at, i), element)
		}
		return c.text(c.gap(at), "]")
	case *object:
		at = c.text(at, "{")
		for i, name := range value.keys {
			at = c.literal(c.colon(c.text(c.beforeElement(at, i), quote(name))), value.values[name])
		}
		return c.text(c.gap(at), "}")
	}
	return c.text(at, "null")
}

func (c *compiler) beforeElement(at *state, index int) *state {
	if index > 0 {
		at = c.text(at, ",")
	}
	return c.gap(at)
}

// gap returns the state after nothing, a space, or a new line and its indent.
func (c *compiler) gap(from *state) *state {
	if c.gapRule == nil {
		c.gapRule = c.newRule(anyCount)
		c.text(c.gapRule.start(), " ").final = true
		at := c.text(c.gapRule.start(), "\n")
		for range maxIndent {
			at.final = true
			at = c.oneOf(at, bytesOf(" \t"))
		}
		at.final = true
	}
	after := c.link(from, edge{call: c.gapRule})
	c.jump(from, after)
	return after
}

func (c *compiler) colon(from *state) *state {
	from = c.text(from, ":")
	after := c.link(from, edge{bytes: bytesOf(" ")})
	c.jump(from, after)
	return after
}
