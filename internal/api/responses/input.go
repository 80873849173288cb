package responses

import (
	"cmp"
	"encoding/base64"
	"strings"
	"unicode/utf8"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/api/fields"
	"github.com/baton-serving/baton/internal/api/modeltext"
	"github.com/baton-serving/baton/internal/api/options"
)

var textParts = []string{"input_text", "output_text", "text", "refusal"}

// history turns items into messages. The items that the model wrote in a row are one turn.
type history struct {
	options.Turns
	recent *itemCache
	// referredBytes is the size of the items that were sent as ids.
	referredBytes int
}

func readInput(f *fields.Reader, recent *itemCache) *modeltext.Conversation {
	c, h := options.Conversation(f, "input"), history{recent: recent}
	if f.Kind("input") == fields.String {
		h.Add(modeltext.Message{Role: modeltext.User, Content: modeltext.Joined(f.Text("input"))})
	} else {
		for item := range f.Objects("input", options.MaxMessages) {
			h.read(item)
		}
	}
	if instructions := f.Text("instructions"); instructions != "" {
		c.Messages = []modeltext.Message{{Role: modeltext.System, Content: modeltext.Joined(instructions)}}
	}
	c.Messages = append(c.Messages, h.Messages()...)
	options.CheckMessages(f, c)
	return c
}

// ReferredBytes returns the size of the items that a body sends as ids, which reading it adds to its own.
func (d *Dialect) ReferredBytes(body *fields.Reader) (size int) {
	for item := range body.Afresh().Objects("input", options.MaxMessages) {
		if isReference(item) {
			earlier, _ := d.recent.get(item.Text("id"))
			size = min(size+earlier.bytes(), exchange.MaxBodyBytes)
		}
	}
	return size
}

func isReference(f *fields.Reader) bool {
	kind := f.Text("type")
	return kind == "item_reference" || kind == "" && f.Has("id") && !f.Has("role")
}

func (h *history) read(f *fields.Reader) {
	kind := f.Text("type")
	switch {
	case isReference(f):
		h.readReference(f)
	case kind == "message", kind == "":
		h.readMessage(f)
	case kind == "reasoning":
		h.Reason(readReasoning(f))
	case kind == "function_call":
		name := toolName{f.Text("namespace"), options.ToolName(f)}
		h.Call(modeltext.NewPastCall(f.Text("call_id"), name.joined(), options.PastArguments(f, "arguments")))
	case kind == "function_call_output":
		f.Require("output")
		h.Add(modeltext.Message{Role: modeltext.Tool, ToolCallID: f.Text("call_id"), Content: modeltext.Joined(options.Texts(f, "output", textParts...)...)})
	default:
		f.Invalid("type", "%.40q is not supported; only messages, reasoning, function calls and their outputs are", kind)
	}
}

func (h *history) readMessage(f *fields.Reader) {
	f.Require("role")
	f.Require("content")
	role := f.OneOf("role", modeltext.User, modeltext.Assistant, modeltext.System, modeltext.Developer)
	texts := options.Texts(f, "content", textParts...)
	if role == modeltext.Assistant {
		h.Say(strings.Join(texts, ""))
	} else {
		h.Add(modeltext.Message{Role: role, Content: modeltext.Joined(texts...)})
	}
}

// readReasoning takes the text from whichever member the client has sent back.
func readReasoning(f *fields.Reader) string {
	content := strings.Join(options.Texts(f, "content", "reasoning_text", "text"), "")
	summary := strings.Join(options.Texts(f, "summary", "summary_text"), "\n\n")
	return cmp.Or(content, unpack(f.Text("encrypted_content")), summary)
}

func (h *history) readReference(f *fields.Reader) {
	earlier, found := h.recent.get(f.Text("id"))
	h.referredBytes += earlier.bytes()
	switch {
	case !found:
		f.Invalid("id", `names an item that this server does not have: it keeps only its own recent output. Send whole items, as clients do with "store": false`)
	case h.referredBytes > exchange.MaxBodyBytes:
		f.Invalid("id", "brings the items that input refers to over the limit of %d MiB", exchange.MaxBodyBytes>>20)
	case earlier.kind == reasoningItem:
		h.Reason(earlier.text)
	case earlier.kind == callItem:
		h.Call(modeltext.NewPastCall(earlier.callID, earlier.name.joined(), options.ArgumentsOf(earlier.text)))
	default:
		h.Say(earlier.text)
	}
}

// packedPrefix starts an encrypted_content of ours. That is only encoded, since the item shows the same text.
const packedPrefix = "baton1:"

func pack(reasoning string) string {
	return packedPrefix + base64.StdEncoding.EncodeToString([]byte(reasoning))
}

// unpack returns "" for another provider's, which only that provider can read.
func unpack(packed string) string {
	encoded, ours := strings.CutPrefix(packed, packedPrefix)
	if text, err := base64.StdEncoding.DecodeString(encoded); ours && err == nil && utf8.Valid(text) {
		return string(text)
	}
	return ""
}
