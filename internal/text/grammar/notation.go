package grammar

import (
	"fmt"
	"slices"
	"strings"
)

// Notation says how Arguments writes an object. That is Open, the members with
// Separator between them, and Close, with no blanks but those given here. A member is
//
//	BeforeName NAME BeforeValue VALUE AfterValue
//
// NAME stands as it is. It is not empty, has no blank at either end and no control
// character, and lacks the first character that is not blank of each of
// BeforeValue, Separator, Close and Quote. A member with any other name is left out.
//
//	Qwen3-Coder  {BeforeName: "<parameter=", BeforeValue: ">\n", AfterValue: "\n</parameter>\n", Values: RawValues}
//	GLM          {BeforeName: "<arg_key>", BeforeValue: "</arg_key><arg_value>", AfterValue: "</arg_value>", Values: RawValues}
//	MiniMax      {BeforeName: `<parameter name="`, BeforeValue: `">`, AfterValue: "</parameter>\n", Values: RawValues}
//	pythonic     {Open: "(", BeforeValue: "=", Separator: ", ", Close: ")", Values: PythonValues}
//	Gemma 4      {Open: "{", BeforeValue: ":", Separator: ",", Close: "}", Values: QuotedValues, Quote: `<|"|>`, Sorted: true}
type Notation struct {
	Open        string `json:"open,omitempty"`
	BeforeName  string `json:"before_name,omitempty"`
	BeforeValue string `json:"before_value,omitempty"`
	AfterValue  string `json:"after_value,omitempty"`
	Separator   string `json:"separator,omitempty"`
	Close       string `json:"close,omitempty"`

	Values ValueSyntax `json:"values,omitempty"`
	// Quote stands before and after a string of QuotedValues.
	Quote string `json:"quote,omitempty"`
	// Sorted puts the declared members in alphabetical order, ignoring case, as Jinja's
	// dictsort does. Otherwise they have the schema's order.
	Sorted bool `json:"sorted,omitempty"`
}

// ValueSyntax says how a Notation writes the values of members.
type ValueSyntax string

const (
	// RawValues writes a string as it is, with no quotes, and any other value as JSON. No
	// value contains the closing tag, which is AfterValue without the blanks around it. A
	// reader takes all between BeforeValue and AfterValue, and gives it to Parameters.Value.
	RawValues ValueSyntax = "raw"
	// PythonValues is JSON with True, False and None at all levels. A member that the
	// schema does not declare has an identifier for its name.
	PythonValues ValueSyntax = "python"
	// QuotedValues is JSON with no blanks, in which at all levels a string stands as it is
	// between two Quotes and contains none, and an object is written in the Notation itself.
	QuotedValues ValueSyntax = "quoted"
)

var (
	jsonNotation    = Notation{Open: "{", BeforeValue: ":", Separator: ",", Close: "}"}
	jsonConstants   = map[any]string{nil: "null", true: "true", false: "false"}
	pythonConstants = map[any]string{nil: "None", true: "True", false: "False"}
)

// A writer makes the rules for the values at one level of a notation.
type writer struct {
	*compiler
	Notation
	names, strings quoting
	// otherNames is the names that a member may have if the schema does not declare it.
	otherNames *dfa
	constants  map[any]string
	// blanks may stand around elements and after a colon.
	blanks bool
	// canonical is set inside the elements of a set, where each value has just one text.
	canonical bool
	// ranks orders the members of canonical objects alike in all their schemas.
	ranks map[string]int

	// inner writes the items and the members.
	inner *writer
	// rawMembers is set where a reader must tell the type of a member from its text alone.
	rawMembers *Parameters

	values, shapeRules map[string]*rule // by the ids of schemas
}

// newWriter returns a writer of JSON at all levels, for the caller to change.
func (c *compiler) newWriter() *writer {
	quoted := quoting{mark: `"`, escapes: allEscapes, allowed: anyText, next: `"`}
	w := &writer{
		compiler: c, Notation: jsonNotation, names: quoted, strings: quoted, otherNames: anyText,
		constants: jsonConstants, blanks: true, values: map[string]*rule{}, shapeRules: map[string]*rule{},
	}
	w.inner = w
	return w
}

// sharedWriter lets all the schemas of a Spec use the same rules for strings.
func (c *compiler) sharedWriter(key string, change func(*writer)) *writer {
	return memo(c.writers, key, func() *writer {
		w := c.newWriter()
		change(w)
		return w
	})
}

// jsonWriter writes JSON that does not contain tag, unless that is empty.
func (c *compiler) jsonWriter(tag string) *writer {
	return c.sharedWriter("json "+tag, func(w *writer) {
		if tag != "" {
			w.strings.allowed = c.withoutMarker(tag, w.strings.mark)
			w.names = w.strings
		}
	})
}

