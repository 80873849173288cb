// Package toolcall owns the ways in which models write tool calls: it tells the
// format from a chat template, reads calls out of streamed text, and describes
// the texts that are nothing but calls.
package toolcall

import "strings"

// Format is a way to write calls. The values are those of vLLM's --tool-call-parser.
type Format string

const (
	// Hermes is <tool_call>{"name": …, "arguments": …}</tool_call>, any number of
	// times, amid text. Qwen writes it too.
	Hermes Format = "hermes"
	// Llama3 is {"name": …, "parameters": …} at the start of the output or after
	// <|python_tag|>, with ";" between calls.
	Llama3 Format = "llama3_json"
)

const (
	openTag   = "<tool_call>"
	closeTag  = "</tool_call>"
	pythonTag = "<|python_tag|>"
)

// Detect returns the format that a chat template teaches its model. If it
// teaches neither, known is false and the format is Hermes: Force works with any
// model, but this one will not write a readable call of its own accord.
func Detect(template string) (format Format, known bool) {
	has := func(text string) bool { return strings.Contains(template, text) }
	// Some templates put XML between the same tags.
	xmlBody := has("<function=") || has("<arg_key>")
	switch {
	case has(openTag) && !xmlBody:
		return Hermes, true
	case has("<|start_header_id|>") && has(`"parameters"`):
		return Llama3, true
	}
	return Hermes, false
}
