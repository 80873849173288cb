package jinja

import "slices"

type expression interface {
	eval(r *renderer, s *scope) any
}

type literal struct{ value any }

func (l literal) eval(*renderer, *scope) any { return l.value }

type variable string

func (v variable) eval(_ *renderer, s *scope) any { return s.lookup(string(v)) }

type listLiteral []expression

func (l listLiteral) eval(r *renderer, s *scope) any { return r.evalAll(l, s) }

type tupleLiteral []expression

func (t tupleLiteral) eval(r *renderer, s *scope) any { return tuple(r.evalAll(t, s)) }

type dictLiteral [][2]expression

func (d dictLiteral) eval(r *renderer, s *scope) any {
	dict := new(Dict)
	for _, entry := range d {
		dict.put(r.key(r.eval(entry[0], s)), r.eval(entry[1], s))
	}
	return dict
}

// captured is a body whose output is a value.
type captured struct{ body []statement }

func (c captured) eval(r *renderer, s *scope) any { return r.capture(c.body, &scope{parent: s}) }

type conditional struct{ then, condition, otherwise expression }

func (c conditional) eval(r *renderer, s *scope) any {
	if truthy(r.eval(c.condition, s)) {
		return r.evalMarkup(c.then, s)
	}
	return r.evalMarkup(c.otherwise, s)
}

// logical is "or" when it stops at a true operand, and "and" when at a false one.
type logical struct {
	left, right expression
	stopAt      bool
}

func (l logical) eval(r *renderer, s *scope) any {
	if left := r.eval(l.left, s); truthy(left) == l.stopAt {
		return left
	}
	return r.eval(l.right, s)
}

type negation struct{ operand expression }

func (n negation) eval(r *renderer, s *scope) any { return !truthy(r.eval(n.operand, s)) }

type signed struct {
	negative bool
	operand  expression
}

func (n signed) eval(r *renderer, s *scope) any {
	if n.negative {
		return arithmetic("*", -1, r.eval(n.operand, s))
	}
	return arithmetic("*", 1, r.eval(n.operand, s))
}

// comparison is a chain such as a < b <= c.
type comparison struct {
	first     expression
	operators []string
	operands  []expression
}

func (c comparison) eval(r *renderer, s *scope) any {
	left := r.eval(c.first, s)
	for i, operator := range c.operators {
		right := r.eval(c.operands[i], s)
		if !r.compare(operator, left, right) {
			return false
		}
		left = right
	}
	return true
}

type binary struct {
	operator    string
	left, right expression
}

func (b binary) eval(r *renderer, s *scope) any {
	left, right := r.evalMarkup(b.left, s), r.evalMarkup(b.right, s)
	if b.operator == "+" {
		return r.add(left, right)
	}
	return r.operate(b.operator, plain(left), plain(right))
}

type attribute struct {
	subject expression
	name    string
}

func (a attribute) eval(r *renderer, s *scope) any { return getAttribute(r.eval(a.subject, s), a.name) }

type subscript struct{ subject, key expression }

func (i subscript) eval(r *renderer, s *scope) any {
	return r.getItem(r.eval(i.subject, s), r.eval(i.key, s))
}

type slicing struct{ subject, start, stop, step expression }

func (i slicing) eval(r *renderer, s *scope) any {
	return r.slice(r.eval(i.subject, s), r.eval(i.start, s), r.eval(i.stop, s), r.eval(i.step, s))
}

type arguments struct {
	positional, named []expression
	names             []string
	// These follow * and **, and may be nil.
	morePositional, moreNamed expression
}

func (a arguments) call(r *renderer, s *scope, name string, subject any) *call {
	c := &call{r, name, subject, r.evalAll(a.positional, s), a.names, r.evalAll(a.named, s)}
	if a.morePositional != nil {
		items := r.items(r.eval(a.morePositional, s))
		r.reserve(len(items), itemBytes)
		c.positional = append(c.positional, items...)
	}
	if a.moreNamed != nil {
		c.names = slices.Clip(c.names) // Renderings share a.names.
		for _, entry := range r.pairs(r.eval(a.moreNamed, s)) {
			key := r.mustString(entry.(tuple)[0])
			if slices.Contains(a.names, key) {
				panic(errorf("%s got %q twice", name, key))
			}
			c.names, c.named = append(c.names, key), append(c.named, entry.(tuple)[1])
		}
	}
	return c
}

// application is a filter or a test.
type application struct {
	name      string
	function  builtin
	subject   expression
	arguments arguments
}

func (a application) eval(r *renderer, s *scope) any {
	return a.function(a.arguments.call(r, s, a.name, r.eval(a.subject, s)))
}

type invocation struct {
	callee    expression
	arguments arguments
}

func (i invocation) eval(r *renderer, s *scope) any {
	switch callee := r.eval(i.callee, s).(type) {
	case *function:
		return callee.body(i.arguments.call(r, s, callee.name, callee.receiver))
	case Func:
		c := i.arguments.call(r, s, "the function", nil)
		all := append(c.positional, c.named...)
		if len(all) != 1 {
			panic(errorf("the function takes one argument, not %d", len(all)))
		}
		argument := r.str(all[0])
		r.scan(argument)
		result, err := callee(argument)
		if err != nil {
			panic(failure{err})
		}
		return r.concat(result)
	case undefined:
		panic(errorf("the function or method %q is undefined or not supported", callee.name))
	default:
		panic(wrongType(callee, "be called"))
	}
}
