package jinja

import (
	"slices"
	"strconv"
	"strings"
)

// The functions here go from the loosest binding to the tightest.

// parseTuple reads one item, or a tuple of several with no brackets.
func (p *parser) parseTuple(item func() expression) expression {
	first := item()
	if !p.sees(",") {
		return first
	}
	items := tupleLiteral{first}
	for p.accept(",") && !p.sees(")") && !p.sees("}}") && !p.sees("%}") {
		items = append(items, item())
	}
	return items
}

func (p *parser) parseExpression() expression {
	defer p.nest()()
	value := p.parseOr()
	for p.accept("if") {
		choice := conditional{then: value, condition: p.parseOr(), otherwise: literal{undefined{}}}
		if p.accept("else") {
			choice.otherwise = p.parseExpression()
		}
		value = choice
	}
	return value
}

func (p *parser) parseOr() expression {
	value := p.parseAnd()
	for p.accept("or") {
		value = logical{left: value, right: p.parseAnd(), stopAt: true}
	}
	return value
}

func (p *parser) parseAnd() expression {
	value := p.parseNot()
	for p.accept("and") {
		value = logical{left: value, right: p.parseNot(), stopAt: false}
	}
	return value
}

func (p *parser) parseNot() expression {
	if p.accept("not") {
		defer p.nest()()
		return negation{p.parseNot()}
	}
	return p.parseComparison()
}

func (p *parser) parseComparison() expression {
	chain := comparison{first: p.parseArithmetic(0)}
	for {
		operator := p.acceptOneOf("==", "!=", "<", "<=", ">", ">=", "in")
		if operator == "" && p.accept("not", "in") {
			operator = "not in"
		}
		if operator == "" {
			break
		}
		chain.operators = append(chain.operators, operator)
		chain.operands = append(chain.operands, p.parseArithmetic(0))
	}
	if chain.operators == nil {
		return chain.first
	}
	return chain
}

func (p *parser) acceptOneOf(words ...string) string {
	for _, word := range words {
		if p.accept(word) {
			return word
		}
	}
	return ""
}

var arithmeticLevels = [][]string{{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}}

func (p *parser) parseArithmetic(level int) expression {
	if level == len(arithmeticLevels) {
		return p.parseFiltersAndTests(p.parseUnary())
	}
	value := p.parseArithmetic(level + 1)
	for {
		operator := p.acceptOneOf(arithmeticLevels[level]...)
		if operator == "" {
			return value
		}
		value = binary{operator, value, p.parseArithmetic(level + 1)}
	}
}

func (p *parser) parseFiltersAndTests(value expression) expression {
	for {
		switch {
		case p.accept("|"):
			value = p.parseFilter(value)
		case p.accept("is", "not"):
			value = negation{p.parseTest(value)}
		case p.accept("is"):
			value = p.parseTest(value)
		default:
			return value
		}
	}
}

func (p *parser) parseFilter(subject expression) expression {
	node := p.parseApplication("filter", filters, subject)
	if p.accept("(") {
		node.arguments = p.parseArguments()
	}
	return node
}

func (p *parser) parseTest(subject expression) expression {
	node := p.parseApplication("test", tests, subject)
	coming := p.tokens[0]
	switch {
	case p.accept("("):
		node.arguments = p.parseArguments()
	case coming.kind == tokenString, coming.kind == tokenNumber, p.sees("["), p.sees("{"),
		coming.kind == tokenName && !slices.Contains([]string{"else", "or", "and"}, coming.text):
		node.arguments.positional = []expression{p.parsePostfix(p.parsePrimary())}
	}
	return node
}

func (p *parser) parseApplication(kind string, table map[string]builtin, subject expression) application {
	name := p.expectName()
	function, ok := table[name]
	if !ok {
		if !p.inBranch {
			panic(unsupported(kind, name))
		}
		function = func(*call) any { panic(unsupported(kind, name)) }
	}
	return application{name: name, function: function, subject: subject}
}

func (p *parser) parseUnary() expression {
	if sign := p.acceptOneOf("-", "+"); sign != "" {
		defer p.nest()()
		return signed{negative: sign == "-", operand: p.parseUnary()}
	}
	return p.parsePostfix(p.parsePrimary())
}

func (p *parser) parsePostfix(value expression) expression {
	for {
		switch {
		case p.accept("."):
			if p.tokens[0].kind == tokenNumber {
				value = subscript{value, p.parsePrimary()}
			} else {
				value = attribute{value, p.expectName()}
			}
		case p.accept("["):
			value = p.parseSubscript(value)
			p.expect("]")
		case p.accept("("):
			value = invocation{value, p.parseArguments()}
		default:
			return value
		}
	}
}

func (p *parser) parseSubscript(subject expression) expression {
	bound := func() expression {
		if p.sees(":") || p.sees("]") {
			return literal{nil}
		}
		return p.parseExpression()
	}
	start := bound()
	if !p.accept(":") {
		return subscript{subject, start}
	}
	node := slicing{subject, start, bound(), literal{nil}}
	if p.accept(":") {
		node.step = bound()
	}
	return node
}

func (p *parser) parseArguments() arguments {
	var args arguments
	p.parseList(")", func() {
		switch t := p.tokens[0]; {
		case args.moreNamed == nil && p.accept("**"):
			args.moreNamed = p.parseExpression()
		case args.morePositional == nil && p.accept("*"):
			args.morePositional = p.parseExpression()
		case t.kind == tokenName && p.accept(t.text, "="):
			args.names = append(args.names, t.text)
			args.named = append(args.named, p.parseExpression())
		case args.morePositional != nil || args.moreNamed != nil:
			panic(errorf("a positional argument cannot follow * or **"))
		default:
			args.positional = append(args.positional, p.parseExpression())
		}
	})
	return args
}

var constants = map[string]any{"true": true, "True": true, "false": false, "False": false, "none": nil, "None": nil}

func (p *parser) parsePrimary() expression {
	t := p.next()
	switch {
	case t.kind == tokenName:
		if value, ok := constants[t.text]; ok {
			return literal{value}
		}
		return variable(t.text)
	case t.kind == tokenString:
		parts := []string{t.text}
		for p.tokens[0].kind == tokenString {
			parts = append(parts, p.next().text)
		}
		return literal{strings.Join(parts, "")}
	case t.kind == tokenNumber:
		return literal{parseNumber(strings.ReplaceAll(t.text, "_", ""))}
	case t.text == "(":
		if p.accept(")") {
			return tupleLiteral{}
		}
		inner := p.parseTuple(p.parseExpression)
		p.expect(")")
		return inner
	case t.text == "[":
		var list listLiteral
		p.parseList("]", func() { list = append(list, p.parseExpression()) })
		return list
	case t.text == "{":
		var dict dictLiteral
		p.parseList("}", func() {
			key := p.parseExpression()
			p.expect(":")
			dict = append(dict, [2]expression{key, p.parseExpression()})
		})
		return dict
	}
	panic(unexpected(t, "an expression"))
}

// parseNumber reads a well-formed number of a template or of JSON.
func parseNumber(text string) any {
	if strings.ContainsAny(text, ".eE") {
		value, _ := strconv.ParseFloat(text, 64) // Out of range gives infinity, as in Python.
		return value
	}
	if value, err := strconv.Atoi(text); err == nil {
		return value
	}
	return hugeInt(text)
}
