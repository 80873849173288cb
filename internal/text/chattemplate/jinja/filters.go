package jinja

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

var filters map[string]builtin

// The table is filled here because map looks filters up in it.
func init() {
	filters = map[string]builtin{
		"default": defaultFilter,
		"d":       defaultFilter,
		"tojson":  toJSON,

		"string":     noArguments(func(c *call) string { return c.str(c.subject) }),
		"safe":       noArguments(func(c *call) markup { return markup(c.str(c.subject)) }),
		"escape":     noArguments(escape),
		"e":          noArguments(escape),
		"trim":       stripper(strings.TrimFunc),
		"upper":      onText(upper),
		"lower":      onText(lower),
		"capitalize": onText(capitalize),
		"title":      onText(titleFilter),
		"indent":     indent,
		"replace":    func(c *call) any { return replace(c, c.str) },
		"format":     func(c *call) any { return c.percentFormat(c.text(), c.positional) },

		"int":   toInt,
		"float": toFloat,
		"abs":   noArguments(absolute),
		"round": round,

		"length":     noArguments(func(c *call) int { return c.length(c.subject) }),
		"count":      noArguments(func(c *call) int { return c.length(c.subject) }),
		"list":       noArguments(func(c *call) []any { return slices.Clip(c.items(c.subject)) }),
		"first":      itemAt(0),
		"last":       itemAt(-1),
		"items":      noArguments(itemsFilter),
		"reverse":    noArguments(reverse),
		"join":       joinFilter,
		"map":        mapFilter,
		"select":     selector(true, false),
		"reject":     selector(false, false),
		"selectattr": selector(true, true),
		"rejectattr": selector(false, true),
		"sort":       sortFilter,
		"dictsort":   dictSort,
		"unique":     unique,
		"min":        minOrMax(slices.MinFunc[[]any]),
		"max":        minOrMax(slices.MaxFunc[[]any]),
		"sum":        sum,
	}
}

func defaultFilter(c *call) any {
	args := c.bind("default_value", "boolean")
	if is[undefined](c.subject) || args.flag(1) && !truthy(c.subject) {
		return args.or(0, "")
	}
	return c.subject
}

func escape(c *call) markup { return markup(c.concat(c.escaped(c.text()))) }

// numeric returns the subject as a number, if it is or spells one.
func (c *call) numeric() (float64, bool) {
	switch c.subject.(type) {
	case undefined:
		panic(wrongType(c.subject, "be a number"))
	case string, hugeInt:
		value, err := strconv.ParseFloat(strings.TrimFunc(c.text(), isSpace), 64)
		return value, err == nil
	}
	return number(c.subject)
}

func toFloat(c *call) any {
	fallback := c.bind("default").or(0, 0.0)
	if value, ok := c.numeric(); ok {
		return value
	}
	return fallback
}

func toInt(c *call) any {
	fallback := c.bind("default").or(0, 0)
	value, ok := c.numeric()
	if !ok || math.IsNaN(value) || math.IsInf(value, 0) {
		return fallback
	}
	if is[hugeInt](c.subject) {
		return c.subject
	}
	// A float holds only 53 bits of an integer.
	if exact, err := strconv.Atoi(strings.TrimFunc(c.text(), isSpace)); err == nil {
		return exact
	}
	return parseNumber(strconv.FormatFloat(math.Trunc(value), 'f', 0, 64))
}

func absolute(c *call) any {
	if c.order(c.subject, 0) < 0 {
		return arithmetic("*", -1, c.subject)
	}
	return c.subject
}

func round(c *call) any {
	digits := mustInt(c.bind("precision").or(0, 0))
	if digits < 0 {
		panic(errorf("round is not supported with a negative precision"))
	}
	value, ok := c.subject.(float64)
	if !ok {
		return mustInt(c.subject)
	}
	const allDigits = 400 // more than any float needs
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'f', min(digits, allDigits), 64), 64)
	return rounded
}
