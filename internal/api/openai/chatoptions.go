package openai

import (
	"encoding/json"
	"fmt"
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

// ChatOptions are an operator's choices of how a conversation becomes a prompt.
// The zero value is the default.
type ChatOptions struct {
	// ContentFormat is the form in which the template gets a message's content.
	ContentFormat string `json:"content_format,omitzero"`
	// TrustControlTokens lets users and tools spell the tokens that structure a chat.
	TrustControlTokens bool `json:"trust_control_tokens,omitzero"`
}

// Validate names a choice that does not exist.
func (o ChatOptions) Validate() error {
	switch o.ContentFormat {
	case "", autoFormat, stringFormat, openAIFormat:
		return nil
	}
	return fmt.Errorf("--chat-template-content-format must be auto, string or openai, got %q", o.ContentFormat)
}

// AddTo puts the options among the files that [LoadText] takes.
func (o ChatOptions) AddTo(files map[string][]byte) (err error) {
	if o.ContentFormat == autoFormat {
		o.ContentFormat = ""
	}
	if o != (ChatOptions{}) {
		files[chatOptionsFile], err = json.Marshal(o)
	}
	return err
}
