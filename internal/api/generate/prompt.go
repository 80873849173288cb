package generate

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/baton-serving/baton/internal/api/modeltext"
	"github.com/baton-serving/baton/internal/request"
)

// Prompt is one of a request's prompts, which its choices share.
type Prompt struct {
	Tokens []int32
	// Scores come with the first token of choice 0, before the other choices start.
	Scores []request.PromptLogprob
	// text is what echo shows, if that is asked for. In a completion it is empty
	// if that is to be decoded from Tokens.
	text string
}

// OpenTurn returns what echo shows of a conversation.
func (p *Prompt) OpenTurn() string { return p.text }

// Truncation says how much of a long prompt to keep.
type Truncation struct {
	// Tokens is 0 for all, and -1 for as many as leave room for the output.
	Tokens    int
	KeepStart bool
}

// keptTokens is the length to which a longer prompt is cut. It is 0 or less if none is.
func (j *Job) keptTokens() int {
	if j.Truncation.Tokens < 0 {
		return j.Model.room(max(1, j.MaxTokens))
	}
	return j.Truncation.Tokens
}

// truncate returns what the job keeps of a prompt's tokens. As in vLLM, that includes
// those that the tokenizer put before and after the text, such as BOS, if there is room.
func (j *Job) truncate(tokens []int32, before, after int) []int32 {
	keep := j.keptTokens()
	if keep <= 0 || keep >= len(tokens) {
		return tokens
	}
	if before+after > keep {
		before, after = 0, 0
	}
	if j.Truncation.KeepStart {
		before = keep - after
	}
	return slices.Concat(tokens[:before], tokens[len(tokens)-(keep-before):])
}

// checkPromptBytes spares tokenizing a text that is sure to be refused.
func (j *Job) checkPromptBytes(size int) error {
	m, keep := j.Model, j.keptTokens()
	switch {
	case size <= m.mostPromptBytes():
		return nil
	case keep <= 0 || keep > m.Limits.MaxModelLen || size > maxTokenizeBytes:
		return m.BeyondContext(size, "bytes")
	}
	// The text has more tokens than the context, so it will be cut to keep.
	return m.Limits.CheckRoom(keep, j.maxTokensAfter(keep))
}

// encodePrompt tokenizes the text that came from the field param.
func (j *Job) encodePrompt(param string, source modeltext.Prompt, addSpecial bool) (p Prompt, err error) {
	m := j.Model
	if err := m.Text.NeedTokenizer(param); err != nil {
		return p, err
	}
	if err := j.checkPromptBytes(len(source.Text)); err != nil {
		return p, err
	}
	var before, after int
	if addSpecial {
		before, after = m.Text.Tokenizer.Frame()
	}
	all := m.Text.Encode(source, addSpecial)
	p.Tokens = j.truncate(all, before, after)
	if j.Echo && len(p.Tokens) == len(all) {
		p.text = source.Text
	} else if j.Echo && before+after > 0 && before+after < len(p.Tokens) {
		kept := Prompt{Tokens: p.Tokens[before : len(p.Tokens)-after]}
		p.text, _ = kept.Spell(m.Text)
	}
	if len(p.Tokens) > m.Limits.MaxModelLen {
		// Refusing now spares tokenizing the rest of a list.
		return p, m.BeyondContext(len(p.Tokens), "tokens")
	}
	return p, nil
}

// Spell returns the prompt's text, and the character at which each token starts.
// A character that the prompt leaves unfinished belongs to the output.
func (p *Prompt) Spell(t *modeltext.Text) (text string, offsets []int) {
	offsets = make([]int, len(p.Tokens))
	if t.Tokenizer == nil {
		return "", offsets
	}
	var decoded strings.Builder
	decoder, length := t.Tokenizer.NewDecoder(nil, false), 0
	for i, token := range p.Tokens {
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
