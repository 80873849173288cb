package jinja

import "iter"

// Dict is a mapping that keeps the order of its keys. The zero value is empty.
type Dict struct {
	keys   []any
	values map[any]any
}

// Set adds or replaces an entry. A replaced one keeps its place.
func (d *Dict) Set(key string, value any) { d.put(key, value) }

// Get returns the value for key, or nil.
func (d *Dict) Get(key string) any { return d.values[key] }

// All yields the entries with string keys in order; those from JSON have no others.
func (d *Dict) All() iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		for _, key := range d.keys {
			if name, ok := key.(string); ok && !yield(name, d.values[key]) {
				return
			}
		}
	}
}

func (d *Dict) put(key, value any) {
	if d.values == nil {
		d.values = map[any]any{}
	}
	if _, ok := d.values[key]; !ok {
		d.keys = append(d.keys, key)
	}
	d.values[key] = value
}

func isKey(value any) bool {
	switch value.(type) {
	case nil, bool, int, float64, string, hugeInt, undefined:
		return true
	}
	return false
}

// key checks that value can be a key, and counts the bytes that hashing it reads.
func (r *renderer) key(value any) any {
	if !isKey(value) {
		panic(wrongType(value, "be a key"))
	}
	r.scan(value)
	return value
}

// pairs returns the (key, value) tuples of a dict.
func (r *renderer) pairs(value any) []any {
	dict, ok := value.(*Dict)
	if !ok {
		panic(wrongType(value, "be used as a dict"))
	}
	r.countSteps(len(dict.keys))
	pairs := make([]any, len(dict.keys))
	for i, key := range dict.keys {
		pairs[i] = tuple{key, dict.values[r.key(key)]}
	}
	return pairs
}

var dictMethods = map[string]builtin{
	"items": noArguments(func(c *call) []any { return c.pairs(c.subject) }),
	"keys":  noArguments((*call).list),
	"copy":  noArguments(func(c *call) any { return c.subject }),
	"values": noArguments(func(c *call) []any {
		values := c.pairs(c.subject)
		for i, pair := range values {
			values[i] = pair.(tuple)[1]
		}
		return values
	}),
	"get": func(c *call) any {
		args := c.bind("key", "default")
		if value, ok := c.subject.(*Dict).values[c.key(args.required(0))]; ok {
			return value
		}
		return args.or(1, nil)
	},
}
