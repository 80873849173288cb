package jinja

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
)

// str is Python's str.
func (r *renderer) str(value any) string {
	switch v := plain(value).(type) {
	case string:
		return v
	case undefined:
		return ""
	}
	return r.repr(value)
}

// repr is Python's repr.
func (r *renderer) repr(value any) string {
	b := printer{buffer: buffer{r: r}, comma: ", "}
	b.writeRepr(value)
	return b.String()
}

// printer writes lists and dicts, for both repr and tojson.
type printer struct {
	buffer
	indented      bool
	indent, comma string
}

func (b *printer) writeRepr(value any) {
	b.r.enter()
	defer b.r.leave()
	switch v := value.(type) {
	case nil:
		b.write("None")
	case undefined:
		b.write("Undefined")
	case bool:
		if v {
			b.write("True")
		} else {
			b.write("False")
		}
	case int:
		b.write(strconv.Itoa(v))
	case hugeInt:
		b.write(string(v))
	case float64:
		b.write(formatFloat(v, "inf", "nan"))
	case string:
		b.write(quote(v))
	case []any:
		b.writeGroup("[", v, "]", 0, b.writeRepr)
	case tuple:
		closing := ")"
		if len(v) == 1 {
			closing = ",)"
		}
		b.writeGroup("(", v, closing, 0, b.writeRepr)
	case *Dict:
		b.writeGroup("{", v.keys, "}", 0, func(key any) {
			b.writeRepr(key)
			b.write(": ")
			b.writeRepr(v.values[key])
		})
	default:
		panic(wrongType(value, "be printed"))
	}
}

// writeGroup writes a list or dict that is nested level deep.
func (b *printer) writeGroup(opening string, items []any, closing string, level int, writeItem func(any)) {
	b.write(opening)
	for i, item := range items {
		if i > 0 {
			b.write(b.comma)
		}
		b.newline(level + 1)
		writeItem(item)
	}
	if len(items) > 0 {
		b.newline(level)
	}
	b.write(closing)
}

func (b *printer) newline(level int) {
	if b.indented {
		b.r.reserve(level, len(b.indent))
		b.write("\n", strings.Repeat(b.indent, level))
	}
}

func formatFloat(f float64, infinity, notANumber string) string {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return notANumber
	case math.IsInf(f, 1):
		return infinity
	case math.IsInf(f, -1):
		return "-" + infinity
	case size >= 1e16 || size < 1e-4 && size != 0:
		return strconv.FormatFloat(f, 'e', -1, 64)
	case f == math.Trunc(f):
		return strconv.FormatFloat(f, 'f', 1, 64)
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}

func quote(text string) string {
	mark := '\''
	if strings.Contains(text, "'") && !strings.Contains(text, `"`) {
		mark = '"'
	}
	var out strings.Builder
	out.WriteRune(mark)
	for _, r := range text {
		switch short := strings.IndexRune("\t\n\r", r); {
		case r == mark || r == '\\':
			out.WriteString(`\` + string(r))
		case short >= 0:
			out.WriteString(`\` + "tnr"[short:short+1])
		case unicode.IsPrint(r) || isMark(r):
			out.WriteRune(r)
		case r <= 0xff:
			fmt.Fprintf(&out, `\x%02x`, r)
		case r <= 0xffff:
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			fmt.Fprintf(&out, `\U%08x`, r)
		}
	}
	out.WriteRune(mark)
	return out.String()
}
