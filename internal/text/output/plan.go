package output

import (
	"context"
	"strings"

	"github.com/baton-serving/baton/internal/text/grammar"
)

// Request is what decides the shape of an output.
type Request struct {
	// Prompt is the rendered prompt, which is not kept. Only its end is read, to see
	// whether the template has opened or closed reasoning. So leave it empty if it
	// may end with a user's text, as it may without a generation prompt.
	Prompt string
	// Continued is the assistant's text with which Prompt ends, under continue_final_message.
	Continued string

	// Functions may be called. With none, the output is not searched for calls.
	Functions []Function
	// Forced says that after any reasoning the output is nothing but calls. Answer is then not applied.
	Forced bool
	// Parallel lets a grammar have more than one call. A Parser returns all that there are.
	Parallel bool
	// Restricted says that the prompt shows more tools than Functions, so that calls must be held to their names.
	Restricted bool

	// Answer, if set, is what content must match, after the reasoning.
	Answer grammar.Spec
	// ThinkingBudget is the most tokens of reasoning. If it is negative there is no limit.
	ThinkingBudget int
}

// Plan is how the outputs of one request are constrained and read.
type Plan struct {
	format  *Format
	request Request
	// start is where the prompt leaves off.
	start place
	// spaced says that the prompt ends with white space, so that the model will add none before a tag.
	spaced bool
	spec   grammar.Spec
}

// Plan returns the plan for r. It may have to compile a grammar, which ctx ends.
func (f *Format) Plan(ctx context.Context, r Request) *Plan {
	p := &Plan{format: f, start: f.startOf(r), spaced: r.Prompt == "" || isBlank(r.Prompt[len(r.Prompt)-1])}
	if p.start == reasoningClosed && (p.spaced || r.Answer != "") {
		p.start = afterReasoning
	}
	r.Prompt, r.Continued, r.Forced = "", "", r.Forced && len(r.Functions) > 0
	if r.Forced {
		r.Answer = ""
	}
	p.request = r
	p.spec = p.chooseGrammar(ctx)
	return p
}

// startOf reads the end of the template's text, and then the assistant's own.
func (f *Format) startOf(r Request) place {
	tags := f.reasoningOrThink()
	head := strings.TrimRight(strings.TrimSuffix(r.Prompt, r.Continued), blanks)
	start := beforeReasoning
	switch {
	case f.Reasons() && strings.HasSuffix(head, tags.open):
		start = reasoningOpened
	case f.isHarmony() && strings.HasSuffix(head, messageTag):
		return afterReasoning
	case !f.isHarmony() && strings.HasSuffix(head, tags.close):
		start = reasoningClosed
	}
	text, opens := strings.CutPrefix(strings.TrimLeft(r.Continued, blanks), tags.open)
	if opens {
		start = reasoningOpened
	}
	_, after, closes := strings.Cut(text, tags.close)
	switch {
	case allBlank([]byte(text)):
		return start
	case start == reasoningOpened && !closes:
		return insideReasoning
	case start == reasoningOpened && allBlank([]byte(after)):
		return reasoningClosed
	}
	return afterReasoning
}

// Grammar returns what the output must match, or the empty Spec if it is free.
func (p *Plan) Grammar() grammar.Spec { return p.spec }

// NewParser returns a parser at the start of an output, or nil if the text is all content as it stands.
func (p *Plan) NewParser() *Parser {
	out, r := new(sink), p.request
	functions := &catalog{list: r.Functions, parameters: map[int]*grammar.Parameters{}}
	if p.format.isHarmony() {
		return &Parser{out: out, first: newHarmonyStage(out, functions, r.Answer != "", p.start)}
	}
	splits := p.format.Reasons() && p.start != afterReasoning
	if !splits && len(r.Functions) == 0 {
		return nil
	}
	first := p.newReplyStage(out, functions)
	if splits {
		tags := p.format.reasoning
		reasoning := &reasoningStage{
			out: out, next: first, open: opening{tag: tags.open}, close: tagFinder{tag: tags.close},
			gap: p.format.gap, exact: r.Answer != "",
		}
		reasoning.moveTo(p.start)
		first = reasoning
	}
	return &Parser{out: out, first: first}
}

// newReplyStage reads what follows the reasoning.
func (p *Plan) newReplyStage(out *sink, functions *catalog) stage {
	if len(functions.list) == 0 {
		return contentStage{out}
	}
	tools, tags := p.format.toolsOrHermes(), p.format.reasoningOrThink()
	calls := &callStage{out: out, format: tools, functions: functions, markers: tools.markers()}
	switch {
	case p.request.Forced:
		return calls
	case p.request.Answer != "":
		return &answerOrCalls{openings: tools.openings(functions.list), answer: contentStage{out}, calls: calls}
	}
	guard := &reasoningGuard{out: out, next: calls, open: opening{tag: tags.open}, close: tagFinder{tag: tags.close}}
	if !p.format.Reasons() && p.start.isInside() {
		guard.place = insideReasoning
	}
	return guard
}
