package jinja

import (
	"slices"
	"strconv"
	"strings"
)

func itemAt(index int) builtin {
	return noArguments(func(c *call) any {
		if item, ok := at(c.items(c.subject), index); ok {
			return item
		}
		return undefined{c.name + " item"}
	})
}

func itemsFilter(c *call) generator {
	if is[undefined](c.subject) {
		return nil
	}
	return c.pairs(c.subject)
}

func reverse(c *call) any {
	if is[string](c.subject) {
		return reverseString(c.text())
	}
	items := slices.Clone(c.list())
	slices.Reverse(items)
	return generator(items)
}

// lookupPath looks up a path such as "function.name" or 0 in item. A nil path gives item.
func (r *renderer) lookupPath(item, path any) any {
	if path == nil {
		return item
	}
	if !is[string](path) {
		return r.getItem(item, path)
	}
	for part := range strings.SplitSeq(r.mustString(path), ".") {
		if index, err := strconv.Atoi(part); err == nil && index >= 0 {
			item = r.getItem(item, index)
		} else {
			item = r.getItem(item, part)
		}
	}
	return item
}

func joinFilter(c *call) any {
	args := c.bind("d", "attribute")
	return c.join(c.items(c.subject), c.str(args.or(0, "")), func(item any) string {
		return c.str(c.lookupPath(item, args.or(1, nil)))
	})
}

// delegate returns the filter or test that rest names first, given the remaining arguments.
func (c *call) delegate(kind string, table map[string]builtin, rest []any) func(any) any {
	name := c.mustString(rest[0])
	function, ok := table[name]
	if !ok {
		panic(unsupported(kind, name))
	}
	return func(item any) any {
		c.enter()
		defer c.leave()
		return plain(function(&call{c.renderer, name, item, rest[1:], c.names, c.named}))
	}
}

func mapFilter(c *call) any {
	if !truthy(c.subject) {
		return generator(nil)
	}
	var convert func(any) any
	if len(c.positional) > 0 {
		convert = c.delegate("filter", filters, c.positional)
	} else {
		args := c.bind("attribute", "default")
		convert = func(item any) any {
			value := c.lookupPath(item, args.required(0))
			if fallback := args.or(1, nil); fallback != nil && is[undefined](value) {
				return fallback
			}
			return value
		}
	}
	var mapped generator
	for _, item := range c.list() {
		mapped = append(mapped, convert(item))
	}
	return mapped
}

// selector makes select, reject, selectattr and rejectattr.
func selector(keep, byAttribute bool) builtin {
	return func(c *call) any {
		if !truthy(c.subject) {
			return generator(nil)
		}
		var path any
		rest := c.positional
		if byAttribute {
			if len(rest) == 0 {
				panic(errorf("%s needs an attribute", c.name))
			}
			path, rest = rest[0], rest[1:]
		}
		test := func(value any) any { return value }
		if len(rest) > 0 {
			test = c.delegate("test", tests, rest)
		}
		var kept generator
		for _, item := range c.list() {
			if truthy(test(c.lookupPath(item, path))) == keep {
				kept = append(kept, item)
			}
		}
		return kept
	}
}

// sortKey returns what item is compared by.
func (r *renderer) sortKey(item, path any, caseSensitive bool) any {
	key := r.lookupPath(item, path)
	if is[string](key) && !caseSensitive {
		return lower(r.mustString(key))
	}
	return key
}

func (r *renderer) orderBy(path any, caseSensitive, descending bool) func(a, b any) int {
	return func(a, b any) int {
		if descending {
			a, b = b, a
		}
		return r.order(r.sortKey(a, path, caseSensitive), r.sortKey(b, path, caseSensitive))
	}
}

func sortFilter(c *call) any {
	args := c.bind("reverse", "case_sensitive", "attribute")
	return slices.SortedStableFunc(slices.Values(c.list()), c.orderBy(args.or(2, nil), args.flag(1), args.flag(0)))
}

func dictSort(c *call) any {
	args := c.bind("case_sensitive", "by", "reverse")
	by := c.mustString(args.or(1, "key"))
	column := slices.Index([]string{"key", "value"}, by)
	if column < 0 {
		panic(unsupported("dictsort by", by))
	}
	return slices.SortedStableFunc(slices.Values(c.pairs(c.subject)), c.orderBy(column, args.flag(0), args.flag(2)))
}

func unique(c *call) any {
	args := c.bind("case_sensitive", "attribute")
	var kept generator
	seen := map[any]bool{}
	for _, item := range c.list() {
		if key := c.key(c.sortKey(item, args.or(1, nil), args.flag(0))); !seen[key] {
			seen[key] = true
			kept = append(kept, item)
		}
	}
	return kept
}

func minOrMax(pick func([]any, func(a, b any) int) any) builtin {
	return func(c *call) any {
		args, items := c.bind("case_sensitive", "attribute"), c.list()
		if len(items) == 0 {
			return undefined{c.name + " item"}
		}
		return pick(items, c.orderBy(args.or(1, nil), args.flag(0), false))
	}
}

func sum(c *call) any {
	args := c.bind("attribute", "start")
	total := args.or(1, 0)
	for _, item := range c.list() {
		total = c.add(total, c.lookupPath(item, args.or(0, nil)))
	}
	return total
}
