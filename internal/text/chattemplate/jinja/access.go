package jinja

import (
	"slices"
	"strconv"
)

// getAttribute is subject.name. A method comes before a key, so schema.items is
// the method even if the schema has "items".
func getAttribute(subject any, name string) any {
	var method builtin
	switch v := subject.(type) {
	case undefined:
		panic(wrongType(v, "have attributes"))
	case *loopState:
		return v.attribute(name)
	case *namespace:
		if value, ok := v.attributes.values[name]; ok {
			return value
		}
	case string:
		method = stringMethods[name]
	case *Dict:
		method = dictMethods[name]
		if value, ok := v.values[name]; ok && method == nil {
			return value
		}
	}
	if method == nil {
		return undefined{name}
	}
	return &function{name, method, subject}
}

// getItem is subject[key]. A key comes before a method.
func (r *renderer) getItem(subject, key any) any {
	if is[undefined](subject) {
		panic(wrongType(subject, "have items"))
	}
	if dict, ok := subject.(*Dict); ok && isKey(key) {
		if value, ok := dict.values[r.key(key)]; ok {
			return value
		}
	}
	if name, ok := key.(string); ok {
		return getAttribute(subject, name)
	}
	index, ok := integer(key)
	if !ok {
		return undefined{"item"}
	}
	if text, ok := subject.(string); ok {
		r.scan(text)
		if char, ok := at([]rune(text), index); ok {
			return string(char)
		}
	}
	items, _ := sequence(subject)
	if item, ok := at(items, index); ok {
		return item
	}
	return undefined{"item " + strconv.Itoa(index)}
}

// at counts a negative index from the end.
func at[T any](items []T, index int) (item T, ok bool) {
	if index < 0 {
		index += len(items)
	}
	if index < 0 || index >= len(items) {
		return item, false
	}
	return items[index], true
}

func (r *renderer) slice(subject, start, stop, step any) any {
	stride := 1
	if step != nil {
		stride = mustInt(step)
	}
	if text, ok := subject.(string); ok {
		r.scan(text)
		return string(sliceOf([]rune(text), start, stop, stride))
	}
	items, ok := sequence(subject)
	if !ok {
		panic(wrongType(subject, "be sliced"))
	}
	if stride != 1 {
		r.reserve(len(items), itemBytes)
	}
	return sameKind(subject, sliceOf(items, start, stop, stride))
}

func sliceOf[T any](items []T, start, stop any, stride int) []T {
	if stride == 0 {
		panic(errorf("a slice's step cannot be zero"))
	}
	low, high := 0, len(items)
	if stride < 0 {
		low, high = -1, len(items)-1
	}
	position := func(bound any, fallback int) int {
		if bound == nil {
			return fallback
		}
		index := mustInt(bound)
		if index < 0 {
			index += len(items)
		}
		return max(low, min(index, high))
	}
	from, to := position(start, low), position(stop, high)
	if stride < 0 {
		from, to = position(start, high), position(stop, low)
	}
	if stride == 1 {
		return slices.Clip(items[from:max(from, to)])
	}
	var picked []T
	stride = min(stride, len(items)+1) // so that i cannot overflow
	for i := from; stride > 0 && i < to || stride < 0 && i > to; i += stride {
		picked = append(picked, items[i])
	}
	return picked
}
