package jinja

type statement struct {
	line   int
	action action
}

type action interface {
	run(r *renderer, s *scope) flow
}

// flow says where to go after an action. As an action itself it is break or continue.
type flow int

const (
	flowOn flow = iota
	flowBreak
	flowContinue
)

func (f flow) run(*renderer, *scope) flow { return f }

type output struct{ value expression }

func (o output) run(r *renderer, s *scope) flow {
	text := r.str(r.eval(o.value, s))
	r.out.write(text)
	return flowOn
}

type ifChain struct {
	branches  []branch
	otherwise []statement
}

type branch struct {
	line      int
	condition expression
	body      []statement
}

func (c ifChain) run(r *renderer, s *scope) flow {
	for _, b := range c.branches {
		r.line = b.line
		if truthy(r.eval(b.condition, s)) {
			return r.run(b.body, s)
		}
	}
	return r.run(c.otherwise, s)
}

type forLoop struct {
	target           target
	items, condition expression
	body, otherwise  []statement
}

func (f forLoop) run(r *renderer, s *scope) flow {
	state := &loopState{source: r.items(r.eval(f.items, s))}
	if f.condition == nil {
		state.items, state.source = state.source, nil
	} else {
		state.wanted = func(item any) bool {
			inner := &scope{parent: s}
			f.target.assign(r, inner, item)
			return truthy(r.eval(f.condition, inner))
		}
	}
	// Jinja runs else unless some pass reached the end of the body.
	completed := false
	for ; state.has(state.index); state.index++ {
		inner := &scope{parent: s}
		f.target.assign(r, inner, state.items[state.index])
		inner.set("loop", state)
		next := r.run(f.body, inner)
		if next == flowBreak {
			break
		}
		completed = completed || next == flowOn
	}
	if completed {
		return flowOn
	}
	return r.run(f.otherwise, &scope{parent: s})
}

type assignment struct {
	target target
	value  expression
}

func (a assignment) run(r *renderer, s *scope) flow {
	a.target.assign(r, s, r.evalMarkup(a.value, s))
	return flowOn
}

// target is a variable, an attribute of a namespace, or parts to unpack into.
type target struct {
	name, attribute string
	parts           []target
}

func (t target) assign(r *renderer, s *scope, value any) {
	r.countSteps(1)
	switch {
	case t.parts != nil:
		items := r.items(plain(value))
		if len(items) != len(t.parts) {
			panic(errorf("cannot unpack %d values into %d names", len(items), len(t.parts)))
		}
		for i, part := range t.parts {
			part.assign(r, s, items[i])
		}
	case t.attribute != "":
		space, ok := s.lookup(t.name).(*namespace)
		if !ok {
			panic(errorf("cannot set %s.%s: %[1]s is not a namespace", t.name, t.attribute))
		}
		space.attributes.Set(t.attribute, plain(value))
	default:
		s.set(t.name, value)
	}
}

type macro struct {
	name       string
	parameters []string
	defaults   []expression // nil where a parameter has none
	body       captured
	// A macro that names varargs or kwargs gets its surplus arguments in them.
	varargs, kwargs bool
}

func (m macro) run(_ *renderer, s *scope) flow {
	s.set(m.name, &function{name: m.name, body: func(c *call) any {
		inner := &scope{parent: s}
		if m.varargs {
			inner.set("varargs", c.takeSurplusPositional(len(m.parameters)))
		}
		if m.kwargs {
			inner.set("kwargs", c.takeSurplusNamed(m.parameters))
		}
		given := c.bind(m.parameters...)
		for i, name := range m.parameters {
			switch {
			case given.has(i):
				inner.set(name, given[i])
			case m.defaults[i] != nil:
				inner.set(name, c.eval(m.defaults[i], inner))
			default:
				inner.set(name, undefined{name})
			}
		}
		return c.eval(m.body, inner)
	}})
	return flowOn
}
