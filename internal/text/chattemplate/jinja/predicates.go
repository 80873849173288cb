package jinja

// tests holds what may follow "is".
var tests = map[string]builtin{
	"defined":   predicate(func(v any) bool { return !is[undefined](v) }),
	"undefined": predicate(is[undefined]),
	"none":      predicate(func(v any) bool { return v == nil }),
	"true":      predicate(func(v any) bool { return is[bool](v) && truthy(v) }),
	"false":     predicate(func(v any) bool { return is[bool](v) && !truthy(v) }),
	"boolean":   predicate(is[bool]),
	"integer":   predicate(isInteger),
	"float":     predicate(is[float64]),
	"number":    predicate(func(v any) bool { return isInteger(v) || is[float64](v) || is[bool](v) }),
	"string":    predicate(is[string]),
	"mapping":   predicate(is[*Dict]),
	"sequence":  predicate(hasLength),
	"iterable":  predicate(func(v any) bool { return hasLength(v) || is[generator](v) }),
	"callable":  predicate(func(v any) bool { return is[*function](v) || is[Func](v) || is[undefined](v) }),
	"odd":       predicate(func(v any) bool { return truthy(arithmetic("%", v, 2)) }),
	"even":      predicate(func(v any) bool { return !truthy(arithmetic("%", v, 2)) }),
	"divisibleby": func(c *call) any {
		return !truthy(arithmetic("%", c.subject, c.bind("num").required(0)))
	},
	"sameas": func(c *call) any {
		other := c.bind("other").required(0)
		if other != nil && !is[bool](other) {
			panic(errorf("sameas is supported only with true, false and none"))
		}
		return c.subject == other
	},

	"in": relation("in"),
	"==": relation("=="), "eq": relation("=="), "equalto": relation("=="),
	"!=": relation("!="), "ne": relation("!="),
	"<": relation("<"), "lt": relation("<"), "lessthan": relation("<"),
	">": relation(">"), "gt": relation(">"), "greaterthan": relation(">"),
	"<=": relation("<="), "le": relation("<="),
	">=": relation(">="), "ge": relation(">="),
}

func predicate(test func(any) bool) builtin {
	return noArguments(func(c *call) bool { return test(c.subject) })
}

func relation(operator string) builtin {
	return func(c *call) any { return c.compare(operator, c.subject, c.bind("other").required(0)) }
}

func isInteger(value any) bool { return is[int](value) || is[hugeInt](value) }

func hasLength(value any) bool {
	switch value.(type) {
	case undefined, string, []any, tuple, *Dict:
		return true
	}
	return false
}
