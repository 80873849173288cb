package jinja

import (
	"slices"
	"strings"
)

// maxNesting bounds the parser's recursion.
const maxNesting = 200

// parser reads statements here, and expressions in parse_expression.go.
type parser struct {
	tokens []token // always ends with tokenEOF
	line   int

	nesting int
	inLoop  bool
	// inBranch defers errors about unknown filters and tests until they run, as
	// in Jinja, so a template with one in a rare branch still loads.
	inBranch bool
}

func (p *parser) next() token {
	t := p.tokens[0]
	if t.kind != tokenEOF {
		p.tokens = p.tokens[1:]
	}
	p.line = t.line
	return t
}

// sees tells whether the coming tokens are these names or symbols.
func (p *parser) sees(words ...string) bool {
	for i, word := range words {
		if t := p.tokens[i]; t.text != word || t.kind != tokenName && t.kind != tokenSymbol {
			return false
		}
	}
	return true
}

func (p *parser) accept(words ...string) bool {
	if !p.sees(words...) {
		return false
	}
	for range words {
		p.next()
	}
	return true
}

func (p *parser) expect(word string) {
	if !p.accept(word) {
		panic(unexpected(p.next(), word))
	}
}

func (p *parser) expectName() string {
	t := p.next()
	if t.kind != tokenName {
		panic(unexpected(t, "a name"))
	}
	return t.text
}

func unexpected(got token, want string) failure {
	if got.kind == tokenEOF {
		return errorf("expected %s, but the template ends", want)
	}
	return errorf("expected %s, found %.40q", want, got.text)
}

// nest counts a level of recursion until its result is called.
func (p *parser) nest() func() {
	p.nesting++
	if p.nesting > maxNesting {
		panic(errorf("the template is nested too deeply"))
	}
	return func() { p.nesting-- }
}

// parseBody reads up to one of the tags in ends, through its name, and returns
// that name. With no ends it reads the whole template.
func (p *parser) parseBody(ends ...string) (body []statement, end string) {
	defer p.nest()()
	for {
		t := p.next()
		switch {
		case t.kind == tokenEOF && len(ends) == 0:
			return body, ""
		case t.kind == tokenEOF:
			panic(unexpected(t, strings.Join(ends, " or ")))
		case t.kind == tokenText:
			body = append(body, statement{t.line, output{literal{t.text}}})
		case t.text == "{{":
			body = append(body, statement{t.line, output{p.parseTuple(p.parseExpression)}})
			p.expect("}}")
		default:
			name := p.expectName()
			if slices.Contains(ends, name) {
				return body, name
			}
			body = append(body, statement{t.line, p.parseTag(name)})
			p.expect("%}")
		}
	}
}

// parseBlock finishes the current tag and reads the body after it.
func (p *parser) parseBlock(ends ...string) (body []statement, end string) {
	p.expect("%}")
	return p.parseBody(ends...)
}

// parseCaptured reads a body whose output is a value, so it cannot leave a loop.
func (p *parser) parseCaptured(end string) captured {
	defer func(was bool) { p.inLoop = was }(p.inLoop)
	p.inLoop = false
	body, _ := p.parseBlock(end)
	return captured{body}
}

func (p *parser) parseTag(name string) action {
	switch name {
	case "if":
		return p.parseIf()
	case "for":
		return p.parseFor()
	case "set":
		return p.parseSet()
	case "macro":
		return p.parseMacro()
	case "filter":
		return output{p.parseFilteredBlock("endfilter", true)}
	case "generation": // It marks the assistant's text for training.
		return output{p.parseCaptured("endgeneration")}
	case "break", "continue":
		if !p.inLoop {
			panic(errorf("%s is outside a loop", name))
		}
		if name == "break" {
			return flowBreak
		}
		return flowContinue
	}
	if name == "else" || name == "elif" || strings.HasPrefix(name, "end") {
		panic(errorf("unexpected %s", name))
	}
	panic(unsupported("tag", name))
}

func (p *parser) parseIf() action {
	defer func(was bool) { p.inBranch = was }(p.inBranch)
	p.inBranch = true
	var chain ifChain
	end := "elif"
	for end == "elif" {
		b := branch{line: p.line, condition: p.parseTuple(p.parseOr)}
		b.body, end = p.parseBlock("elif", "else", "endif")
		chain.branches = append(chain.branches, b)
	}
	if end == "else" {
		chain.otherwise, _ = p.parseBlock("endif")
	}
	return chain
}

func (p *parser) parseFor() action {
	loop := forLoop{target: p.parseTarget()}
	p.expect("in")
	loop.items = p.parseTuple(p.parseOr)
	if p.accept("if") {
		loop.condition = p.parseExpression()
	}
	if p.accept("recursive") {
		panic(unsupported("loop modifier", "recursive"))
	}
	outer := p.inLoop
	p.inLoop = true
	var end string
	loop.body, end = p.parseBlock("else", "endfor")
	p.inLoop = outer
	if end == "else" {
		loop.otherwise, _ = p.parseBlock("endfor")
	}
	return loop
}

func (p *parser) parseSet() action {
	set := assignment{target: p.parseTarget()}
	if p.accept("=") {
		set.value = p.parseTuple(p.parseExpression)
	} else {
		set.value = p.parseFilteredBlock("endset", p.accept("|"))
	}
	return set
}

// parseFilteredBlock reads the filters in a tag, if it has any, and then the body that they apply to.
func (p *parser) parseFilteredBlock(end string, hasFilter bool) expression {
	body := new(captured)
	var value expression = body
	for ; hasFilter; hasFilter = p.accept("|") {
		value = p.parseFilter(value)
	}
	*body = p.parseCaptured(end)
	return value
}

// parseTarget reads what set and for assign to: a, a.b, or several with commas.
func (p *parser) parseTarget() target {
	defer p.nest()()
	var parts []target
	for {
		var part target
		if p.accept("(") {
			part = p.parseTarget()
			p.expect(")")
		} else {
			part.name = p.expectName()
			if p.accept(".") {
				part.attribute = p.expectName()
			}
		}
		parts = append(parts, part)
		if p.accept(",") {
			continue
		}
		if len(parts) == 1 {
			return part
		}
		return target{parts: parts}
	}
}

func (p *parser) parseMacro() action {
	m := macro{name: p.expectName()}
	p.expect("(")
	p.parseList(")", func() {
		m.parameters = append(m.parameters, p.expectName())
		var fallback expression
		if p.accept("=") {
			fallback = p.parseExpression()
		}
		m.defaults = append(m.defaults, fallback)
	})
	coming := p.tokens
	m.body = p.parseCaptured("endmacro")
	uses := func(variable string) bool {
		return !slices.Contains(m.parameters, variable) &&
			slices.ContainsFunc(coming[:len(coming)-len(p.tokens)], func(t token) bool { return t.kind == tokenName && t.text == variable })
	}
	m.varargs, m.kwargs = uses("varargs"), uses("kwargs")
	return m
}

// parseList calls item for each entry of a list with commas, through closing.
func (p *parser) parseList(closing string, item func()) {
	for !p.accept(closing) {
		item()
		if !p.accept(",") {
			p.expect(closing)
			return
		}
	}
}
