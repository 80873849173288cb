package output

import (
	"context"
	"slices"
	"strings"

	"github.com/baton-serving/baton/internal/text/grammar"
)

var (
	anyBlanks = grammar.Regex("white space", "["+blanks+"]*")
	// lineBreaks is bounded, or a model that wants to write something else could go on with them.
	lineBreaks = grammar.Regex("line breaks", "\n{0,3}")
)

func (p *Plan) chooseGrammar(ctx context.Context) grammar.Spec {
	r := p.request
	if r.Answer != "" && slices.ContainsFunc(r.Functions, func(f Function) bool { return !f.Strict }) {
		// Beside an answer all calls fit their schemas, unless that would refuse the request
		// for a function that is not strict. The caller's compilation then finds this one cached.
		spec := p.outputSpec(true)
		if _, err := grammar.Compile(ctx, spec); err == nil {
			return spec
		}
	}
	if r.Forced || r.Answer != "" || p.holdsCalls() || p.hasBudget() {
		return p.outputSpec(r.Forced)
	}
	return ""
}

// holdsCalls reports whether the calls amid free text are constrained.
func (p *Plan) holdsCalls() bool {
	r := p.request
	return r.Restricted && len(r.Functions) > 0 || slices.ContainsFunc(r.Functions, func(f Function) bool { return f.Strict })
}

func (p *Plan) hasBudget() bool {
	return p.request.ThinkingBudget >= 0 && p.format.Reasons() && (p.start == beforeReasoning || p.start.isInside())
}

// outputSpec is the whole output. With allStrict, every function counts as strict.
func (p *Plan) outputSpec(allStrict bool) grammar.Spec {
	r, tools := p.request, p.format.toolsOrHermes()
	calls := callSet{functions: r.Functions, parallel: r.Parallel, allStrict: allStrict}
	switch {
	case p.format.isHarmony():
		return p.harmonySpec(calls)
	case r.Forced:
		return p.reasonThen(lineBreaks, tools.onlyCalls(calls))
	case r.Answer != "" && len(r.Functions) > 0:
		return p.reasonThen(grammar.Literal(p.format.gap), grammar.Either(r.Answer, tools.onlyCalls(calls)))
	case r.Answer != "":
		return p.reasonThen(grammar.Literal(p.format.gap), r.Answer)
	}
	reply := grammar.TextWithout()
	if p.holdsCalls() {
		// The first part is what a reasoningGuard passes over.
		reply = grammar.Sequence(p.format.reasoningOrThink().amidFreeText(-1), tools.textThenCalls(calls))
	}
	switch {
	case p.format.Reasons() && p.start == beforeReasoning:
		return grammar.Sequence(p.format.reasoning.amidFreeText(r.ThinkingBudget), reply)
	case p.format.Reasons() && p.start.isInside():
		return grammar.Sequence(grammar.Until(p.format.reasoning.close, r.ThinkingBudget), reply)
	}
	return reply
}

// reasonThen is any reasoning that the prompt leaves room for, the gap after it, and a reply that is not free text.
func (p *Plan) reasonThen(gap, reply grammar.Spec) grammar.Spec {
	if !p.format.Reasons() || p.start == afterReasoning {
		return reply
	}
	if p.start == reasoningClosed {
		return grammar.Sequence(gap, reply)
	}
	tags := p.format.reasoning
	rest := grammar.Sequence(grammar.Until(tags.close, p.request.ThinkingBudget), gap)
	if p.start.isInside() {
		return grammar.Sequence(rest, reply)
	}
	openings := []string{tags.open, "\n" + tags.open}
	open := grammar.Choice(openings...)
	if p.spaced {
		open = grammar.Literal(tags.open)
	}
	return grammar.Sequence(grammar.Either(grammar.Sequence(open, rest), grammar.NotFollowedBy(openings...)), reply)
}

// amidFreeText is optional reasoning at the start of free text, which cannot then pass for reasoning itself.
func (f *reasoningFormat) amidFreeText(budget int) grammar.Spec {
	return grammar.Sequence(anyBlanks, grammar.Either(
		grammar.Sequence(grammar.Literal(f.open), grammar.Until(f.close, budget)),
		neitherBlankNor(f.open),
	))
}

func neitherBlankNor(text string) grammar.Spec {
	return grammar.NotFollowedBy(append(strings.Split(blanks, ""), text)...)
}

// harmonySpec has at most one call, since a call ends with a stop token.
func (p *Plan) harmonySpec(calls callSet) grammar.Spec {
	r := p.request
	toNextMessage := func(budget int) grammar.Spec {
		return grammar.Sequence(grammar.Until(endTag, budget), grammar.Literal(nextMessage))
	}
	text, asJSON := r.Answer, " "+constrainTag+"json"
	if text == "" {
		text = grammar.TextWithout(endTag)
	}
	reply := grammar.Sequence(grammar.Choice(channelTag+"final"+messageTag, channelTag+"final"+asJSON+messageTag), text)
	if len(r.Functions) > 0 {
		commentary := channelTag + "commentary"
		call := calls.either(grammar.Notation{}, func(name string) grammar.Spec {
			recipient := " " + recipientMark + functionsPrefix + name
			return grammar.Sequence(
				grammar.Choice(commentary+recipient, recipient+commentary), grammar.Choice(asJSON, " json", ""), grammar.Literal(messageTag))
		})
		switch {
		case r.Forced:
			reply, text = call, grammar.Sequence(grammar.Literal(endTag+nextMessage), call)
		case r.Answer != "":
			reply = grammar.Either(reply, call)
		default:
			preamble := grammar.Sequence(grammar.Literal(commentary+messageTag), toNextMessage(-1))
			reply = grammar.Sequence(grammar.Optional(preamble), grammar.Either(reply, call))
		}
	}
	switch {
	case p.start == beforeReasoning:
		return grammar.Sequence(grammar.Optional(grammar.Sequence(grammar.Literal(harmonyReasoning.open), toNextMessage(r.ThinkingBudget))), reply)
	case p.start.isInside():
		return grammar.Sequence(toNextMessage(r.ThinkingBudget), reply)
	}
	return text
}
