// Package responses is the dialect of OpenAI's Responses API. It only parses requests and
// encodes replies; package generate does the rest.
//
// No response is stored, so a request brings its whole history. The one thing that is kept
// is a bounded cache of output texts, for clients that send an item's id in place of the item.
package responses

import (
	"cmp"
	"encoding/json"
	"math"
	"net/http"
	"slices"

	"github.com/baton-serving/baton/internal/api/fields"
	"github.com/baton-serving/baton/internal/api/generate"
	"github.com/baton-serving/baton/internal/api/options"
)

const maxMetadataBytes = 64 << 10

// statefulFields need a store of responses.
var statefulFields = []fields.Unsupported{
	fields.Only("background", false),
	fields.Only("context_management", fields.EmptyArray),
	fields.Only("conversation"),
	fields.Only("previous_response_id", ""),
	fields.Only("prompt"),
}

var unsupportedFields = []fields.Unsupported{
	fields.Only("max_tokens"),
	fields.Only("moderation"),
	fields.Only("previous_input_messages", fields.EmptyArray),
	fields.Only("truncation", "disabled"),
}

// RefuseState records a fault if a body needs a store of responses.
func RefuseState(f *fields.Reader) {
	for _, field := range statefulFields {
		if field.Matters(f.Raw(field.Name)) {
			f.Invalid(field.Name, "is not supported, since this server stores no responses; send the whole history in input")
		}
	}
}

// Dialect serves /v1/responses. Its zero value is ready, and it is safe for concurrent use.
type Dialect struct{ recent itemCache }

// Read reads a body.
func (d *Dialect) Read(f *fields.Reader, header http.Header, model *generate.Model) (generate.Request, generate.Encoder) {
	RefuseState(f)
	f.Refuse(unsupportedFields...)
	f.Refuse(options.ChatOnly...)
	req := options.Read(f, header, model)
	req.IDPrefix, req.StreamRepeats = "resp_", true
	req.MaxTokens = int(f.Integer("max_output_tokens", 0, 1, math.MaxInt32))
	req.StopStrings = options.StopStrings(f, "stop", model.Text)
	req.Format = options.Format(f, generate.Format{Param: "text.format", Spec: options.TypedFormat(f.Object("text").Object("format"), "")})

	tools := readTools(f)
	req.Tools, _ = options.OpenAIToolChoice(f, func(choice *fields.Reader, _ string) *fields.Reader { return choice })
	req.Tools.Functions = tools.Functions
	c, reasoning := readInput(f, &d.recent), f.Object("reasoning")
	c.Tools, c.Effort = tools.ForTemplate(), options.Effort(reasoning, "effort")
	req.Input = generate.Input{Conversation: c}

	included := f.Texts("include", 64)
	if slices.Contains(included, "message.output_text.logprobs") {
		f.Invalid("include", "cannot have message.output_text.logprobs; use /v1/chat/completions for logprobs")
	}
	e := &encoder{
		settings: readSettings(f, &req), namespaced: tools.namespaced,
		summarizes: cmp.Or(reasoning.Text("summary"), reasoning.Text("generate_summary"), "none") != "none",
		packs:      slices.Contains(included, "reasoning.encrypted_content"),
	}
	if f.Boolean("store", true) {
		e.recent = &d.recent
	} else {
		e.packs = true // or Vercel's SDK leaves the reasoning out of its history
	}
	s := &e.settings
	req.RepeatedBytes = len(s.Instructions) + len(s.Tools) + len(s.ToolChoice) + len(s.Text) + len(s.Reasoning) + len(s.Metadata)
	return req, e
}

// settings are what a response repeats of its request.
type settings struct {
	Instructions      json.RawMessage `json:"instructions"`
	MaxOutputTokens   json.RawMessage `json:"max_output_tokens"`
	Metadata          json.RawMessage `json:"metadata"`
	ParallelToolCalls bool            `json:"parallel_tool_calls"`
	Reasoning         json.RawMessage `json:"reasoning"`
	Temperature       float64         `json:"temperature"`
	Text              json.RawMessage `json:"text"`
	ToolChoice        json.RawMessage `json:"tool_choice"`
	Tools             json.RawMessage `json:"tools"`
	TopP              float64         `json:"top_p"`
}

func readSettings(f *fields.Reader, req *generate.Request) settings {
	kept := func(name, fallback string) json.RawMessage {
		if f.Has(name) {
			return slices.Clone(f.Raw(name))
		}
		return json.RawMessage(fallback)
	}
	f.Typed("metadata", fields.Object)
	f.Fits("metadata", maxMetadataBytes)
	return settings{
		Instructions: kept("instructions", "null"), MaxOutputTokens: kept("max_output_tokens", "null"), Metadata: kept("metadata", "{}"),
		Reasoning: kept("reasoning", "null"), Text: kept("text", `{"format":{"type":"text"}}`),
		ToolChoice: kept("tool_choice", `"auto"`), Tools: kept("tools", "[]"),
		ParallelToolCalls: f.Boolean("parallel_tool_calls", true), Temperature: req.Sampling.Temperature, TopP: req.Sampling.TopP,
	}
}
