package output

import (
	"strings"

	"github.com/baton-serving/baton/internal/text/grammar"
)

// nameEnds are the bytes that end a name, unless a function of the request has them there.
const nameEnds = blanks + `<>[](){}:,"`

type namedPart int

const (
	inName namedPart = iota
	afterName
	inID
	inArguments
)

// namedCall reads a call that is a name and then arguments.
type namedCall struct {
	w         *callWriter
	format    *toolFormat
	functions *catalog

	part      namedPart
	name      []byte
	frame     frame
	arguments reader
}

func (c *namedCall) read(b byte) progress {
	switch c.part {
	case inName:
		return c.readName(b)
	case inID:
		if strings.IndexByte(nameEnds, b) < 0 {
			return reading
		}
		c.part, c.frame = afterName, newFrame(c.format.afterName)
		return c.read(b)
	case afterName:
		result := c.frame.read(b)
		if result != finished {
			return result
		}
		c.part = []namedPart{inArguments, inID}[c.frame.index]
		return reading
	}
	return c.arguments.read(b)
}

func (c *namedCall) readName(b byte) progress {
	if len(c.name) == 0 && isBlank(b) {
		return reading
	}
	if strings.IndexByte(nameEnds, b) < 0 || c.functions.hasPrefix(c.bareName()+string([]byte{b})) {
		c.name = append(c.name, b)
		return reading
	}
	c.w.name = c.bareName()
	// Without a marker to say so, only a known name tells a call from other text in brackets.
	if c.w.name == "" || c.format.bare && !c.functions.has(c.w.name) {
		return refused
	}
	c.arguments = c.newArgumentsReader()
	c.part, c.frame = afterName, newFrame(c.format.afterName, c.format.idMarker)
	if allBlank([]byte(c.format.afterName)) {
		c.part = inArguments
	}
	return c.read(b)
}

func (c *namedCall) bareName() string {
	return strings.TrimPrefix(string(c.name), c.format.namePrefix)
}

func (c *namedCall) newArgumentsReader() reader {
	switch notation := c.format.arguments; notation.Values {
	case grammar.RawValues:
		return newXMLArguments(c.w, notation, c.functions.parametersOf(c.w.name))
	case grammar.PythonValues, grammar.QuotedValues:
		return newLiteralArguments(c.w, notation, c.functions.parametersOf(c.w.name))
	}
	return &jsonArguments{w: c.w}
}
