package grammar

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

// Parameters gives types to the members of an object that is written with
// RawValues. If Arguments allowed the text, the object that results fits the
// schema. It is not safe for concurrent use.
type Parameters struct {
	compiler *compiler
	shapes   []shape
}

// ReadParameters reads a JSON Schema and builds no grammar, so it is cheap. It skips
// the keywords that Compile would refuse. A schema that it cannot read allows anything.
func ReadParameters(text []byte) *Parameters {
	c := newCompiler()
	c.lenient = true
	p := &Parameters{compiler: c}
	p.briefly(func() { p.shapes = c.shapesOf(c.parseSchema("parameters", string(text))) })
	return p
}

// IsString reports whether Value gives a string for the member name, whatever its text.
func (p *Parameters) IsString(name string) bool {
	types := anyType
	p.briefly(func() { _, types = p.member(name) })
	return types == typeString
}

// Value returns the JSON for the member name, whose text is raw. That is raw itself if
// it is JSON for something other than a string, and the member's schema accepts it or
// allows no string. Where it allows none, Python's True, False and None are understood,
// since some templates write those. In all other cases the value is the string raw.
func (p *Parameters) Value(name, raw string) json.RawMessage {
	var shapes []shape
	types := anyType
	p.briefly(func() { shapes, types = p.member(name) })
	text := raw
	if types&typeString == 0 {
		for value, spelled := range pythonConstants {
			if spelled == strings.TrimSpace(raw) {
				text = jsonConstants[value]
			}
		}
	}
	var compact bytes.Buffer
	if types == typeString || json.Compact(&compact, []byte(text)) != nil || compact.Bytes()[0] == '"' {
		return json.RawMessage(quote(raw))
	}
	accepted := true // also if it is too large to check
	if types&typeString != 0 && shapes != nil {
		p.briefly(func() {
			value := decodeJSON(name, text)
			accepted = types&typeOf(value) != 0 && slices.ContainsFunc(shapes, func(sh shape) bool { return p.compiler.fits(value, sh) })
		})
	}
	if !accepted {
		return json.RawMessage(quote(raw))
	}
	return compact.Bytes()
}

// briefly runs work until that is refused, or has taken as long as a brief compilation.
func (p *Parameters) briefly(work func()) {
	p.compiler.budget = budget{interrupt: func() error { return errNotBrief }}
	_ = attempt(work) // each caller has an answer for that case
}

// member returns the shapes of the member name and the types that an output may give
// it. If no shape of the object has such a member, that is no shapes and any type.
func (p *Parameters) member(name string) (shapes []shape, types typeSet) {
	c := p.compiler
	for _, whole := range p.shapes {
		schemas := c.member(whole, name)
		if whole.types()&typeObject == 0 || len(schemas) == 0 && whole.closed() && !whole.alwaysHas(name) && whole.enum() == nil {
			continue
		}
		for _, sh := range c.shapesOf(schemas...) {
			shapes, types = append(shapes, sh), types|enumTypes(sh)
		}
		for _, value := range whole.enum() {
			if o, isObject := value.(*object); isObject && slices.Contains(o.keys, name) {
				types |= typeOf(o.values[name])
			}
		}
	}
	if types == 0 {
		return nil, anyType
	}
	return shapes, types
}

// enumTypes is writtenTypes, narrowed to those in sh's enum if it has one.
func enumTypes(sh shape) (types typeSet) {
	if sh.enum() == nil {
		return sh.writtenTypes()
	}
	for _, value := range sh.enum() {
		types |= typeOf(value)
	}
	return types & sh.types()
}
