package grammar

import "slices"

// brackets returns the states just inside the brackets of r. Jumping from open
// to closing gives the empty container.
func (w *writer) brackets(r *rule, left, right string) (open, closing *state) {
	closing = w.newState(r)
	w.text(w.gap(closing), right).final = true
	return w.text(r.start(), left), closing
}

func (w *writer) arrayRule(sh shape) *rule {
	r := w.newRule(sh.count(typeArray))
	prefix := 0
	for _, part := range sh.parts {
		prefix = max(prefix, len(part.prefixItems))
	}
	at, closing := w.brackets(r, "[", "]")
	w.jump(at, closing)
	for i := 0; i <= prefix; i++ {
		w.spend(len(sh.parts))
		item := w.inner.value(sh.item(i))
		if i < r.count.min {
			r.requires = append(r.requires, item)
		}
		slot := w.beforeElement(at, i)
		at = w.link(slot, edge{call: item, counts: true})
		w.jump(at, closing)
		if i == prefix {
			w.jump(w.beforeElement(at, 1), slot)
		}
	}
	return r
}

// objectRule writes the named members in their order, and then any others.
func (w *writer) objectRule(sh shape) *rule {
	r := w.newRule(sh.count(typeObject))
	names := w.ordered(w.memberNames(sh))
	if len(names) > maxProperties {
		refuse(w.path+".properties", "an object has more than %d properties", maxProperties)
	}
	lastRequired := -1
	for i, name := range names {
		if sh.requires(name) {
			lastRequired = i
		}
	}
	open, closing := w.brackets(r, w.Open, w.Close)
	if lastRequired < 0 {
		w.jump(open, closing)
	}

	// A slot is where a member is about to start, this one or a later one.
	slot := w.gap(open)
	member := func(afterName *state, value *rule, next *state, mayClose bool) {
		done := w.text(w.link(w.colon(afterName), edge{call: value, counts: true}), w.AfterValue)
		w.jump(w.beforeElement(done, 1), next)
		if mayClose {
			w.jump(done, closing)
		}
	}
	for i, name := range names {
		next, value := w.newState(r), w.memberWriter(name).value(sh.member(name))
		if w.valid(name, sh.propertyNames()...) {
			member(w.name(slot, name), value, next, i >= lastRequired)
		}
		if sh.requires(name) {
			r.requires = append(r.requires, value)
		} else {
			w.jump(slot, next)
		}
		slot = next
	}

	additional := sh.collect(func(s *schema) *schema { return s.additional })
	if sh.closed() || len(w.shapesOf(additional...)) == 0 {
		return r
	}
	// The grammar cannot tell whether two unnamed members have the same name.
	if r.count.min > len(r.requires)+1 {
		refuse(w.path+".minProperties", "not supported where it may take two or more members that the schema does not name")
	}
	member(w.otherName(slot, sh, names), w.otherMemberWriter().value(additional), slot, true)
	return r
}

// otherName returns the state after a member's name that is none of taken.
func (w *writer) otherName(from *state, sh shape, taken []string) *state {
	after := w.newState(from.rule)
	schemas := append(sh.propertyNames(), w.typeSchema(w.path, typeString))
	for _, name := range w.shapesOf(schemas...) {
		if name.enum() == nil {
			name = w.withoutExcluded(name)
			language := w.subtract(w.intersect(w.otherNames, w.stringLanguage(name)), w.anyOfTexts(taken))
			w.link(w.text(from, w.BeforeName), edge{call: w.quoted(w.names, language, name.count(typeString)), to: after})
			continue
		}
		for _, value := range w.enumValues(name) {
			w.spend(len(taken) / 16)
			if !slices.Contains(taken, value.(string)) {
				w.jump(w.name(from, value.(string)), after)
			}
		}
	}
	return after
}
