package modeltext

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/baton-serving/baton/internal/text/chattemplate"
)

// Content is what a message says.
type Content struct {
	// Text has the parts that are not empty, joined by newlines as vLLM joins them.
	Text string
	// Parts is the client's array of text parts, for templates that read more of them than the text. It may be nil.
	Parts json.RawMessage
	// FrameBytes is the size of Parts without their texts.
	FrameBytes int
	Absent     bool
}

// Joined returns the content that has these parts.
func Joined(texts ...string) Content {
	return Content{Text: strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n")}
}

type textPart struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

// in returns the content as a template that reads form is given it, and the size
// of the client's JSON, texts aside, that the template has to hold for it.
func (c Content) in(form chattemplate.ContentForm) (value any, frameBytes int) {
	switch {
	case form == chattemplate.AsText, form == chattemplate.AsEither && c.Parts == nil:
		return c.Text, 0
	case c.Parts != nil && form != chattemplate.AsOnePart:
		return c.Parts, c.FrameBytes
	case c.Absent && form == chattemplate.AsParts:
		return []textPart{}, 0
	}
	return []textPart{{"text", c.Text}}, 0
}

func (t *Text) contentForm(role string, withTools bool) chattemplate.ContentForm {
	switch format := t.chatOptions.ContentFormat; {
	case format == stringFormat:
		return chattemplate.AsText
	case format == openAIFormat && role != "tool": // vLLM joins the parts of a tool's result.
		return chattemplate.AsParts
	}
	return t.template.ContentForm(role, withTools)
}
