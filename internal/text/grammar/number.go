package grammar

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

const (
	above = 1
	below = -1

	// exactDigits is how many digits always survive a trip through a float64.
	exactDigits = 15
	// maxModulus bounds the digits of multipleOf, read as a whole number with no zeros at its end.
	maxModulus = 1024
)

// A bound keeps numbers on one side of limit.
type bound struct {
	limit     *big.Rat
	side      int
	exclusive bool
}

// allows takes how a number compares with the limit.
func (b bound) allows(order int) bool { return order == b.side || order == 0 && !b.exclusive }

var numberCuts = []rune("-./0123456789:")

// numberRule returns the rule for sh's numbers of types.
func (w *writer) numberRule(sh shape, types typeSet) *rule {
	bounds, key := sh.bounds(), fmt.Sprint("number ", types, w.canonical)
	for _, b := range bounds {
		key += fmt.Sprint(" ", b.limit, b.side, b.exclusive)
	}
	var stepped, avoiding []*schema
	for _, part := range sh.parts {
		if part.multipleOf != nil {
			stepped, key = append(stepped, part), key+fmt.Sprint(" times ", part.multipleOf)
		}
		if part.avoided != nil {
			avoiding, key = append(avoiding, part), key+fmt.Sprint(" avoids ", part.id)
		}
	}
	w.spend(len(key) * len(sh.parts))
	return memo(w.scalars, key, func() *rule {
		// With more digits, a client could round a number onto a limit or onto another number.
		exact := w.canonical || types == typeFraction || avoiding != nil ||
			types == typeNumber && slices.ContainsFunc(bounds, func(b bound) bool { return b.exclusive })
		language := w.numberSyntax(bounds, types, exact, !exact && len(bounds)+len(stepped) == 0)
		for _, b := range bounds {
			language = w.intersect(language, w.within(b))
		}
		for _, s := range stepped {
			language = w.intersect(language, w.multiples(s.path+".multipleOf", s.multipleOf))
		}
		for _, s := range avoiding {
			language = w.subtract(language, s.avoided)
		}
		return w.asciiRule(language)
	})
}

// numberSyntax has digits enough to get past each bound. Only a free number, which
// nothing constrains, may have an exponent, or be minus zero.
func (w *writer) numberSyntax(bounds []bound, types typeSet, exact, free bool) *dfa {
	fractions := types&typeFraction != 0
	wholeDigits, fractionDigits, allDigits := maxDigits, maxDigits, exactDigits
	for _, b := range bounds {
		whole, fraction := decimal(b.limit)
		wholeDigits, fractionDigits = max(wholeDigits, len(whole)+1), max(fractionDigits, len(fraction)+1)
		allDigits = max(allDigits, len(whole)+len(fraction)+1)
	}
	source := fmt.Sprintf(`-?(?:0|[1-9]\d{0,%d})`, wholeDigits-1)
	if fractions {
		source += fmt.Sprintf(`(?:\.\d{1,%d})?`, fractionDigits)
	}
	switch {
	case !free:
		source = `(?!-[0.]*$)` + source
	case fractions:
		source += `(?:[eE][+-]?\d\d?)?`
	}
	language := w.pattern(w.path, anchored(source))
	if exact {
		language = w.subtract(language, w.pattern(w.path, fmt.Sprintf(`^-?(?:\.?\d){%d}`, allDigits+1)))
	}
	if types == typeFraction {
		language = w.intersect(language, w.pattern(w.path, `\.\d*[1-9]`))
	}
	if w.canonical {
		language = w.subtract(language, w.pattern(w.path, `\.\d*0$`))
	}
	return language
}

// numbersOtherThan tells whether a well-formed number differs from each of values.
func (c *compiler) numbersOtherThan(values []any) *dfa {
	language := anyText
	for _, value := range values {
		if n, isNumber := value.(number); isNumber {
			language = c.subtract(language, c.intersect(c.within(bound{n.value, above, false}), c.within(bound{n.value, below, false})))
		}
	}
	return language
}

// canonicalText is the one spelling of n inside a set.
func (n number) canonicalText() string {
	precision, _ := n.value.FloatPrec()
	return n.value.FloatString(precision)
}

