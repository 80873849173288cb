package openai

import (
	"slices"
	"unicode/utf8"

	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/text/tokenizer"
	"github.com/baton-serving/baton/internal/text/toolcall"
)

// piece is one token of one choice, ready for the client.
type piece struct {
	index int // of the choice in the reply
	first bool
	event request.Event
	// text is what this token releases; it may be empty, or end earlier tokens' text.
	text string
	// deltas are text again, as content and calls, if the model may call tools.
	deltas []toolcall.Delta
	// called says that a call has begun, here or before.
	called bool
	// offset is how many characters were decoded before this token.
	offset int
	finish request.FinishReason
	// stopReason is the stop string or the client's stop token that ended the choice.
	stopReason any
}

// choice turns one stream's events into pieces.
type choice struct {
	job     *job
	index   int
	request *request.Request
	decoder *tokenizer.Decoder // nil if the model has no tokenizer
	stops   stopScanner
	calls   *toolcall.Parser // nil if the model may call no tool
	started bool
	decoded int
}

func newChoice(j *job, index int) *choice {
	c := &choice{job: j, index: index, request: j.requests[index]}
	c.stops = stopScanner{stops: j.stopStrings, includeStop: j.includeStop}
	if t := j.model.Text.tokenizer; t != nil {
		c.decoder = t.NewDecoder(c.request.Prompt, j.skipSpecial)
		if j.format.spec != "" {
			c.decoder.Detach() // the grammar has allowed the output's own bytes, whatever came before
		}
	}
	if len(j.tools.functions) > 0 {
		c.calls = j.model.Text.toolFormat.NewParser()
	}
	if j.echo && j.api.echoesPrompt && j.sampling.Logprobs {
		echoed, _ := j.promptOf(index).spell(j.model.Text)
		c.decoded = utf8.RuneCountInString(echoed)
	}
	return c
}

func (c *choice) push(event request.Event) piece {
	p := c.spell(event)
	if c.calls != nil {
		p.deltas = slices.Clone(c.calls.Push(p.text))
		if p.finish != request.NotFinished {
			p.deltas = append(p.deltas, c.calls.Flush()...)
		}
		p.called = c.calls.Calls() > 0
	}
	return p
}

// spell finds the text that a token releases, and whether that ends the choice.
func (c *choice) spell(event request.Event) piece {
	p := piece{index: c.index, first: !c.started, event: event, offset: c.decoded, finish: event.Finish}
	c.started = true
	if c.job.echoOnly {
		p.finish = request.FinishLength
		return p
	}
	text := c.decode(event)
	c.decoded += utf8.RuneCountInString(text)

	var stop string
	if p.text, stop = c.stops.push(text, c.job.skippedText(event.Token), event.Position >= c.job.minTokens); stop != "" {
		p.finish, p.stopReason = request.FinishStop, stop
		return p
	}
	if event.Finish != request.NotFinished {
		p.text += c.stops.flush()
	}
	if event.Finish == request.FinishStop && !slices.Contains(c.job.model.Text.eos, event.Token) {
		p.stopReason = event.Token
	}
	return p
}

func (c *choice) decode(event request.Event) (text string) {
	if c.decoder == nil {
		return ""
	}
	// A stop token is counted but, like a stop string, shown only on request.
	if event.Finish != request.FinishStop || c.job.includeStop {
		text = c.decoder.Push(event.Token)
	}
	if event.Finish != request.NotFinished {
		text += c.decoder.Flush()
	}
	return text
}
