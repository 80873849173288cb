package openai

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/baton-serving/baton/internal/api/fields"
	"github.com/baton-serving/baton/internal/api/generate"
	"github.com/baton-serving/baton/internal/api/modeltext"
	"github.com/baton-serving/baton/internal/request"
)

const maxPrompts = 2048

// Only a chat has a format for these.
var unsupportedCompletionFields = []fields.Unsupported{
	fields.Only("continue_final_message", false),
	fields.Only("reasoning_effort"),
	fields.Only("thinking_token_budget", -1.0),
	fields.Only("tool_choice", "none", "auto"),
	fields.Only("tools", fields.EmptyArray),
}

// ReadCompletion reads a body of /v1/completions.
func ReadCompletion(f *fields.Reader, header http.Header, model *generate.Model) (generate.Request, generate.Encoder) {
	req, shared := readShared(f, header, model)
	req.IDPrefix = "cmpl-"
	req.DefaultMaxTokens = 16 // in vLLM too, whatever the model says
	req.Sampling.Logprobs, req.Sampling.TopLogprobs = f.Has("logprobs"), int(f.Integer("logprobs", 0, 0, request.MaxTopLogprobs))
	readMaxTokens(f, &req, req.Echo)
	readPromptLogprobs(f, &req, true)
	f.Refuse(unsupportedCompletionFields...)

	mostTokens := model.Limits.MaxModelLen
	if req.Truncation.Tokens != 0 {
		mostTokens = model.MostTokens()
	}
	req.Input = generate.Input{Prompts: readPrompts(f, model, mostTokens), AddSpecial: f.Boolean("add_special_tokens", true)}

	e := &completionEncoder{encoder: shared}
	e.object, e.chunkObject, e.addChoice = "text_completion", "text_completion", e.add
	return req, e
}

// readPrompts reads a text, an array of token ids, or an array of those.
func readPrompts(f *fields.Reader, model *generate.Model, mostTokens int) (prompts []generate.RawPrompt) {
	f.Require("prompt")
	items := []json.RawMessage{f.Raw("prompt")}
	if isPromptList(items[0]) {
		items = f.List("prompt", maxPrompts)
	}
	for _, raw := range items {
		switch kind := fields.KindOf(raw); {
		case f.Err() != nil:
			return nil
		case kind == fields.String:
			prompts = append(prompts, generate.RawPrompt{Text: f.AsText("prompt", raw)})
		case kind != fields.Array:
			f.Invalid("prompt", "must be a string, an array of token ids or an array of those, not %s", kind)
		case fields.CountTokens(raw) > mostTokens:
			f.Fail(model.BeyondContext(fields.CountTokens(raw), "tokens"))
		default:
			prompts = append(prompts, generate.RawPrompt{Tokens: f.AsTokens("prompt", raw, model.Limits)})
		}
	}
	return prompts
}

func isPromptList(raw json.RawMessage) bool {
	if fields.KindOf(raw) != fields.Array {
		return false
	}
	first := fields.KindOf(bytes.TrimSpace(raw[1:]))
	return first == fields.String || first == fields.Array
}

type completionEncoder struct {
	*encoder
	echoes map[*generate.Prompt]*completionChoice
}

type completionChoice struct {
	Text string `json:"text"`
	choiceCommon
	Logprobs       *completionLogprobs       `json:"logprobs"`
	PromptTokenIDs []int32                   `json:"prompt_token_ids,omitempty"`
	PromptLogprobs []map[int32]rankedLogprob `json:"prompt_logprobs,omitempty"`
}

type completionLogprobs struct {
	Tokens        []string             `json:"tokens"`
	TokenLogprobs []*float32           `json:"token_logprobs"`
	TopLogprobs   []map[string]float32 `json:"top_logprobs"`
	TextOffset    []int                `json:"text_offset"`
}

func (e *completionEncoder) add(to *envelope, r *generate.Reply, s *generate.Span) {
	c := completionChoice{
		choiceCommon:   newChoiceCommon(r, s),
		PromptTokenIDs: promptTokenIDs(r, s),
		PromptLogprobs: e.promptLogprobs(r, s.Index),
	}
	if r.Sampling.Logprobs {
		c.Logprobs = new(completionLogprobs)
	}
	if r.Echo && s.First {
		c.startWith(oncePerPrompt(&e.echoes, r.PromptOf(s.Index), func(p *generate.Prompt) *completionChoice { return newEcho(r, p) }))
	}
	if !r.EchoOnly {
		c.Text += s.Joined(generate.Content)
		for i := 0; i < len(s.Draws) && c.Logprobs != nil; i++ {
			d := &s.Draws[i]
			c.Logprobs.add(r.Model.Text, d.Token, d.Offset, &d.Logprob, d.Top)
		}
	}
	to.Choices = append(to.Choices, c)
}

func (c *completionChoice) startWith(echo *completionChoice) {
	c.Text = echo.Text
	if c.Logprobs != nil {
		l := echo.Logprobs
		// Clipped, so that each choice appends to lists of its own.
		*c.Logprobs = completionLogprobs{slices.Clip(l.Tokens), slices.Clip(l.TokenLogprobs), slices.Clip(l.TopLogprobs), slices.Clip(l.TextOffset)}
	}
}

func newEcho(r *generate.Reply, p *generate.Prompt) *completionChoice {
	c := new(completionChoice)
	text, offsets := p.Spell(r.Model.Text)
	if !r.ReturnTokenIDs { // as in vLLM, the ids then stand for the prompt
		c.Text = text
	}
	if !r.Sampling.Logprobs {
		return c
	}
	c.Logprobs = new(completionLogprobs)
	c.Logprobs.add(r.Model.Text, p.Tokens[0], 0, nil, nil)
	for i, score := range p.Scores {
		top := score.Top[:min(len(score.Top), r.Sampling.TopLogprobs)]
		c.Logprobs.add(r.Model.Text, p.Tokens[i+1], offsets[i+1], &score.Logprob, top)
	}
	return c
}

// add lists a token. Its logprob is nil if it is the first of a prompt.
func (l *completionLogprobs) add(text *modeltext.Text, token int32, offset int, logprob *float32, others []request.TokenLogprob) {
	label := text.TokenLabel(token)
	var top map[string]float32
	if logprob != nil {
		// The token itself is always listed. Where tokens share a label it keeps the
		// entry, and after it the likeliest.
		top = map[string]float32{label: *logprob}
	}
	for _, other := range others {
		otherLabel := text.TokenLabel(other.Token)
		if _, taken := top[otherLabel]; !taken {
			top[otherLabel] = other.Logprob
		}
	}
	l.Tokens = append(l.Tokens, label)
	l.TokenLogprobs = append(l.TokenLogprobs, logprob)
	l.TopLogprobs = append(l.TopLogprobs, top)
	l.TextOffset = append(l.TextOffset, offset)
}
