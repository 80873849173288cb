package openai

import (
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/baton-serving/baton/internal/request"
)

// prompt is one of a request's prompts, which its n choices share.
type prompt struct {
	tokens []int32
	// text is what echo shows, if that is asked for. In a completion it is empty
	// if that is to be decoded from tokens.
	text string
	// scores come with the first token of choice 0, before the other choices start.
	scores []request.PromptLogprob
	// ranked and echoed are scores as a reply shows them, made once for all n choices.
	ranked []map[int32]rankedLogprob
	echoed *completionChoice
}

// truncation says how much of a long prompt to keep.
type truncation struct {
	// tokens is 0 for all, and -1 for as many as leave room for the output.
	tokens    int
	keepStart bool
}

func readTruncation(f *fields) truncation {
	const name = "truncate_prompt_tokens"
	t := truncation{tokens: int(f.integer(name, 0, -1, math.MaxInt32))}
	if f.has(name) && t.tokens == 0 {
		f.invalid(name, "must be -1, or 1 or more")
	}
	side := f.text("truncation_side")
	t.keepStart = side == "right"
	if side != "" && side != "left" && side != "right" {
		f.invalid("truncation_side", `must be "left" or "right"`)
	}
	return t
}

// keptTokens is the length to which a longer prompt is cut. It is 0 or less if none is.
func (j *job) keptTokens() int {
	if j.truncation.tokens < 0 {
		return j.model.room(max(1, j.maxTokens))
	}
	return j.truncation.tokens
}

// truncate returns what the job keeps of a prompt's tokens. As in vLLM, that includes
// those that the tokenizer put before and after the text, such as BOS, if there is room.
func (j *job) truncate(tokens []int32, before, after int) []int32 {
	keep := j.keptTokens()
	if keep <= 0 || keep >= len(tokens) {
		return tokens
	}
	if before+after > keep {
		before, after = 0, 0
	}
	if j.truncation.keepStart {
		before = keep - after
	}
	return slices.Concat(tokens[:before], tokens[len(tokens)-(keep-before):])
}

// mostPromptTokens bounds a prompt as it is sent, before any truncation.
func (j *job) mostPromptTokens() int {
	if j.truncation.tokens != 0 {
		return max(maxDetokenizeTokens, j.model.Limits.MaxModelLen)
	}
	return j.model.Limits.MaxModelLen
}

// checkPromptBytes spares tokenizing a text that is sure to be refused.
func (j *job) checkPromptBytes(size int) error {
	m, keep := j.model, j.keptTokens()
	switch {
	case size <= m.mostPromptBytes():
		return nil
	case keep <= 0 || keep > m.Limits.MaxModelLen || size > maxTokenizeBytes:
		return m.beyondContext(size, "bytes")
	}
	// The text has more tokens than the context, so it will be cut to keep.
	return m.Limits.CheckRoom(keep, j.maxTokensAfter(keep))
}

// encodePrompt tokenizes the text that came from the field param.
func (j *job) encodePrompt(f *fields, param string, source promptText, addSpecial bool) prompt {
	m, text := j.model, source.text
	f.fail(m.Text.needTokenizer(param))
	if f.err() != nil {
		return prompt{}
	}
	f.fail(j.checkPromptBytes(len(text)))
	if f.err() != nil {
		return prompt{}
	}
	var before, after int
	if addSpecial {
		before, after = m.Text.tokenizer.Frame()
	}
	all := source.encode(m.Text, addSpecial)
	p := prompt{tokens: j.truncate(all, before, after)}
	if j.echo && len(p.tokens) == len(all) {
		p.text = text
	} else if j.echo && before+after > 0 && before+after < len(p.tokens) {
		kept := prompt{tokens: p.tokens[before : len(p.tokens)-after]}
		p.text, _ = kept.spell(m.Text)
	}
	if len(p.tokens) > m.Limits.MaxModelLen {
		// Refusing now spares tokenizing the rest of a list.
		f.fail(m.beyondContext(len(p.tokens), "tokens"))
	}
	return p
}

// spell returns the prompt's text, and the character at which each token starts.
// A character that the prompt leaves unfinished belongs to the output.
func (p *prompt) spell(t *Text) (text string, offsets []int) {
	offsets = make([]int, len(p.tokens))
	if t.tokenizer == nil {
		return "", offsets
	}
	var decoded strings.Builder
	decoder, length := t.tokenizer.NewDecoder(nil, false), 0
	for i, token := range p.tokens {
		part := decoder.Push(token)
		decoded.WriteString(part)
		offsets[i], length = length, length+utf8.RuneCountInString(part)
	}
	if p.text == "" {
		return decoded.String(), offsets
	}
	// The client's text lacks what the tokenizer put before it, such as BOS.
	added := utf8.RuneCountInString(decoded.String()[:max(0, strings.LastIndex(decoded.String(), p.text))])
	length = utf8.RuneCountInString(p.text)
	for i := range offsets {
		offsets[i] = max(0, min(offsets[i]-added, length))
	}
	return p.text, offsets
}

// rankedLogprob is an entry of prompt_logprobs.
type rankedLogprob struct {
	Logprob float32 `json:"logprob"`
	Rank    int     `json:"rank"`
	Token   string  `json:"decoded_token"`
}

// promptLogprobsFor returns prompt_logprobs for the choice at index, if the reply
// has them. The first entry is null.
func (j *job) promptLogprobsFor(index int) []map[int32]rankedLogprob {
	if j.promptLogprobs == nil || j.stream {
		return nil
	}
	p, text := j.promptOf(index), j.model.Text
	if p.ranked != nil {
		return p.ranked
	}
	p.ranked = make([]map[int32]rankedLogprob, len(p.tokens))
	for i, score := range p.scores {
		token := p.tokens[i+1]
		entry := map[int32]rankedLogprob{token: {score.Logprob, score.Rank, text.tokenLabel(token)}}
		for place, other := range score.Top {
			entry[other.Token] = rankedLogprob{other.Logprob, place + 1, text.tokenLabel(other.Token)}
		}
		p.ranked[i+1] = entry
	}
	return p.ranked
}
