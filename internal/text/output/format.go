package output

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Parsers holds the values of vLLM's --reasoning-parser and --tool-call-parser.
// An empty one leaves the choice to the template.
type Parsers struct{ Reasoning, Tools string }

// Validate returns an error that names the flag at fault and lists the known names.
func (p Parsers) Validate() error {
	return errors.Join(
		checkName(reasoningFormats, "--reasoning-parser", p.Reasoning),
		checkName(toolFormats, "--tool-call-parser", p.Tools),
	)
}

// Format is how one model writes its reasoning and its calls.
type Format struct {
	// reasoning and tools are nil if the model has no such format.
	reasoning *reasoningFormat
	tools     *toolFormat
	// gap is the white space that the template writes after reasoning.
	gap string
}

// Detect returns the formats that are named, or else those that a chat template
// teaches its model. The template may be several of them, joined.
func Detect(template string, named Parsers) (*Format, error) {
	if err := named.Validate(); err != nil {
		return nil, err
	}
	f := &Format{reasoning: choose(reasoningFormats, named.Reasoning, template), tools: choose(toolFormats, named.Tools, template)}
	if f.reasoning == harmonyReasoning || f.tools == harmonyTools {
		if named.Reasoning != "" && f.reasoning != harmonyReasoning || named.Tools != "" && f.tools != harmonyTools {
			return nil, fmt.Errorf("a model that writes Harmony's channels needs --reasoning-parser %s and --tool-call-parser %s, or neither flag",
				harmonyReasoning.names[0], harmonyTools.names[0])
		}
		f.reasoning, f.tools = harmonyReasoning, harmonyTools
	}
	if f.Reasons() {
		f.gap = f.reasoning.gapIn(template)
	}
	return f, nil
}

// Reasons reports whether the model has a reasoning format.
func (f *Format) Reasons() bool { return f.reasoning != nil }

// TeachesTools reports whether a tool format was detected or named. If not, the model
// will not write a readable call of its own accord, and forced calls are Hermes's.
func (f *Format) TeachesTools() bool { return f.tools != nil }

// Names returns a parser name for each format that the model has.
func (f *Format) Names() (names Parsers) {
	if f.Reasons() {
		names.Reasoning = f.reasoning.names[0]
	}
	if f.TeachesTools() {
		names.Tools = f.tools.names[0]
	}
	return names
}

// Markers returns the tags that frame reasoning and calls. One that is a special
// token must stay in the text that a Parser gets, and be open to grammars.
func (f *Format) Markers() []string {
	markers := slices.Concat(f.reasoningOrThink().tags(), f.toolsOrHermes().tags())
	slices.Sort(markers)
	return slices.Compact(markers)
}

func (f *Format) isHarmony() bool { return f.reasoning == harmonyReasoning }

func (f *Format) reasoningOrThink() *reasoningFormat {
	if f.Reasons() {
		return f.reasoning
	}
	return think
}

func (f *Format) toolsOrHermes() *toolFormat {
	if f.TeachesTools() {
		return f.tools
	}
	return hermes
}

// identity says how a format is chosen.
type identity struct {
	// names are vLLM's. Formats that share one are told apart by their signs.
	names []string
	// signs are texts that a template has all of if it teaches the format, and
	// foreign those that it has none of. Without signs a format must be named.
	signs, foreign []string
}

type identified interface {
	parserNames() []string
	taughtBy(template string) bool
}

func (id identity) parserNames() []string { return id.names }

func (id identity) taughtBy(template string) bool {
	has := func(text string) bool { return strings.Contains(template, text) }
	lacks := func(text string) bool { return !has(text) }
	return len(id.signs) > 0 && !slices.ContainsFunc(id.signs, lacks) && !slices.ContainsFunc(id.foreign, has)
}

// choose returns the first format that the template teaches, or nil. With a name
// it looks among the formats of that name, and settles for the first of them.
func choose[F identified](formats []F, name, template string) (chosen F) {
	if name != "" {
		formats = slices.DeleteFunc(slices.Clone(formats), func(f F) bool { return !slices.Contains(f.parserNames(), name) })
		chosen = formats[0]
	}
	for _, format := range formats {
		if format.taughtBy(template) {
			return format
		}
	}
	return chosen
}

func checkName[F identified](formats []F, flag, name string) error {
	var known []string
	for _, format := range formats {
		known = append(known, format.parserNames()...)
	}
	if name == "" || slices.Contains(known, name) {
		return nil
	}
	slices.Sort(known)
	return fmt.Errorf("%s %q is not supported; leave it out to detect the format from the chat template, or use one of %s",
		flag, name, strings.Join(slices.Compact(known), ", "))
}