// decimal returns the digits of a number's magnitude, with no zero at the end of the fraction.
func decimal(value *big.Rat) (whole, fraction string) {
	precision, _ := value.FloatPrec()
	whole, fraction, _ = strings.Cut(new(big.Rat).Abs(value).FloatString(precision), ".")
	return whole, fraction
}

// within tells whether b allows a well-formed number that is not minus zero.
func (c *compiler) within(b bound) *dfa {
	whole, fraction := decimal(b.limit)
	type reading struct {
		negative, inFraction bool
		digits               int // of this part, as long as they matter
		order                int // of the magnitudes, by the first digit that differs
	}
	wholeOrder := func(at reading) int { return cmp.Or(cmp.Compare(at.digits, len(whole)), at.order) }
	step := func(at reading, r rune) (reading, bool) {
		switch {
		case r == '-':
			at.negative = true
		case r == '.' && !at.inFraction:
			at = reading{negative: at.negative, inFraction: true, order: wholeOrder(at)}
		case r < '0' || r > '9':
			return at, false
		case !at.inFraction && at.digits < len(whole):
			at.order, at.digits = cmp.Or(at.order, cmp.Compare(byte(r), whole[at.digits])), at.digits+1
		case !at.inFraction:
			at.order, at.digits = 0, len(whole)+1
		case at.order == 0 && at.digits < len(fraction):
			at.order, at.digits = cmp.Compare(byte(r), fraction[at.digits]), at.digits+1
		default:
			at.order, at.digits = cmp.Or(at.order, cmp.Compare(r, '0')), len(fraction)
		}
		return at, true
	}
	return explore(&c.budget, maxDFAStates, numberCuts, reading{}, step, func(at reading) bool {
		if !at.inFraction {
			at.order, at.digits = wholeOrder(at), 0
		}
		order := cmp.Or(at.order, cmp.Compare(at.digits, len(fraction)))
		if at.negative != (b.limit.Sign() < 0) {
			order = above
		}
		if at.negative {
			order = -order
		}
		return b.allows(order)
	})
}

// multiples tells whether a well-formed number is a multiple of unit.
func (c *compiler) multiples(path string, unit *big.Rat) *dfa {
	whole, fraction := decimal(unit)
	// A multiple of 3600 is a multiple of 36 and then two zeros, which takes far fewer states.
	digits := strings.TrimRight(whole+fraction, "0")
	zeros := len(whole+fraction) - len(digits)
	modulus, err := strconv.Atoi(digits)
	if err != nil || modulus > maxModulus {
		cannotEnforce(path, "not supported: its digits, read without the point and any zeros at the end, exceed %d", maxModulus)
	}
	type reading struct {
		inFraction        bool
		places, remainder int
		zerosOwed         int
	}
	appendDigit := func(at reading, digit int) reading {
		if at.remainder == 0 && digit == 0 {
			at.zerosOwed = max(0, at.zerosOwed-1)
		} else {
			at.remainder, at.zerosOwed = (10*at.remainder+digit)%modulus, zeros
		}
		return at
	}
	step := func(at reading, r rune) (reading, bool) {
		switch {
		case r == '-':
		case r == '.':
			at.inFraction = true
		case r < '0' || r > '9':
			return at, false
		case at.inFraction && at.places == len(fraction):
			return at, r == '0'
		default:
			at = appendDigit(at, int(r-'0'))
			if at.inFraction {
				at.places++
			}
		}
		return at, true
	}
	return explore(&c.budget, maxDFAStates, numberCuts, reading{}, step, func(at reading) bool {
		for ; at.places < len(fraction); at.places++ {
			at = appendDigit(at, 0)
		}
		return at.remainder == 0 && at.zerosOwed == 0
	})
}

// asciiRule returns the rule for a language that has only ASCII texts.
func (c *compiler) asciiRule(language *dfa) *rule {
	r := c.newRule(anyCount)
	for range language.next[1:] {
		c.newState(r)
	}
	for i, at := range r.states {
		at.final = language.final[i]
		for _, m := range language.moves(i) {
			e := edge{to: r.states[m.to]}
			for _, characters := range m.ranges {
				bytes := digit{}.bytes(characters.first, characters.last)
				e.bytes.addAll(&bytes)
			}
			c.link(at, e)
		}
	}
	return r
}
