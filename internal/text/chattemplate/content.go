package chattemplate

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/baton-serving/baton/internal/text/chattemplate/jinja"
)

// ContentForm is the form in which a template reads a message's content. Given
// another, it may fail, print a list, or leave the text out.
type ContentForm int

const (
	// AsText is a string.
	AsText ContentForm = iota
	// AsParts is a list of parts such as {"type": "text", "text": "Hello"}.
	AsParts
	// AsOnePart is such a list, of which only the first part is read.
	AsOnePart
	// AsEither is a string or a list.
	AsEither
)

// ContentForm returns the form for the messages of role, in a request with or without tools.
func (t *Template) ContentForm(role string, withTools bool) ContentForm {
	v := t.choose(withTools)
	if form, ok := v.forms[role]; ok {
		return form
	}
	return v.forms["user"]
}

// The texts of a probe message are digits, which no filter changes.
const firstText, secondText = "7402915", "8513026"

var (
	printedPart = regexp.MustCompile(`['"]text\\?['"]: *\\?['"]` + firstText)
	probeLimits = jinja.Limits{Steps: 200_000, Bytes: 16 << 20, Text: 1 << 20}
)

// findForms tries each form on each role. That also recognizes templates which
// read parts with no loop, or read them for some roles only.
func (t *Template) findForms(v *variant, tools []byte) map[string]ContentForm {
	forms := map[string]ContentForm{}
	for _, role := range []string{"user", "assistant", "system", "developer", "tool"} {
		shows := func(form ContentForm, texts ...string) bool {
			messages := probe(role, probeContent(form, texts...), probeContent(forms["user"], "Hi"), probeContent(forms["assistant"], "Well"))
			text, err := t.render(v, Input{Messages: []byte(messages), Tools: tools, AddGenerationPrompt: true}, probeLimits)
			return err == nil && strings.Contains(text, texts[len(texts)-1]) && !printedPart.MatchString(text)
		}
		switch text, parts := shows(AsText, firstText), shows(AsParts, firstText, secondText); {
		case text && parts && role != "tool": // vLLM joins the parts of a tool's result.
			forms[role] = AsEither
		case text:
			forms[role] = AsText
		case parts:
			forms[role] = AsParts
		case shows(AsOnePart, firstText):
			forms[role] = AsOnePart
		}
	}
	return forms
}

// findLaterInstructions tries each role of instructions in the middle of a conversation.
func (t *Template) findLaterInstructions(v *variant, tools []byte) map[string]bool {
	message := func(role, text string) string {
		return fmt.Sprintf(`{"role": %q, "content": %s}`, role, probeContent(v.forms[role], text))
	}
	shown := map[string]bool{}
	for _, role := range []string{"system", "developer"} {
		messages := []string{message("system", firstText), message("user", "Hi"), message("assistant", "Well"), message(role, secondText), message("user", "Hi")}
		text, err := t.render(v, Input{Messages: []byte("[" + strings.Join(messages, ",") + "]"), Tools: tools, AddGenerationPrompt: true}, probeLimits)
		shown[role] = err == nil && strings.Contains(text, firstText) && strings.Contains(text, secondText)
	}
	return shown
}

// findCalls is true of a template that raises an error on a call, which at least is not silent.
func (t *Template) findCalls(v *variant) bool {
	messages := probe("tool", probeContent(v.forms["tool"], "Done"), probeContent(v.forms["user"], "Hi"), probeContent(v.forms["assistant"], ""))
	messages = strings.Replace(messages, `"arguments": {}`, `"arguments": {"a": "`+firstText+`"}`, 1)
	text, err := t.render(v, Input{Messages: []byte(messages), Tools: []byte(probeTools), AddGenerationPrompt: true}, probeLimits)
	return err != nil || strings.Contains(text, firstText)
}

func probeContent(form ContentForm, texts ...string) string {
	if form == AsText || form == AsEither {
		return `"` + texts[0] + `"`
	}
	return `[{"type": "text", "text": "` + strings.Join(texts, `"}, {"type": "text", "text": "`) + `"}]`
}

// probe returns the shortest conversation in which role can have content.
func probe(role, content, userContent, assistantContent string) string {
	message := fmt.Sprintf(`{"role": %q, "content": %s`, role, content)
	question := `{"role": "user", "content": ` + userContent + `}`
	switch role {
	case "user":
		return "[" + message + "}]"
	case "assistant":
		return "[" + question + "," + message + "}," + question + "]"
	case "tool":
		const call = `{"id": "abcdefghi", "type": "function", "function": {"name": "f", "arguments": {}}}`
		return fmt.Sprintf(`[%s, {"role": "assistant", "content": %s, "tool_calls": [%s]}, %s, "name": "f", "tool_call_id": "abcdefghi"}]`,
			question, assistantContent, call, message)
	}
	return "[" + message + "}," + question + "]"
}

const probeTools = `[{"type": "function", "function": {"name": "f", "description": "d",
	"parameters": {"type": "object", "properties": {"a": {"type": "string", "description": "d"}}, "required": []}}}]`
