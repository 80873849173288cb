package modeltext

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/baton-serving/baton/internal/text/chattemplate"
	"github.com/baton-serving/baton/internal/text/tokenizer"
)

// Prompt is a prompt before it is tokenized.
type Prompt struct {
	Text string
	// marked is Text again, with mark wherever a user or a tool spells a control
	// token. It is empty if none does.
	marked string
	mark   rune
}

// Encode needs a tokenizer.
func (t *Text) Encode(p Prompt, addSpecial bool) []int32 {
	if p.marked == "" {
		return t.Tokenizer.Encode(p.Text, addSpecial)
	}
	return t.controls.Encode(p.marked, p.mark, addSpecial)
}

// Render returns the model's prompt. The caller refuses one of more than mostBytes.
func (t *Text) Render(c *Conversation, mostBytes int) (p Prompt, err error) {
	if err := t.needTemplate(c.Param, c.Tools != nil); err != nil {
		return p, err
	}
	messages, err := t.templateMessages(c)
	if err != nil {
		return p, err
	}
	input := chattemplate.Input{
		Messages:             messages,
		Tools:                c.Tools,
		Kwargs:               c.Kwargs,
		DefaultKwargs:        []json.RawMessage{[]byte(t.chatOptions.DefaultKwargs), c.thinkingKwargs()},
		AddGenerationPrompt:  c.Ending == NewTurn,
		ContinueFinalMessage: c.Ending == Continue,
		Now:                  time.Now(),
	}
	render := func(untrusted func(string) string) (prompt string) {
		if err != nil {
			return ""
		}
		input.Untrusted = untrusted
		if prompt, err = t.template.Render(input); err != nil {
			err = c.invalid("could not be rendered by the model's chat template: %.500s", err)
		}
		return prompt
	}

	var untrusted []string
	p.Text = render(func(s string) string {
		untrusted = append(untrusted, s)
		return s
	})
	if t.controls != nil && len(p.Text) <= mostBytes && !p.markUntrusted(t.controls, untrusted, render) {
		return p, c.invalid("cannot have both a part of a control token and every noncharacter from U+FDD0 to U+FDEF")
	}
	return p, err
}

// markUntrusted renders the prompt again with marks, if one of the untrusted strings may make a
// control token. It reports false if no character is free to be the mark.
func (p *Prompt) markUntrusted(controls *tokenizer.Controls, untrusted []string, render func(edit func(string) string) string) bool {
	spelled, opened := slices.ContainsFunc(untrusted, controls.Spelled), slices.ContainsFunc(untrusted, controls.Opened)
	continued := slices.ContainsFunc(untrusted, controls.Continues)
	if !spelled && !opened && !continued {
		return true
	}
	var found bool
	if p.mark, found = chattemplate.UnusedMark(p.Text); !found {
		return false
	}
	edit := func(s string) string { return controls.Mark(s, p.mark) }
	if spelled {
		p.marked = render(edit)
	}
	hasFewerControls := func(other string) bool {
		return controls.Count(other, p.mark) < controls.Count(cmp.Or(p.marked, p.Text), p.mark)
	}
	// A template that edits a text, as by deleting "/think", can make a token of what is left.
	// Marking every opening prevents that, but also hides tags that the template looks for,
	// so it is kept for the prompts that need it.
	markOpenings := func(s string) string { return controls.MarkOpenings(s, p.mark) }
	if guarded := render(markOpenings); hasFewerControls(guarded) {
		p.marked, edit = guarded, markOpenings
	}
	if continued {
		// A mark on a key or a word that the template compares would change more than the tokens.
		unmarked := strings.NewReplacer(string(p.mark), "").Replace
		separated := render(func(s string) string { return controls.MarkContinuation(edit(s), p.mark) })
		if hasFewerControls(separated) && unmarked(separated) == unmarked(cmp.Or(p.marked, p.Text)) {
			p.marked = separated
		}
	}
	return true
}