// canonicalWriter is w with one text for each value, so that a matcher can compare the elements of a set as texts.
func (w *writer) canonicalWriter() *writer {
	if w.canonical {
		return w
	}
	return w.sharedWriter(fmt.Sprintf("canonical %p", w), func(canonical *writer) {
		canonical.Notation, canonical.otherNames, canonical.constants = w.Notation, w.otherNames, w.constants
		canonical.names, canonical.strings = w.names.canonical(), w.strings.canonical()
		canonical.blanks, canonical.canonical, canonical.ranks = false, true, map[string]int{}
	})
}

// argumentsWriter writes the objects of schemas in n.
func (c *compiler) argumentsWriter(n Notation, schemas []*schema) *writer {
	if strings.TrimSpace(n.BeforeValue) == "" {
		refuse("grammar", "a notation has nothing between a name and its value")
	}
	w := c.newWriter()
	w.useNotation(n)
	switch {
	case n.Values == RawValues && strings.TrimSpace(n.AfterValue) != "":
		w.inner = c.rawWriter(n.AfterValue, 0)
		// With one shape, whatever a member's own schema accepts fits the object too.
		if shapes := c.shapesOf(schemas...); len(shapes) > 1 || slices.ContainsFunc(shapes, func(sh shape) bool {
			return sh.excluded != nil || sh.enum() != nil
		}) {
			w.rawMembers = &Parameters{compiler: c, shapes: shapes}
		}
	case n.Values == PythonValues:
		w.inner = c.sharedWriter("python", func(w *writer) { w.constants = pythonConstants })
		w.otherNames = c.pattern(c.path, `^[A-Za-z_]\w*$`)
	case n.Values == QuotedValues && n.Quote != "" && n.Open != "" && n.Close != "" && n.Separator != "":
		w = c.sharedWriter(fmt.Sprintf("%#v", n), func(w *writer) {
			w.useNotation(n)
			w.strings = quoting{mark: n.Quote, allowed: c.withoutMarker(n.Quote, n.Quote), next: n.Quote}
		})
	default:
		refuse("grammar", "a notation with %q values is unknown or incomplete", n.Values)
	}
	return w
}

func (w *writer) useNotation(n Notation) {
	reserved := `\x00-\x1F\x7F`
	for _, delimiter := range []string{n.BeforeValue, n.Separator, n.Close, n.Quote} {
		if characters := []rune(strings.TrimSpace(delimiter)); len(characters) > 0 {
			reserved += fmt.Sprintf(`\x{%X}`, characters[0])
		}
	}
	allowed := w.pattern(w.path, fmt.Sprintf(`^[^\s\x85%[1]s](?:[^%[1]s]*[^\s\x85%[1]s])?$`, reserved))
	w.Notation, w.blanks, w.names = n, false, quoting{allowed: allowed, next: n.BeforeValue}
}

// lookalikes match at least the texts that are JSON of some types.
var lookalikes = []struct {
	types   typeSet
	pattern string
}{
	{typeNull, `null`}, {typeBoolean, `true|false`}, {typeNumber, `-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?`},
	{typeArray, `\[[^]*\]`}, {typeObject, `\{[^]*\}`},
}

// rawWriter writes RawValues before afterValue. None of its strings can be read as one of avoided.
func (c *compiler) rawWriter(afterValue string, avoided typeSet) *writer {
	return c.sharedWriter(fmt.Sprint("raw ", avoided, " ", afterValue), func(w *writer) {
		tag := strings.TrimSpace(afterValue)
		w.inner = c.jsonWriter(tag)
		w.names = w.inner.names
		w.strings = quoting{allowed: c.withoutMarker(tag, afterValue), next: afterValue}
		for _, lookalike := range lookalikes {
			if avoided&lookalike.types != 0 {
				w.strings.allowed = c.subtract(w.strings.allowed, c.pattern(c.path, `^\s*(?:`+lookalike.pattern+`)\s*$`))
			}
		}
	})
}

// memberWriter writes the value of the member name.
func (w *writer) memberWriter(name string) *writer {
	if w.rawMembers == nil {
		return w.inner
	}
	_, types := w.rawMembers.member(name)
	return w.rawWriter(w.AfterValue, types)
}

// otherMemberWriter writes the value of a member whose name is not known.
func (w *writer) otherMemberWriter() *writer {
	if w.rawMembers == nil {
		return w.inner
	}
	return w.rawWriter(w.AfterValue, anyType)
}

// ordered returns the names of members in the order in which they are written.
func (w *writer) ordered(names []string) []string {
	if w.canonical {
		for _, name := range names {
			memo(w.ranks, name, func() int { return len(w.ranks) })
		}
		names = slices.SortedFunc(slices.Values(names), func(a, b string) int { return w.ranks[a] - w.ranks[b] })
	}
	if !w.Sorted {
		return names
	}
	return slices.SortedStableFunc(slices.Values(names), func(a, b string) int {
		return strings.Compare(strings.ToLower(a), strings.ToLower(b))
	})
}
