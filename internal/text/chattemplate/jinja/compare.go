package jinja

import (
	"cmp"
	"slices"
	"strings"
)

// compare evaluates one comparison.
func (r *renderer) compare(operator string, left, right any) bool {
	switch operator {
	case "==":
		return r.equal(left, right)
	case "!=":
		return !r.equal(left, right)
	case "in":
		return r.contains(right, left)
	case "not in":
		return !r.contains(right, left)
	case "<":
		return r.order(left, right) < 0
	case "<=":
		return r.order(left, right) <= 0
	case ">":
		return r.order(left, right) > 0
	default:
		return r.order(left, right) >= 0
	}
}

func (r *renderer) equal(left, right any) bool {
	r.enter()
	defer r.leave()
	switch a := left.(type) {
	case nil, hugeInt, *namespace, *function, *loopState:
		return left == right
	case undefined:
		return is[undefined](right)
	case bool, int, float64:
		_, ok := number(right)
		return ok && r.order(left, right) == 0
	case string:
		b, ok := right.(string)
		return ok && len(a) == len(b) && r.order(a, b) == 0
	case []any:
		b, ok := right.([]any)
		return ok && slices.EqualFunc(a, b, r.equal)
	case tuple:
		b, ok := right.(tuple)
		return ok && slices.EqualFunc(a, b, r.equal)
	case *Dict:
		b, ok := right.(*Dict)
		return ok && len(a.keys) == len(b.keys) && !slices.ContainsFunc(a.keys, func(key any) bool {
			other, ok := b.values[r.key(key)]
			return !ok || !r.equal(a.values[key], other)
		})
	}
	return false
}

// order returns a negative number, zero or a positive one.
func (r *renderer) order(left, right any) int {
	r.enter()
	defer r.leave()
	if a, b, ok := both(integer, left, right); ok {
		return cmp.Compare(a, b)
	}
	if a, b, ok := both(number, left, right); ok {
		return cmp.Compare(a, b)
	}
	if a, b, ok := both(as[string], left, right); ok {
		r.countBytes(min(len(a), len(b)))
		return strings.Compare(a, b)
	}
	if a, b, ok := both(sequence, left, right); ok {
		return slices.CompareFunc(a, b, func(x, y any) int {
			if r.equal(x, y) {
				return 0
			}
			return r.order(x, y)
		})
	}
	panic(wrongOperands("compare", left, right))
}

func (r *renderer) contains(container, item any) bool {
	switch c := container.(type) {
	case string:
		r.scan(c)
		return strings.Contains(c, r.mustString(item))
	case *Dict:
		_, ok := c.values[r.key(item)]
		return ok
	}
	return slices.ContainsFunc(r.items(container), func(other any) bool { return r.equal(item, other) })
}

// both converts two operands, and reports whether both could be converted.
func both[T any](convert func(any) (T, bool), left, right any) (a, b T, ok bool) {
	a, ok = convert(left)
	if ok {
		b, ok = convert(right)
	}
	return a, b, ok
}

func as[T any](value any) (T, bool) {
	converted, ok := value.(T)
	return converted, ok
}

func wrongOperands(verb string, left, right any) failure {
	for _, operand := range []any{left, right} {
		if is[undefined](operand) {
			return wrongType(operand, verb)
		}
	}
	return errorf("cannot %s %s and %s", verb, typeName(left), typeName(right))
}
