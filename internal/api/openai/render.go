package openai

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/baton-serving/baton/internal/text/chattemplate"
	"github.com/baton-serving/baton/internal/text/tokenizer"
)

// promptText is a prompt before it is tokenized.
type promptText struct {
	text string
	// marked is text again, with mark wherever a user or a tool spells a control
	// token. It is empty if none does.
	marked string
	mark   rune
}

func (p promptText) encode(t *Text, addSpecial bool) []int32 {
	if p.marked == "" {
		return t.tokenizer.Encode(p.text, addSpecial)
	}
	return t.controls.Encode(p.marked, p.mark, addSpecial)
}

// render returns the model's prompt. The caller refuses one of more than mostBytes.
func (c conversation) render(f *fields, text *Text, mostBytes int) (p promptText) {
	f.fail(text.needTemplate("messages"))
	if f.err() != nil {
		return p
	}
	input := chattemplate.Input{
		Messages:            c.templateMessages(f, text),
		Tools:               c.tools,
		Kwargs:              c.kwargs,
		AddGenerationPrompt: c.addGenerationPrompt,
		Now:                 time.Now(),
	}
	render := func(untrusted func(string) string) (prompt string) {
		if f.err() != nil {
			return ""
		}
		input.Untrusted = untrusted
		prompt, err := text.template.Render(input)
		if err != nil {
			f.invalid("messages", "could not be rendered by the model's chat template: %.500s", err)
		}
		return prompt
	}

	var untrusted []string
	p.text = render(func(s string) string {
		untrusted = append(untrusted, s)
		return s
	})
	if text.controls != nil && len(p.text) <= mostBytes && !p.markUntrusted(text.controls, untrusted, render) {
		f.invalid("messages", "cannot have both a part of a control token and every noncharacter from U+FDD0 to U+FDEF")
	}
	return p
}

// markUntrusted renders the prompt again with marks, if one of the untrusted strings may make a
// control token. It reports false if no character is free to be the mark.
func (p *promptText) markUntrusted(controls *tokenizer.Controls, untrusted []string, render func(edit func(string) string) string) bool {
	spelled, opened := slices.ContainsFunc(untrusted, controls.Spelled), slices.ContainsFunc(untrusted, controls.Opened)
	continued := slices.ContainsFunc(untrusted, controls.Continues)
	if !spelled && !opened && !continued {
		return true
	}
	var found bool
	if p.mark, found = chattemplate.UnusedMark(p.text); !found {
		return false
	}
	edit := func(s string) string { return controls.Mark(s, p.mark) }
	if spelled {
		p.marked = render(edit)
	}
	hasFewerControls := func(other string) bool {
		return controls.Count(other, p.mark) < controls.Count(cmp.Or(p.marked, p.text), p.mark)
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
		if hasFewerControls(separated) && unmarked(separated) == unmarked(cmp.Or(p.marked, p.text)) {
			p.marked = separated
		}
	}
	return true
}

// templateMessages returns the messages in the roles and forms that the template reads.
func (c conversation) templateMessages(f *fields, text *Text) json.RawMessage {
	messages, withTools := c.messages, c.tools != nil
	if !text.template.KnowsDeveloper(withTools) {
		messages = withoutDeveloper(messages)
	}
	var total int
	for i, m := range messages {
		var frameBytes int
		messages[i].Content, frameBytes = m.content.in(text.contentForm(m.Role, withTools))
		total += frameBytes
	}
	if total > maxTemplateJSONBytes {
		f.invalid("messages", "have %d bytes of content parts beside their texts; the limit is %d", total, maxTemplateJSONBytes)
		return nil
	}
	data, err := json.Marshal(messages)
	f.fail(err)
	return data
}

// withoutDeveloper gives a developer's instructions as the system's, as vLLM does.
// Both kinds are joined at the start, the one place where all templates read them.
func withoutDeveloper(messages []templateMessage) []templateMessage {
	if !slices.ContainsFunc(messages, func(m templateMessage) bool { return m.Role == "developer" }) {
		return messages
	}
	var instructions []string
	turns := []templateMessage{{Role: "system"}}
	for _, m := range messages {
		if m.Role != "developer" && m.Role != "system" {
			turns = append(turns, m)
		} else if m.content.text != "" {
			instructions = append(instructions, m.content.text)
		}
	}
	turns[0].content.text = strings.Join(instructions, "\n\n")
	return turns
}
