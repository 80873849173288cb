package grammar

// value returns the rule for the values that satisfy all of schemas. It is
// filled later, so that it can refer to itself.
func (w *writer) value(schemas []*schema) *rule {
	return memo(w.values, idsOf(schemas), func() *rule {
		r := w.newRule(anyCount)
		if len(schemas) > 0 {
			r.path = schemas[0].path
		}
		w.unfilled = append(w.unfilled, func() {
			w.path = r.path
			end := w.finalState(r)
			r.orNothing(func() {
				for _, sh := range w.shapesOf(schemas...) {
					w.offer(r, end, w.shapeRule(sh))
				}
			})
		})
		return r
	})
}

// offer makes option one of the ways through r.
func (c *compiler) offer(r *rule, end *state, option *rule) {
	c.link(r.start(), edge{call: option, to: end})
	r.requires = append(r.requires, option)
}

func (c *compiler) finalState(r *rule) *state {
	s := c.newState(r)
	s.final = true
	return s
}

func (w *writer) shapeRule(sh shape) *rule {
	w.spend(len(sh.parts) + len(sh.excluded))
	// No schema has the id 0.
	return memo(w.shapeRules, idsOf(sh.parts)+"\x00"+idsOf(sh.excluded), func() *rule {
		if len(sh.parts) > 0 {
			w.path = sh.parts[0].path
		}
		r := w.newRule(anyCount)
		end := w.finalState(r)
		r.orNothing(func() {
			sh.checkEnforced()
			narrowed := []shape{sh}
			if sh.enum() == nil {
				narrowed = w.withoutExcluded(sh)
			}
			for _, sh := range narrowed {
				w.offerShape(r, end, sh)
			}
		})
		return r
	})
}

// offerShape adds the outputs of sh to r. Only with an enum may sh exclude anything.
func (w *writer) offerShape(r *rule, end *state, sh shape) {
	if sh.enum() != nil {
		for _, value := range w.enumValues(sh) {
			w.literal(r.start(), value).final = true
		}
		return
	}
	types := sh.writtenTypes()
	for _, value := range []any{nil, true, false} {
		if types&typeOf(value) != 0 {
			w.literal(r.start(), value).final = true
		}
	}
	offerType := func(of typeSet, build func(shape) *rule) {
		if types&of == 0 {
			return
		}
		var option *rule
		if err := enforceable(func() { option = build(sh) }); err != nil {
			option = w.newRule(anyCount)
			option.omit(err)
		}
		w.offer(r, end, option)
	}
	offerType(typeNumber, func(sh shape) *rule { return w.numberRule(sh, types&typeNumber) })
	offerType(typeString, w.stringRule)
	offerType(typeArray, w.arrayRule)
	offerType(typeObject, w.objectRule)
}

// literal returns the state after exactly value.
func (w *writer) literal(at *state, value any) *state {
	switch value := value.(type) {
	case string:
		return w.quotedText(w.strings, at, value)
	case number:
		if w.canonical {
			return w.text(at, value.canonicalText())
		}
		return w.text(at, value.text)
	case []any:
		at = w.text(at, "[")
		for i, element := range value {
			at = w.inner.literal(w.beforeElement(at, i), element)
		}
		return w.text(w.gap(at), "]")
	case *object:
		at = w.text(at, w.Open)
		for i, name := range w.ordered(value.keys) {
			at = w.colon(w.name(w.beforeElement(at, i), name))
			at = w.text(w.memberWriter(name).literal(at, value.values[name]), w.AfterValue)
		}
		return w.text(w.gap(at), w.Close)
	}
	return w.text(at, w.constants[value])
}

// name returns the state after a member's name.
func (w *writer) name(at *state, name string) *state {
	return w.quotedText(w.names, w.text(at, w.BeforeName), name)
}

func (w *writer) beforeElement(at *state, index int) *state {
	if index > 0 {
		at = w.text(at, w.Separator)
	}
	return w.gap(at)
}

// gap returns a new state after nothing, or where blanks are allowed after a
// space, or a new line and its indent.
func (w *writer) gap(from *state) *state {
	if !w.blanks {
		return w.link(from, edge{})
	}
	if w.gapRule == nil {
		w.gapRule = w.newRule(anyCount)
		w.text(w.gapRule.start(), " ").final = true
		at := w.text(w.gapRule.start(), "\n")
		for range maxIndent {
			at.final = true
			at = w.oneOf(at, bytesOf(" \t"))
		}
		at.final = true
	}
	after := w.link(from, edge{call: w.gapRule})
	w.jump(from, after)
	return after
}

func (w *writer) colon(from *state) *state {
	from = w.text(from, w.BeforeValue)
	if !w.blanks {
		return from
	}
	after := w.link(from, edge{bytes: bytesOf(" ")})
	w.jump(from, after)
	return after
}
