package jinja

import (
	"math"
	"math/big"
	"slices"
	"strings"
)

var htmlEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "'", "&#39;", `"`, "&#34;")

func (r *renderer) add(left, right any) any {
	if is[markup](left) || is[markup](right) {
		return markup(r.concat(r.escaped(left), r.escaped(right)))
	}
	if a, b, ok := both(as[string], left, right); ok {
		return r.concat(a, b)
	}
	if a, b, ok := both(sequence, left, right); ok && is[tuple](left) == is[tuple](right) {
		r.reserve(len(a)+len(b), itemBytes)
		return sameKind(left, slices.Concat(a, b))
	}
	return arithmetic("+", left, right)
}

func (r *renderer) escaped(value any) string {
	if safe, ok := value.(markup); ok {
		return string(safe)
	}
	return htmlEscaper.Replace(r.mustString(value))
}

// operate applies any binary operator but +.
func (r *renderer) operate(operator string, left, right any) any {
	switch {
	case operator == "~":
		return r.concat(r.str(left), r.str(right))
	case operator == "%" && is[string](left):
		values, ok := right.(tuple)
		if !ok {
			values = tuple{right}
		}
		return r.percentFormat(r.mustString(left), values)
	case operator == "*":
		if repeated, ok := r.repeat(left, right); ok {
			return repeated
		}
		if repeated, ok := r.repeat(right, left); ok {
			return repeated
		}
	}
	return arithmetic(operator, left, right)
}

func (r *renderer) repeat(value, times any) (any, bool) {
	count, ok := integer(times)
	if !ok {
		return nil, false
	}
	count = max(count, 0)
	if text, ok := value.(string); ok {
		r.reserve(count, len(text))
		return strings.Repeat(text, count), true
	}
	items, ok := sequence(value)
	if !ok || len(items) == 0 {
		return value, ok
	}
	r.reserve(count, len(items)*itemBytes)
	return sameKind(value, slices.Repeat(items, count)), true
}

func arithmetic(operator string, left, right any) any {
	x, y, ok := both(number, left, right)
	if !ok {
		panic(wrongOperands("apply "+operator+" to", left, right))
	}
	if y == 0 && (operator == "/" || operator == "//" || operator == "%") {
		panic(errorf("division by zero"))
	}
	if a, b, ok := both(integer, left, right); ok && operator != "/" && (operator != "**" || b >= 0) {
		return integerArithmetic(operator, int64(a), int64(b))
	}
	switch operator {
	case "+":
		return x + y
	case "-":
		return x - y
	case "*":
		return x * y
	case "/":
		return x / y
	case "**":
		return math.Pow(x, y)
	}
	remainder := math.Mod(x, y)
	if remainder != 0 && remainder < 0 != (y < 0) {
		remainder += y
	}
	if operator == "%" {
		return math.Copysign(remainder, y)
	}
	return math.Round((x - remainder) / y)
}

// integerArithmetic rounds down as Python does, and fails where 64 bits do not suffice.
func integerArithmetic(operator string, a, b int64) int {
	x, y := big.NewInt(a), big.NewInt(b)
	switch operator {
	case "+":
		x.Add(x, y)
	case "-":
		x.Sub(x, y)
	case "*":
		x.Mul(x, y)
	case "**":
		// Beyond 64, only the exponent's parity matters to a result that fits.
		x.Exp(x, big.NewInt(min(b, 64+b%2)), nil)
	default:
		_, remainder := x.QuoRem(x, y, new(big.Int))
		if remainder.Sign() == -y.Sign() {
			x.Sub(x, big.NewInt(1))
			remainder.Add(remainder, y)
		}
		if operator == "%" {
			x = remainder
		}
	}
	if !x.IsInt64() {
		panic(errorf("integers beyond 64 bits are not supported"))
	}
	return int(x.Int64())
}
