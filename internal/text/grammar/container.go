package grammar

// brackets returns the states just inside the brackets of r. Jumping from open
// to closing gives the empty container.
func (w *writer) brackets(r *rule, left, right string) (open, closing *state) {
	closing = w.newState(r)
	w.text(w.gap(closing), right).final = true
	return w.text(r.start(), left), closing
}

func (w *writer) arrayRule(sh shape) *rule {
	contained := len(w.contained(sh))
	prefix := max(sh.prefixLength(), contained)
	r := w.newRule(sh.count(typeArray).intersect(span{contained, unbounded}))
	for _, part := range sh.parts {
		if part.contains != nil && part.containsCount.max < r.count.max {
			cannotEnforce(part.path+".maxContains", "this keyword is not supported")
		}
		if part.uniqueItems && r.count.max > 1 {
			if prefix > 0 {
				cannotEnforce(part.path+".uniqueItems", "not supported where the first items have a schema of their own")
			}
			w.makeSet(r, part.path+".uniqueItems")
		}
	}
	at, closing := w.brackets(r, "[", "]")
	w.jump(at, closing)
	for i := 0; i <= prefix; i++ {
		w.spend(len(sh.parts))
		item := w.itemRule(r, w.writtenItem(sh, i))
		if i < r.count.min {
			r.requires = append(r.requires, item)
		}
		if i == 0 && r.count.max > 0 {
			r.contents = []*rule{item}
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

func (w *writer) itemRule(array *rule, schemas []*schema) *rule {
	if !array.set {
		return w.inner.value(schemas)
	}
	element := w.newRule(anyCount)
	element.element = true
	w.offer(element, w.finalState(element), w.inner.canonicalWriter().value(schemas))
	return element
}
