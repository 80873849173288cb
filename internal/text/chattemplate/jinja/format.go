package jinja

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var verbPattern = regexp.MustCompile(`^(0?[1-9]d|.?)`)

// percentFormat is Python's % on a string, for %s, %r, %d, %02d and %%.
func (r *renderer) percentFormat(format string, values []any) string {
	out := buffer{r: r}
	for {
		text, rest, found := strings.Cut(format, "%")
		out.write(text)
		if !found {
			break
		}
		verb := verbPattern.FindString(rest)
		format = rest[len(verb):]
		if verb == "%" {
			out.write("%")
			continue
		}
		if len(values) == 0 {
			panic(errorf("too few values for the format"))
		}
		switch {
		case verb == "s":
			out.write(r.str(values[0]))
		case verb == "r":
			out.write(r.repr(values[0]))
		case strings.HasSuffix(verb, "d"):
			out.write(fmt.Sprintf("%"+verb, mustInt(values[0])))
		default:
			panic(unsupported("format", "%"+verb))
		}
		values = values[1:]
	}
	if len(values) > 0 {
		panic(errorf("too many values for the format"))
	}
	return out.String()
}

// braceFormat is Python's str.format, for {}, {0} and {name}.
func braceFormat(c *call) any {
	format, out := c.text(), buffer{r: c.renderer}
	for next := 0; ; {
		brace := strings.IndexAny(format, "{}")
		if brace < 0 {
			out.write(format)
			return out.String()
		}
		out.write(format[:brace])
		format = format[brace:]
		if len(format) > 1 && format[1] == format[0] {
			out.write(format[:1])
			format = format[2:]
			continue
		}
		field, rest, closed := strings.Cut(format[1:], "}")
		if format[0] == '}' || !closed {
			panic(errorf("a brace in the format is not paired"))
		}
		format = rest
		if field == "" {
			field = strconv.Itoa(next)
			next++
		}
		if i, err := strconv.Atoi(field); err == nil && i >= 0 && i < len(c.positional) {
			out.write(c.str(c.positional[i]))
		} else if i := slices.Index(c.names, field); i >= 0 {
			out.write(c.str(c.named[i]))
		} else {
			panic(errorf("the format field %.40q has no value or is not supported", field))
		}
	}
}
