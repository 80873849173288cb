// Package output owns the ways in which models write reasoning and tool calls.
//
// Detect tells a model's Format from its chat template. For each request, Plan
// gives the grammar that the output must follow, and for each choice a Parser
// that splits the streamed text into reasoning, content and calls. The two agree:
// whatever the grammar takes for a call, the parser returns as that call, and
// nothing inside reasoning is ever a call.
//
// A Format and a Plan are safe for concurrent use; a Parser belongs to one choice.
package output
