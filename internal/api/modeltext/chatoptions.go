package modeltext

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/baton-serving/baton/internal/text/chattemplate"
	"github.com/baton-serving/baton/internal/text/output"
)

// chatOptionsFile is no part of a model's folder. It travels with the files that
// are, so that a proxy makes the prompt that its worker would.
const chatOptionsFile = "baton/chat_options.json"

// The values of [ChatOptions.ContentFormat], which are vLLM's.
const (
	autoFormat   = "auto"
	stringFormat = "string"
	openAIFormat = "openai"
)

// ChatOptions are an operator's choices of how a conversation becomes a prompt, and an output a reply.
// The zero value is the default.
type ChatOptions struct {
	// ContentFormat is the form in which the template gets a message's content.
	ContentFormat string `json:"content_format,omitzero"`
	// TrustControlTokens lets users and tools spell the tokens that structure a chat.
	TrustControlTokens bool `json:"trust_control_tokens,omitzero"`
	// ReasoningParser and ToolParser name formats as vLLM does. If empty, they are detected from the template.
	ReasoningParser string `json:"reasoning_parser,omitzero"`
	ToolParser      string `json:"tool_parser,omitzero"`
	// DefaultKwargs is a JSON object of variables for the template, which a request may override.
	DefaultKwargs string `json:"default_kwargs,omitzero"`
	// MaxNewTokens, if set, cuts the length that any request asks for.
	MaxNewTokens int `json:"max_new_tokens,omitzero"`
}

func (o ChatOptions) parsers() output.Parsers {
	return output.Parsers{Reasoning: o.ReasoningParser, Tools: o.ToolParser}
}

// Validate names a choice that does not exist.
func (o ChatOptions) Validate() error {
	if !slices.Contains([]string{"", autoFormat, stringFormat, openAIFormat}, o.ContentFormat) {
		return fmt.Errorf("--chat-template-content-format must be auto, string or openai, got %q", o.ContentFormat)
	}
	if err := chattemplate.CheckKwargs([]byte(o.DefaultKwargs)); err != nil {
		return fmt.Errorf("--default-chat-template-kwargs: %w", err)
	}
	return o.parsers().Validate()
}

// AddTo puts the options among the files that [Load] takes.
func (o ChatOptions) AddTo(files map[string][]byte) (err error) {
	if o.ContentFormat == autoFormat {
		o.ContentFormat = ""
	}
	if o != (ChatOptions{}) {
		files[chatOptionsFile], err = json.Marshal(o)
	}
	return err
}
