package jinja

// maxRange is the limit of Jinja's sandbox.
const maxRange = 100_000

var globals = map[string]builtin{
	"range":     rangeFunction,
	"dict":      func(c *call) any { return dictFunction(c) },
	"namespace": func(c *call) any { return &namespace{*dictFunction(c)} },
}

func rangeFunction(c *call) any {
	args := c.bind("start", "stop", "step")
	start, stop, step := 0, mustInt(args.required(0)), mustInt(args.or(2, 1))
	if args.has(1) {
		start, stop = stop, mustInt(args[1])
	}
	if step == 0 {
		panic(errorf("range's step cannot be zero"))
	}
	var items []any
	for i := start; step > 0 && i < stop || step < 0 && i > stop; i += step {
		if len(items) == maxRange {
			panic(errorf("range has more than %d items", maxRange))
		}
		c.countBytes(itemBytes)
		items = append(items, i)
	}
	return items
}

func dictFunction(c *call) *Dict {
	dict := new(Dict)
	for _, source := range c.positional {
		if is[*Dict](source) {
			source = c.pairs(source)
		}
		for _, entry := range c.items(source) {
			c.countSteps(1)
			pair := c.items(entry)
			if len(pair) != 2 {
				panic(errorf("%s needs pairs", c.name))
			}
			dict.put(c.key(pair[0]), pair[1])
		}
	}
	for i, name := range c.names {
		dict.Set(name, c.named[i])
	}
	return dict
}
