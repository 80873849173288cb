package grammar

import (
	"slices"
	"strings"
)

// A plan has a byte for each named member that is still to come, which says whether it may or must be written.
type plan string

const (
	mayWrite  = '?'
	mustWrite = '+'
	mustSkip  = '-'
)

// demand returns p with the member at index settled, unless it is settled the other way.
func (p plan) demand(index int, choice byte) (plan, bool) {
	return p[:index] + plan(choice) + p[index+1:], p[index] == mayWrite || p[index] == choice
}

func (p plan) mayClose() bool { return !strings.Contains(string(p), string(mustWrite)) }

// A demand is what writing or skipping one member settles about a later one, whose distance is after.
type demand struct {
	ifWritten bool
	after     int
	choice    byte
}

// next returns the plan after the first member, if that may be written or skipped.
func (p plan) next(written bool, demands []demand) (rest plan, possible bool) {
	rest, possible = p[1:], p[0] == mayWrite || (p[0] == mustWrite) == written
	for _, d := range demands {
		if possible && d.ifWritten == written {
			rest, possible = rest.demand(d.after, d.choice)
		}
	}
	return rest, possible
}

// demandsOf returns the demands of each of names, from sh's dependencies.
func (c *compiler) demandsOf(sh shape, names []string) [][]demand {
	demands := make([][]demand, len(names))
	for _, part := range sh.parts {
		c.spend(len(part.dependencies) * len(names) / 8)
		for _, d := range part.dependencies {
			switch name, needs := slices.Index(names, d.name), slices.Index(names, d.needs); {
			case name < needs:
				demands[name] = append(demands[name], demand{true, needs - name - 1, mustWrite})
			case needs < name:
				demands[needs] = append(demands[needs], demand{false, name - needs - 1, mustSkip})
			}
		}
	}
	return demands
}

// An objectBuilder makes the rule of one shape. A slot is the state where a member is about
// to start, this one or a later one. There is one for each plan that the members before can leave.
type objectBuilder struct {
	*writer
	sh      shape
	rule    *rule
	closing *state
	slots   map[plan]*state
	plans   []plan // of slots, longest first
}

// objectRule writes the named members in their order, and then any others.
func (w *writer) objectRule(sh shape) *rule {
	names := w.ordered(w.memberNames(sh))
	if len(names) > maxProperties {
		refuse(w.path+".properties", "an object has more than %d properties", maxProperties)
	}
	b := objectBuilder{writer: w, sh: sh, rule: w.newRule(sh.count(typeObject)), slots: map[plan]*state{}}
	var first plan
	values := make([]*rule, len(names))
	for i, name := range names {
		values[i] = w.memberWriter(name).value(w.member(sh, name))
		if sh.alwaysHas(name) {
			first, b.rule.requires = first+plan(mustWrite), append(b.rule.requires, values[i])
		} else {
			first += plan(mayWrite)
		}
	}
	open, closing := w.brackets(b.rule, w.Open, w.Close)
	b.closing = closing
	if first.mayClose() {
		w.jump(open, closing)
	}
	w.jump(w.gap(open), b.slot(first))

	demands := w.demandsOf(sh, names)
	for next := 0; next < len(b.plans) && b.plans[next] != ""; next++ {
		p := b.plans[next]
		i := len(names) - len(p)
		w.spend((1 + len(demands[i])) * (1 + len(p)/32))
		if rest, possible := p.next(true, demands[i]); possible && w.valid(names[i], sh.propertyNames()...) {
			b.addValue(w.name(b.slots[p], names[i]), values[i], rest)
		}
		if rest, possible := p.next(false, demands[i]); possible {
			w.jump(b.slots[p], b.slot(rest))
		}
	}
	b.addUnnamed(names)
	return b.rule
}

func (b *objectBuilder) slot(p plan) *state {
	return memo(b.slots, p, func() *state {
		b.plans = append(b.plans, p)
		return b.newState(b.rule)
	})
}

func (b *objectBuilder) addValue(afterName *state, value *rule, rest plan) {
	done := b.text(b.link(b.colon(afterName), edge{call: value, counts: true}), b.AfterValue)
	b.jump(b.beforeElement(done, 1), b.slot(rest))
	if rest.mayClose() {
		b.jump(done, b.closing)
	}
}

func (b *objectBuilder) addUnnamed(taken []string) {
	r, names, groups := b.rule, b.writer, b.nameGroups(b.sh)
	if b.canonical {
		// Unnamed members have no fixed order, so they would give one value several texts.
		if len(taken) > 0 {
			return
		}
		r.count.max = min(r.count.max, 1)
	}
	// A name that comes twice counts once.
	if len(groups) > 0 && r.count.min > len(r.requires)+1 {
		b.makeSet(r, b.path+".minProperties")
		r.namedCount, names = len(r.requires), b.canonicalWriter()
	}
	for _, group := range groups {
		name, value := names.nameRule(b.sh, group.names, taken), b.otherMemberWriter().value(group.value)
		name.element = r.set
		b.addValue(b.link(b.text(b.slot(""), b.BeforeName), edge{call: name}), value, "")
		if len(taken) == 0 {
			r.contents = append(r.contents, value)
		}
	}
}

// nameRule returns a new rule for the names in group that sh allows and that are none of taken.
func (w *writer) nameRule(sh shape, group *dfa, taken []string) *rule {
	r := w.newRule(anyCount)
	end := w.finalState(r)
	group = w.subtract(group, w.anyOfTexts(taken))
	for _, name := range w.shapesOf(append(sh.propertyNames(), w.typeSchema(w.path, typeString))...) {
		name.checkEnforced()
		if name.enum() != nil {
			for _, text := range stringsAmong(w.enumValues(name)) {
				if group.matches(text) {
					w.jump(w.quotedText(w.names, r.start(), text), end)
				}
			}
			continue
		}
		for _, narrowed := range w.withoutExcluded(name) {
			language := w.intersect(w.intersect(w.otherNames, w.stringLanguage(narrowed)), group)
			w.offer(r, end, w.quoted(w.names, language, narrowed.count(typeString)))
		}
	}
	return r
}
