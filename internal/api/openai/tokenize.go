package openai

import (
	"net/http"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/request"
)

// mostPromptBytes is the size beyond which no text can fit the context.
func (m *Model) mostPromptBytes() int {
	return m.Limits.MaxModelLen * m.Text.tokenizer.MaxTokenBytes()
}

// mostTokenizeBytes bounds a text that may be cut, or is only counted.
func (m *Model) mostTokenizeBytes() int {
	if m.Text.tokenizer == nil {
		return 0
	}
	return max(maxTokenizeBytes, m.mostPromptBytes())
}

// beyondContext is worded like Limits.Check, because clients match on it.
func (m *Model) beyondContext(size int, unit request.Loggable) error {
	return request.Invalid(request.ContextParam, "this model's maximum context length is %d tokens, but the prompt has %d %s",
		m.Limits.MaxModelLen, size, unit)
}

type tokenizeReply struct {
	Count       int      `json:"count"`
	MaxModelLen int      `json:"max_model_len"`
	Tokens      []int32  `json:"tokens"`
	TokenLabels []string `json:"token_strs"`
}

func tokenize(body *fields, model *Model) (any, error) {
	source, addSpecial := readTextToTokenize(body, model)
	wantLabels := body.boolean("return_token_strs", false)
	if err := body.err(); err != nil {
		return nil, err
	}
	tokens := append([]int32{}, source.encode(model.Text, addSpecial)...) // never null
	reply := tokenizeReply{Count: len(tokens), MaxModelLen: model.Limits.MaxModelLen, Tokens: tokens}
	if wantLabels && len(tokens) > 0 {
		reply.TokenLabels = make([]string, len(tokens))
		for i, token := range tokens {
			reply.TokenLabels[i] = model.Text.tokenLabel(token)
		}
	}
	return reply, nil
}

// readTextToTokenize reads a prompt or a conversation, as the generating endpoints would.
func readTextToTokenize(f *fields, model *Model) (source promptText, addSpecial bool) {
	refuseUnsupported(f, unsupportedFields...)
	param := "prompt"
	if f.has("messages") {
		param, source = "messages", readConversation(f).render(f, model.Text, model.mostTokenizeBytes())
	} else {
		f.require(param)
		source.text = f.text(param)
	}
	f.fail(model.Text.needTokenizer(param))
	if limit := model.mostTokenizeBytes(); len(source.text) > limit {
		f.invalid(param, "has %d bytes; the limit is %d", len(source.text), limit)
	}
	return source, f.boolean("add_special_tokens", param == "prompt")
}

// tokenizerInfo gives the special tokens by their names in tokenizer_config.json.
// lm-eval needs eos_token before it will tokenize here.
func (s *server) tokenizerInfo(x *exchange.Exchange) error {
	model, err := s.findModel(x.Request.URL.Query().Get("model"))
	if err != nil {
		return err
	}
	if err := model.Text.needTokenizer("model"); err != nil {
		return err
	}
	return x.SendJSON(http.StatusOK, model.Text.tokenizerInfo)
}

func detokenize(body *fields, model *Model) (any, error) {
	body.require("tokens")
	tokens := body.tokens("tokens", max(maxDetokenizeTokens, model.Limits.MaxModelLen), model.Limits)
	body.fail(model.Text.needTokenizer("tokens"))
	if err := body.err(); err != nil {
		return nil, err
	}
	return map[string]string{"prompt": model.Text.tokenizer.Decode(tokens, false)}, nil
}
