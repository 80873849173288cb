// Package chattemplate turns a conversation into a model's prompt, as
// transformers' apply_chat_template does.
//
// It owns the template files of a model folder, which Load takes as bytes, and
// the variables that a template sees. The language itself is in package jinja.
// A Template is safe for concurrent use.
package chattemplate

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/baton-serving/baton/internal/text/chattemplate/jinja"
)

// limits is far beyond any real conversation, yet stops a runaway template in seconds.
var limits = jinja.Limits{Steps: 20_000_000, Bytes: 1 << 30, Text: 64 << 20}

// reservedNames are the variables that Render sets itself, and the arguments that
// transformers does not pass to the template, since they change how it renders.
var reservedNames = []string{
	"messages", "tools", "add_generation_prompt", "raise_exception", "strftime_now",
	"chat_template", "sanitize_control_tokens", "continue_final_message",
}

// Template is a model's chat template.
type Template struct {
	// toolUse is chat again, unless requests with tools have their own.
	chat, toolUse *variant
	// specialTokens holds bos_token, eos_token and the like.
	specialTokens map[string]any
}

// variant is one of a model's templates.
type variant struct {
	source         string
	parsed         *jinja.Template
	knowsDeveloper bool
	forms          map[string]ContentForm // by role
	showsLater     map[string]bool        // by role
	showsCalls     bool
	adaptations    []adaptation
	// err says why this variant cannot be used.
	err error
}

func (t *Template) choose(withTools bool) *variant {
	if withTools {
		return t.toolUse
	}
	return t.chat
}

// KnowsDeveloper reports whether the template names the role "developer". One
// that does not may silently drop such a message.
func (t *Template) KnowsDeveloper(withTools bool) bool { return t.choose(withTools).knowsDeveloper }

// ShowsLater reports whether the template shows a message of the role "system" or
// "developer" that is not the first. Others drop it silently, or refuse it.
func (t *Template) ShowsLater(role string, withTools bool) bool {
	return t.choose(withTools).showsLater[role]
}

// ShowsCalls reports whether the template writes the tool calls of past turns.
func (t *Template) ShowsCalls(withTools bool) bool { return t.choose(withTools).showsCalls }

// Source returns the text of the template for requests without tools.
func (t *Template) Source() string { return t.chat.source }

// ToolSource returns the text of the template for requests with tools, or why it cannot be used.
func (t *Template) ToolSource() (string, error) { return t.toolUse.source, t.toolUse.err }

// Literals returns the texts that the template itself can write.
func (t *Template) Literals() (literals []string) {
	for _, v := range []*variant{t.chat, t.toolUse} {
		if v.err == nil {
			literals = append(literals, v.parsed.Literals()...)
		}
	}
	return literals
}

// Input is what one rendering depends on. Its JSON reaches the template with
// the order of keys kept.
type Input struct {
	// Messages is an array of objects.
	Messages json.RawMessage
	// Tools is an array, or nil.
	Tools json.RawMessage
	// Kwargs is an object of further variables, or nil.
	Kwargs json.RawMessage
	// DefaultKwargs are such objects too. Each overrides those before it, and Kwargs overrides all.
	DefaultKwargs []json.RawMessage
	// AddGenerationPrompt asks for the opening of the assistant's turn.
	AddGenerationPrompt bool
	// ContinueFinalMessage ends the prompt where the last message's text ends.
	ContinueFinalMessage bool
	// Now is the time that strftime_now formats.
	Now time.Time
	// Untrusted, if set, rewrites each string that a user or a tool may have chosen: those of Tools, of
	// reasoning and calls, and of all messages but the system's, the developer's and the assistant's.
	Untrusted func(string) string
}

// Render returns the prompt. It holds the special tokens that the model needs,
// so encode it without adding more. When a template calls raise_exception, the
// error has its message.
func (t *Template) Render(in Input) (string, error) {
	return t.render(t.choose(len(in.Tools) > 0 && string(in.Tools) != "null"), in, limits)
}

func (t *Template) render(v *variant, in Input, limits jinja.Limits) (string, error) {
	if v.err != nil {
		return "", v.err
	}
	variables, err := t.variables(v, in)
	if err != nil {
		return "", err
	}
	text, err := v.parsed.Render(variables, limits)
	if err != nil {
		return "", fmt.Errorf("chat template: %w", err)
	}
	if in.ContinueFinalMessage {
		return cutAtFinalText(text)
	}
	return text, nil
}

func (t *Template) variables(v *variant, in Input) (map[string]any, error) {
	messages, err := parseMessages(in.Messages)
	if err != nil {
		return nil, err
	}
	tools, err := parseOptional[[]any]("tools", "an array", in.Tools)
	if err != nil {
		return nil, err
	}
	toolList, _ := tools.([]any)
	for _, adapt := range v.adaptations {
		messages = adapt(messages, toolList)
	}
	if in.Untrusted != nil {
		tools = editStrings(tools, in.Untrusted)
		for i, message := range messages {
			messages[i] = editUntrusted(message.(*jinja.Dict), in.Untrusted)
		}
	}
	if in.ContinueFinalMessage {
		tagFinalText(messages[len(messages)-1].(*jinja.Dict))
	}
	fixed := map[string]any{
		"messages":              messages,
		"tools":                 tools,
		"add_generation_prompt": in.AddGenerationPrompt,
		"raise_exception":       jinja.Func(func(message string) (string, error) { return "", errors.New(message) }),
		"strftime_now":          jinja.Func(func(format string) (string, error) { return strftime(in.Now, format) }),
	}

	variables := map[string]any{"documents": nil}
	maps.Copy(variables, t.specialTokens)
	for _, kwargs := range append(slices.Clip(in.DefaultKwargs), in.Kwargs) {
		if err := addKwargs(variables, kwargs); err != nil {
			return nil, err
		}
	}
	maps.Copy(variables, fixed)
	return variables, nil
}

// CheckKwargs returns the error that Render would for these variables.
func CheckKwargs(kwargs json.RawMessage) error { return addKwargs(map[string]any{}, kwargs) }

func addKwargs(variables map[string]any, data json.RawMessage) error {
	parsed, err := parseOptional[*jinja.Dict]("chat_template_kwargs", "an object", data)
	if parsed == nil {
		return err
	}
	for name, value := range parsed.(*jinja.Dict).All() {
		if slices.Contains(reservedNames, name) {
			return fmt.Errorf("chat_template_kwargs cannot set %q", name)
		}
		variables[name] = value
	}
	return nil
}

// parseOptional returns a T, or nil for missing or null JSON.
func parseOptional[T any](field, kind string, data json.RawMessage) (any, error) {
	if len(data) == 0 {
		return nil, nil
	}
	value, err := jinja.FromJSON(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", field, err)
	}
	if _, ok := value.(T); !ok && value != nil {
		return nil, fmt.Errorf("%s must be %s", field, kind)
	}
	return value, nil
}
