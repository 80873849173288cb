package jinja

import "unicode/utf8"

// Beside nil, bool, int, float64, string, []any, *Dict and Func, a value is a
// *function, a *loopState or one of these. Only a namespace ever changes, so
// lists can share memory.
type (
	// undefined is a missing variable or attribute. It is false, has no items and
	// prints as nothing. Indexing it or computing with it is an error.
	undefined struct{ name string }
	tuple     []any
	// generator is what Jinja's lazy filters give: always true, and of no length.
	generator []any
	namespace struct{ attributes Dict }
	// markup is a string marked safe. Adding a plain string to it escapes that string.
	markup string
	// hugeInt is an integer beyond 64 bits. It can be printed, but not computed with.
	hugeInt string
)

func plain(value any) any {
	if text, ok := value.(markup); ok {
		return string(text)
	}
	return value
}

func truthy(value any) bool {
	switch v := plain(value).(type) {
	case nil, undefined:
		return false
	case bool:
		return v
	case int:
		return v != 0
	case float64:
		return v != 0
	case string:
		return v != ""
	case []any:
		return len(v) > 0
	case tuple:
		return len(v) > 0
	case *Dict:
		return len(v.keys) > 0
	}
	return true
}

func typeName(value any) string {
	switch value.(type) {
	case nil:
		return "none"
	case bool:
		return "a boolean"
	case int:
		return "an integer"
	case hugeInt:
		return "an integer beyond 64 bits"
	case float64:
		return "a float"
	case string:
		return "a string"
	case []any:
		return "a list"
	case tuple:
		return "a tuple"
	case generator:
		return "a generator"
	case *Dict:
		return "a dict"
	case *namespace:
		return "a namespace"
	case *loopState:
		return "the loop variable"
	}
	return "a function"
}

func wrongType(value any, verb string) failure {
	if missing, ok := value.(undefined); ok {
		return errorf("%.80q is undefined", missing.name)
	}
	return errorf("%s cannot %s", typeName(value), verb)
}

// sequence returns the items of a list or tuple.
func sequence(value any) ([]any, bool) {
	if t, ok := value.(tuple); ok {
		return t, true
	}
	list, ok := value.([]any)
	return list, ok
}

// sameKind returns items as a tuple if original is one, else as a list.
func sameKind(original any, items []any) any {
	if is[tuple](original) {
		return tuple(items)
	}
	return items
}

func is[T any](value any) bool {
	_, ok := value.(T)
	return ok
}

// integer and number count booleans as numbers, as Python does.
func integer(value any) (int, bool) {
	if b, ok := value.(bool); ok {
		if b {
			return 1, true
		}
		return 0, true
	}
	n, ok := value.(int)
	return n, ok
}

func number(value any) (float64, bool) {
	if n, ok := integer(value); ok {
		return float64(n), true
	}
	f, ok := value.(float64)
	return f, ok
}

func mustInt(value any) int {
	n, ok := integer(value)
	if !ok {
		panic(wrongType(value, "be used as an integer"))
	}
	return n
}

func (r *renderer) mustString(value any) string {
	text, ok := value.(string)
	if !ok {
		panic(wrongType(value, "be used as a string"))
	}
	r.scan(text)
	return text
}

// items returns what a loop over value visits. The caller must not change it.
func (r *renderer) items(value any) []any {
	switch v := value.(type) {
	case undefined:
		return nil
	case []any:
		return v
	case tuple:
		return v
	case generator:
		return v
	case *Dict:
		return v.keys
	case string:
		r.countSteps(len(v))
		var chars []any
		for _, char := range v {
			chars = append(chars, string(char))
		}
		return chars
	}
	panic(wrongType(value, "be iterated"))
}

func (r *renderer) length(value any) int {
	if text, ok := value.(string); ok {
		r.scan(text)
		return utf8.RuneCountInString(text)
	}
	if !hasLength(value) {
		panic(wrongType(value, "give a length"))
	}
	return len(r.items(value))
}
