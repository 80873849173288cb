package jinja

import "slices"

// builtin is the body of a filter, test, method, global function or macro.
type builtin func(c *call) any

// function is a callable value.
type function struct {
	name     string
	body     builtin
	receiver any // of a method
}

// call is one use of a builtin.
type call struct {
	*renderer
	name string
	// subject is the value filtered or tested, or a method's receiver.
	subject    any
	positional []any
	names      []string
	named      []any
}

// boundArguments holds arguments in the order of the parameters.
type boundArguments []any

// absent marks an argument that was left out.
type absent struct{}

// bind matches the arguments to parameters. One that fits none is an error, so
// an option that is not implemented is never ignored.
func (c *call) bind(parameters ...string) boundArguments {
	if len(c.positional) > len(parameters) {
		panic(errorf("%s is supported with at most %d arguments", c.name, len(parameters)))
	}
	c.countSteps(len(parameters))
	args := make(boundArguments, len(parameters))
	for i := copy(args, c.positional); i < len(args); i++ {
		args[i] = absent{}
	}
	for i, name := range c.names {
		at := slices.Index(parameters, name)
		if at < 0 {
			panic(unsupported(c.name+"'s argument", name))
		}
		if args.has(at) {
			panic(errorf("%s got %q twice", c.name, name))
		}
		args[at] = c.named[i]
	}
	return args
}

// takeSurplusPositional removes the arguments beyond count, and returns them.
func (c *call) takeSurplusPositional(count int) (surplus tuple) {
	count = min(count, len(c.positional))
	c.positional, surplus = c.positional[:count], c.positional[count:]
	return surplus
}

// takeSurplusNamed removes the arguments that are not among parameters, and returns them.
func (c *call) takeSurplusNamed(parameters []string) *Dict {
	surplus, names, named := new(Dict), c.names, c.named
	c.names, c.named = nil, nil
	for i, name := range names {
		c.countSteps(len(parameters))
		if slices.Contains(parameters, name) {
			c.names, c.named = append(c.names, name), append(c.named, named[i])
		} else {
			surplus.Set(name, named[i])
		}
	}
	return surplus
}

func (b boundArguments) has(i int) bool {
	_, missing := b[i].(absent)
	return !missing
}

func (b boundArguments) or(i int, fallback any) any {
	if b.has(i) {
		return b[i]
	}
	return fallback
}

func (b boundArguments) required(i int) any {
	if !b.has(i) {
		panic(errorf("argument %d is missing", i+1))
	}
	return b[i]
}

func (b boundArguments) flag(i int) bool { return truthy(b.or(i, false)) }

// text returns the subject as a string, and counts its bytes toward the limits.
func (c *call) text() string {
	text := c.str(c.subject)
	c.scan(text)
	return text
}

// list returns the subject's items, which must not be changed, and counts a step for each.
func (c *call) list() []any {
	items := c.items(c.subject)
	c.countSteps(len(items))
	return items
}

// noArguments makes a builtin of a function of the subject alone.
func noArguments[T any](f func(c *call) T) builtin {
	return func(c *call) any {
		c.bind()
		return f(c)
	}
}
