package openai

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-serving/baton/internal/text/chattemplate"
)

// content is what a message says.
type content struct {
	// text has the parts that are not empty, joined by newlines as vLLM joins them.
	text string
	// parts is the array as it was sent, or nil if the content was not one.
	parts json.RawMessage
	// frameBytes is the size of parts without their texts.
	frameBytes int
	absent     bool
}

type textPart struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

// readContent reads a string, or text parts.
func readContent(f *fields) content {
	if f.kind("content") != jsonArray {
		return content{text: f.text("content"), absent: !f.has("content")}
	}
	c := content{parts: f.values["content"]}
	var texts []string
	for i, item := range f.list("content", maxContentParts) {
		part := f.asObject(fmt.Sprintf("content[%d]", i), item)
		if kind := part.text("type"); kind != "text" {
			part.invalid("type", `%.40q is not supported; only "text" is`, kind)
		}
		part.require("text")
		texts = append(texts, part.text("text"))
		c.frameBytes += len(item) - len(part.values["text"])
	}
	c.text = strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n")
	return c
}

// in returns the content as a template that reads form is given it, and the size
// of the client's JSON, texts aside, that the template has to hold for it.
func (c content) in(form chattemplate.ContentForm) (value any, frameBytes int) {
	switch {
	case form == chattemplate.AsText, form == chattemplate.AsEither && c.parts == nil:
		return c.text, 0
	case c.parts != nil && form != chattemplate.AsOnePart:
		return c.parts, c.frameBytes
	case c.absent && form == chattemplate.AsParts:
		return []textPart{}, 0
	}
	return []textPart{{"text", c.text}}, 0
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
