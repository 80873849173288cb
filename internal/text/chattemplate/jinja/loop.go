package jinja

import "math"

// loopState is the variable "loop". The loop's condition is applied lazily,
// because the body may change the variables that it reads.
type loopState struct {
	items  []any // those that passed
	source []any // those not yet tried
	wanted func(any) bool
	index  int
}

// has tells whether there is an item at index.
func (l *loopState) has(index int) bool {
	for index >= len(l.items) && len(l.source) > 0 {
		item := l.source[0]
		l.source = l.source[1:]
		if l.wanted(item) {
			l.items = append(l.items, item)
		}
	}
	return index >= 0 && index < len(l.items)
}

func (l *loopState) length() int {
	l.has(math.MaxInt)
	return len(l.items)
}

func (l *loopState) neighbor(offset int, name string) any {
	if !l.has(l.index + offset) {
		return undefined{name}
	}
	return l.items[l.index+offset]
}

func (l *loopState) attribute(name string) any {
	switch name {
	case "index":
		return l.index + 1
	case "index0":
		return l.index
	case "revindex":
		return l.length() - l.index
	case "revindex0":
		return l.length() - l.index - 1
	case "first":
		return l.index == 0
	case "last":
		return !l.has(l.index + 1)
	case "length":
		return l.length()
	case "previtem":
		return l.neighbor(-1, name)
	case "nextitem":
		return l.neighbor(1, name)
	case "depth":
		return 1
	case "depth0":
		return 0
	case "cycle":
		return &function{name: name, body: func(c *call) any {
			if len(c.positional) == 0 {
				panic(errorf("loop.cycle needs an argument"))
			}
			return c.positional[l.index%len(c.positional)]
		}}
	}
	return undefined{name}
}
