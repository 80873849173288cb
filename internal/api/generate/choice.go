package generate

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/text/output"
	"github.com/baton-serving/baton/internal/text/tokenizer"
)

// piece is one token of one choice, ready for the client.
type piece struct {
	index int // of the choice in the reply
	first bool
	event request.Event
	// deltas are what this token releases: nothing, or text that may include earlier tokens'. They last until the next token.
	deltas []output.Delta
	// reasons says that the token is part of the reasoning, or marks its start or end.
	reasons bool
	// offset is how many characters were decoded before this token.
	offset int
	Outcome
}

// Outcome is how a choice stands after a token.
type Outcome struct {
	Finish request.FinishReason
	// StopReason is the stop string or the client's stop token that ended the choice.
	StopReason any
	// Called says that a call has begun.
	Called bool
}

// AwaitsTools reports whether the model has ended its turn with calls, none of them cut short.
func (o Outcome) AwaitsTools() bool {
	return o.Called && o.Finish == request.FinishStop && o.StopReason == nil
}

// choice turns one stream's events into pieces.
type choice struct {
	job     *Job
	index   int
	request *request.Request
	decoder *tokenizer.Decoder // nil if the model has no tokenizer
	stops   stopScanner
	parser  *output.Parser // nil if all text is content
	deltas  []output.Delta
	started bool
	decoded int
}

func newChoice(j *Job, index int) *choice {
	c, text := &choice{job: j, index: index, request: j.requests[index]}, j.Model.Text
	c.stops = stopScanner{stops: j.StopStrings, includeStop: j.IncludeStop}
	if j.plan != nil {
		c.parser = j.plan.NewParser()
	}
	if text.Tokenizer != nil {
		c.decoder = text.Tokenizer.NewDecoder(c.request.Prompt, j.SkipSpecial)
		if j.grammar != "" {
			c.decoder.Detach() // the grammar has allowed the output's own bytes, whatever came before
		}
		if j.grammar != "" || c.parser != nil {
			c.decoder.Keep(text.Markers)
		}
	}
	if j.Echo && !j.chat && j.Sampling.Logprobs {
		echoed, _ := j.PromptOf(index).Spell(text)
		c.decoded = utf8.RuneCountInString(echoed)
	}
	return c
}

func (c *choice) push(event request.Event) piece {
	p := piece{index: c.index, first: !c.started, event: event, offset: c.decoded, Outcome: Outcome{Finish: event.Finish}}
	c.started = true
	if c.job.EchoOnly {
		p.Finish = request.FinishLength
		return p
	}
	text := c.spell(&p)
	c.deltas = c.deltas[:0]
	if c.parser != nil {
		c.parse(&p, text)
	} else if text != "" {
		c.deltas = append(c.deltas, output.Delta{Kind: output.Content, Text: text})
	}
	p.deltas = c.deltas
	return p
}

// spell returns the text that a token releases, and notes whether that ends the choice.
func (c *choice) spell(p *piece) string {
	event := p.event
	decoded := c.decode(event)
	c.decoded += utf8.RuneCountInString(decoded)

	text, stop := c.stops.push(decoded, c.skippedText(event.Token), event.Position >= c.job.MinTokens)
	if stop != "" {
		p.Finish, p.StopReason = request.FinishStop, stop
		return text
	}
	if event.Finish != request.NotFinished {
		text += c.stops.flush()
	}
	if event.Finish == request.FinishStop && !slices.Contains(c.job.Model.Text.EOS, event.Token) {
		p.StopReason = event.Token
	}
	return text
}

func (c *choice) decode(event request.Event) (text string) {
	if c.decoder == nil {
		return ""
	}
	// A stop token is counted but, like a stop string, shown only on request.
	if event.Finish != request.FinishStop || c.job.IncludeStop {
		text = c.decoder.Push(event.Token)
	}
	if event.Finish != request.NotFinished {
		text += c.decoder.Flush()
	}
	return text
}

// skippedText returns the text of a token that the reply leaves out for being special.
func (c *choice) skippedText(token int32) string {
	if len(c.job.StopStrings) > 0 && c.decoder.Skips(token) && !slices.Contains(c.job.StopTokens, token) {
		return strings.TrimSpace(string(c.job.Model.Text.TokenBytes(token)))
	}
	return ""
}

func (c *choice) parse(p *piece, text string) {
	p.reasons = c.parser.InReasoning()
	c.deltas = append(c.deltas, c.parser.Push(text)...)
	p.reasons = p.reasons || c.parser.InReasoning()
	if p.Finish != request.NotFinished {
		c.deltas = append(c.deltas, c.parser.Flush()...)
	}
	p.Called = c.parser.Calls() > 0
	p.reasons = p.reasons || slices.ContainsFunc(c.deltas, func(d output.Delta) bool { return d.Kind == output.Reasoning })
	c.deltas = slices.DeleteFunc(c.deltas, func(d output.Delta) bool {
		isCall := d.Kind == output.Call || d.Kind == output.Arguments
		return isCall && d.Index > 0 && c.job.Tools.Single || d.Kind == output.Reasoning && c.job.HideReasoning
	})
}
