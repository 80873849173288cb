package openai

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/baton-serving/baton/internal/request"
)

var completions = &api{
	idPrefix:         "cmpl-",
	object:           "text_completion",
	chunkObject:      "text_completion",
	defaultMaxTokens: func(*Text) int { return 16 }, // in vLLM too, whatever the model says
	echoesPrompt:     true,
	readLogprobs:     readCompletionLogprobs,
	readTools:        refuseTools,
	readPrompts:      readCompletionPrompts,
	addChoice:        addCompletionChoice,
}

func readCompletionLogprobs(f *fields) (wanted bool, top int) {
	return f.has("logprobs"), int(f.integer("logprobs", 0, 0, request.MaxTopLogprobs))
}

func refuseTools(f *fields, _ *Text) toolUse {
	refuseUnsupported(f, unsupportedCompletionFields...)
	return toolUse{}
}

// readCompletionPrompts reads a text, an array of token ids, or an array of those.
func readCompletionPrompts(f *fields, j *job) []prompt {
	f.require("prompt")
	addSpecial := f.boolean("add_special_tokens", true)
	items := []json.RawMessage{f.values["prompt"]}
	if isPromptList(items[0]) {
		items = f.list("prompt", maxPrompts)
	}
	var prompts []prompt
	for _, item := range items {
		if f.err() != nil {
			return nil
		}
		prompts = append(prompts, readPrompt(f, item, j, addSpecial))
	}
	return prompts
}

func isPromptList(raw json.RawMessage) bool {
	if kindOf(raw) != jsonArray {
		return false
	}
	first := kindOf(bytes.TrimSpace(raw[1:]))
	return first == jsonString || first == jsonArray
}

func readPrompt(f *fields, raw json.RawMessage, j *job, addSpecial bool) prompt {
	switch kind := kindOf(raw); {
	case kind == jsonString:
		return j.encodePrompt(f, "prompt", promptText{text: f.asText("prompt", raw)}, addSpecial)
	case kind != jsonArray:
		f.invalid("prompt", "must be a string, an array of token ids or an array of those, not %s", kind)
	case countTokens(raw) > j.mostPromptTokens():
		f.fail(j.model.beyondContext(countTokens(raw), "tokens"))
	default:
		return prompt{tokens: j.truncate(f.asTokens("prompt", raw, j.model.Limits), 0, 0)}
	}
	return prompt{}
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

func addCompletionChoice(e *envelope, j *job, s *span) {
	c := completionChoice{
		choiceCommon:   newChoiceCommon(j, s),
		PromptTokenIDs: j.promptTokenIDs(s),
		PromptLogprobs: j.promptLogprobsFor(s.index),
	}
	if j.sampling.Logprobs {
		c.Logprobs = new(completionLogprobs)
	}
	if j.echo && s.first {
		c.addEcho(j, j.promptOf(s.index))
	}
	if !j.echoOnly {
		c.Text += string(s.text)
		for i := 0; i < len(s.draws) && c.Logprobs != nil; i++ {
			d := &s.draws[i]
			c.Logprobs.add(j.model.Text, d.token, d.offset, &d.logprob, d.top)
		}
	}
	e.Choices = append(e.Choices, c)
}

func (c *completionChoice) addEcho(j *job, p *prompt) {
	if p.echoed == nil {
		p.echoed = newEcho(j, p)
	}
	c.Text = p.echoed.Text
	if c.Logprobs != nil {
		l := p.echoed.Logprobs
		// Clipped, so that each choice appends to lists of its own.
		*c.Logprobs = completionLogprobs{slices.Clip(l.Tokens), slices.Clip(l.TokenLogprobs), slices.Clip(l.TopLogprobs), slices.Clip(l.TextOffset)}
	}
}

func newEcho(j *job, p *prompt) *completionChoice {
	c := new(completionChoice)
	text, offsets := p.spell(j.model.Text)
	if !j.returnTokenIDs { // as in vLLM, the ids then stand for the prompt
		c.Text = text
	}
	if !j.sampling.Logprobs {
		return c
	}
	c.Logprobs = new(completionLogprobs)
	c.Logprobs.add(j.model.Text, p.tokens[0], 0, nil, nil)
	for i, score := range p.scores {
		top := score.Top[:min(len(score.Top), j.sampling.TopLogprobs)]
		c.Logprobs.add(j.model.Text, p.tokens[i+1], offsets[i+1], &score.Logprob, top)
	}
	return c
}

// add lists a token. Its logprob is nil if it is the first of a prompt.
func (l *completionLogprobs) add(text *Text, token int32, offset int, logprob *float32, others []request.TokenLogprob) {
	label := text.tokenLabel(token)
	var top map[string]float32
	if logprob != nil {
		// The token itself is always listed. Where tokens share a label it keeps the
		// entry, and after it the likeliest.
		top = map[string]float32{label: *logprob}
	}
	for _, other := range others {
		otherLabel := text.tokenLabel(other.Token)
		if _, taken := top[otherLabel]; !taken {
			top[otherLabel] = other.Logprob
		}
	}
	l.Tokens = append(l.Tokens, label)
	l.TokenLogprobs = append(l.TokenLogprobs, logprob)
	l.TopLogprobs = append(l.TopLogprobs, top)
	l.TextOffset = append(l.TextOffset, offset)
}
