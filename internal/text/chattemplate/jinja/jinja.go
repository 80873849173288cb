// Package jinja runs the part of the Jinja language that chat templates use, set
// up as transformers sets it up: trim_blocks, lstrip_blocks, loop controls,
// generation tags, immutable values and its own tojson.
//
// It owns the language and Python's semantics behind it, and knows nothing of
// chats or files. Whatever it does not implement is an error that names the
// construct. Values are only ever data: text in them is never parsed.
//
// A Template is safe for concurrent use.
package jinja

import "fmt"

// Limits bounds one rendering.
type Limits struct {
	// Steps counts statements, expressions and list items visited.
	Steps int
	// Bytes counts all text and lists read or built along the way.
	Bytes int
	// Text is the length of the longest string, the output included.
	Text int
}

// Func is a function of one string that the caller offers to a template.
type Func func(argument string) (string, error)

// Template is a parsed template.
type Template struct {
	body     []statement
	literals []string
}

// Literals returns the template's plain text and string constants, which must not be changed.
func (t *Template) Literals() []string { return t.literals }

// The characters from FirstMark to LastMark are those that Unicode keeps for a
// program's own use. Unlike Python, tojson and repr never escape them, so that a
// caller can put one into a value and find it again in the output.
const (
	FirstMark = '\uFDD0'
	LastMark  = '\uFDEF'
)

func isMark(r rune) bool { return FirstMark <= r && r <= LastMark }

// Parse parses source. Errors start with a line number.
func Parse(source string) (template *Template, err error) {
	p := new(parser)
	defer catch(&err, &p.line)
	p.tokens = tokenize(source, &p.line)
	var literals []string
	for _, t := range p.tokens {
		if t.kind == tokenText || t.kind == tokenString {
			literals = append(literals, t.text)
		}
	}
	body, _ := p.parseBody()
	return &Template{body, literals}, nil
}

// Render runs the template. A variable is nil, a bool, an int, a float64, a
// string, a []any, a *Dict, a Func or a result of FromJSON, and is not changed.
// Errors start with a line number and wrap what a Func returned.
func (t *Template) Render(variables map[string]any, limits Limits) (text string, err error) {
	r := &renderer{limits: limits}
	defer catch(&err, &r.line)
	return r.capture(t.body, &scope{parent: &scope{variables: variables}}), nil
}

// failure carries an error up the parser's or the renderer's recursion, as a
// panic that never leaves the package.
type failure struct{ err error }

func errorf(format string, args ...any) failure { return failure{fmt.Errorf(format, args...)} }

func unsupported(what, name string) failure { return errorf("%s %q is not supported", what, name) }

func catch(err *error, line *int) {
	switch caught := recover().(type) {
	case nil:
	case failure:
		*err = fmt.Errorf("line %d: %w", *line, caught.err)
	default:
		panic(caught)
	}
}
