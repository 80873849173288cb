package openai

import (
	"github.com/baton-serving/baton/internal/api/fields"
	"github.com/baton-serving/baton/internal/api/generate"
	"github.com/baton-serving/baton/internal/api/options"
)

type tokenizeReply struct {
	Count       int      `json:"count"`
	MaxModelLen int      `json:"max_model_len"`
	Tokens      []int32  `json:"tokens"`
	TokenLabels []string `json:"token_strs"`
}

// Tokenize answers /tokenize. It reads a prompt or a conversation, as the generating routes would.
func Tokenize(f *fields.Reader, model *generate.Model) (any, error) {
	f.Refuse(options.Unsupported...)
	var in generate.Input
	if f.Has("messages") {
		in, _ = readConversation(f)
	} else {
		f.Require("prompt")
		in = generate.Input{Prompts: []generate.RawPrompt{{Text: f.Text("prompt")}}, AddSpecial: f.Boolean("add_special_tokens", true)}
	}
	wantLabels := f.Boolean("return_token_strs", false)
	if err := f.Err(); err != nil {
		return nil, err
	}
	tokens, err := model.Tokenize(in)
	reply := tokenizeReply{Count: len(tokens), MaxModelLen: model.Limits.MaxModelLen, Tokens: append([]int32{}, tokens...)} // never null
	for i := 0; i < len(tokens) && wantLabels; i++ {
		reply.TokenLabels = append(reply.TokenLabels, model.Text.TokenLabel(tokens[i]))
	}
	return reply, err
}

// Detokenize answers /detokenize.
func Detokenize(f *fields.Reader, model *generate.Model) (any, error) {
	f.Require("tokens")
	tokens := f.Tokens("tokens", model.MostTokens(), model.Limits)
	f.Fail(model.Text.NeedTokenizer("tokens"))
	if err := f.Err(); err != nil {
		return nil, err
	}
	return map[string]string{"prompt": model.Text.Tokenizer.Decode(tokens, false)}, nil
}
