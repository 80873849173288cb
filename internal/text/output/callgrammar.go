package output

import (
	"encoding/json"
	"fmt"

	"github.com/baton-serving/baton/internal/text/grammar"
)

// callSet is the calls that a grammar allows.
type callSet struct {
	functions           []Function
	parallel, allStrict bool
}

// either is the head of any function, and then its arguments. One that is not strict takes any object.
func (c callSet) either(notation grammar.Notation, head func(name string) grammar.Spec) grammar.Spec {
	arguments := func(path string, schema []byte) grammar.Spec {
		if notation.Values == "" {
			return grammar.ObjectSchema(path, schema)
		}
		return grammar.Arguments(path, schema, notation)
	}
	var options, looseHeads []grammar.Spec
	for _, function := range c.functions {
		if !function.Strict && !c.allStrict {
			looseHeads = append(looseHeads, head(function.Name))
			continue
		}
		path := fmt.Sprintf("tools[%s].function.parameters", quoteName(function.Name))
		options = append(options, grammar.Sequence(head(function.Name), arguments(path, function.schema())))
	}
	if looseHeads != nil {
		options = append(options, grammar.Sequence(grammar.Either(looseHeads...), arguments("tools", []byte("{}"))))
	}
	return grammar.Either(options...)
}

func quoteName(name string) []byte {
	quoted, _ := json.Marshal(name) // strings always encode
	return quoted
}

// onlyCalls is an output that is nothing but calls.
func (f *toolFormat) onlyCalls(calls callSet) grammar.Spec {
	if f.bare {
		return f.afterMarker(calls)
	}
	return grammar.Sequence(grammar.Literal(f.marker), f.afterMarker(calls))
}

// textThenCalls is free text, which calls may end.
func (f *toolFormat) textThenCalls(calls callSet) grammar.Spec {
	text, marker := grammar.TextWithout(f.markers()...), grammar.Choice(f.markers()...)
	if !f.bare {
		return grammar.Sequence(text, grammar.Optional(grammar.Sequence(marker, f.afterMarker(calls))))
	}
	text = grammar.Sequence(neitherBlankNor(f.marker), text)
	before := grammar.Optional(grammar.Sequence(text, marker))
	return grammar.Sequence(anyBlanks, grammar.Either(text, grammar.Sequence(before, f.afterMarker(calls))))
}

func (f *toolFormat) afterMarker(calls callSet) grammar.Spec {
	lead, call, end := grammar.Literal(f.lead()), f.callSpec(calls), grammar.Literal(f.close+f.listClose)
	if f.padded {
		lead = grammar.Choice(f.lead(), " "+f.lead())
	}
	if calls.parallel {
		call = grammar.Repeat(call, grammar.Literal(f.close+f.separator+f.open))
	}
	if calls.parallel && f.separator == "\n" && f.listClose == "" {
		// Some models end every call with the separator, and could otherwise never stop calling.
		end = grammar.Choice(f.close, f.close+f.separator)
	}
	return grammar.Sequence(lead, call, end)
}

func (f *toolFormat) callSpec(calls callSet) grammar.Spec {
	id := grammar.Literal("")
	if f.idMarker != "" {
		id = grammar.Optional(grammar.Sequence(grammar.Literal(f.idMarker), grammar.Regex("id", f.idPattern)))
	}
	if f.argumentsKey != "" {
		head := func(name string) grammar.Spec { return grammar.Literal(f.objectHead(name)) }
		return grammar.Sequence(calls.either(f.arguments, head), id, grammar.Literal("}"))
	}
	return calls.either(f.arguments, func(name string) grammar.Spec {
		return grammar.Sequence(grammar.Literal(f.namePrefix+name), id, grammar.Literal(f.afterName))
	})
}

func (f *toolFormat) objectHead(name string) string {
	return fmt.Sprintf(`{"name": %s, "%s": `, quoteName(name), f.argumentsKey)
}

// openings are the starts of onlyCalls that tell it from an answer.
func (f *toolFormat) openings(functions []Function) (openings []string) {
	if !f.bare {
		return []string{f.marker}
	}
	for _, function := range functions {
		head := function.Name + f.arguments.Open
		if f.argumentsKey != "" {
			head = f.objectHead(function.Name) + "{"
		}
		openings = append(openings, f.lead()+head)
	}
	return openings
}
