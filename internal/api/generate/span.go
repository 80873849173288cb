package generate

import (
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"slices"

	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/text/output"
)

// Span is successive tokens of one choice, with only what a reply shows of them. A
// stream shows spans of one token and a whole reply a span of them all, so
// the two cannot differ.
type Span struct {
	// Index is the choice's in the reply.
	Index int
	// First says that the span starts its choice.
	First bool
	// Parts are in the order in which the model wrote them.
	Parts []Part
	// Draws are kept only if the reply has token ids or logprobs.
	Draws []Draw
	// Outcome is the last token's.
	Outcome
}

// PartKind says what a Part is.
type PartKind int

// The kinds.
const (
	Content PartKind = iota
	Reasoning
	Call
)

// Part is a run of content or of reasoning, or a call.
type Part struct {
	Kind PartKind
	// Text of a call is JSON text of its arguments.
	Text []byte
	// Number counts a choice's calls from 0.
	Number int
	// ID and Name are set where a call begins.
	ID, Name string
}

// Extends reports whether p goes on with a part of the given kind that came just before it.
func (p *Part) Extends(kind PartKind) bool { return p.Kind == kind && p.Name == "" }

// Draw is one token.
type Draw struct {
	Token   int32
	Logprob float32
	Top     []request.TokenLogprob
	// Offset is how many characters were decoded before it.
	Offset int
}

// Joined returns all of the span's content, or all of its reasoning.
func (s *Span) Joined(kind PartKind) string {
	var text []byte
	for i := range s.Parts {
		if part := &s.Parts[i]; part.Kind == kind && text == nil {
			text = slices.Clip(part.Text)
		} else if part.Kind == kind {
			text = append(text, part.Text...)
		}
	}
	return string(text)
}

var partKinds = [...]PartKind{output.Content: Content, output.Reasoning: Reasoning, output.Call: Call, output.Arguments: Call}

func (s *Span) add(j *Job, p *piece) {
	s.Index, s.First, s.Outcome = p.index, s.First || p.first, p.Outcome
	for _, delta := range p.deltas {
		kind := partKinds[delta.Kind]
		if delta.Kind == output.Call {
			part := s.begin(kind, delta.Index)
			part.ID, part.Name = j.callID(p.index, delta.Index), delta.Text
			continue
		}
		if len(s.Parts) == 0 || s.Parts[len(s.Parts)-1].Kind != kind {
			s.begin(kind, delta.Index)
		}
		last := &s.Parts[len(s.Parts)-1]
		last.Text = append(last.Text, delta.Text...)
	}
	if j.ReturnTokenIDs || j.Sampling.Logprobs {
		s.Draws = append(s.Draws, Draw{p.event.Token, p.event.Logprob, p.event.Top, p.offset})
	}
}

// begin adds a part, with the buffer of one that was cleared.
func (s *Span) begin(kind PartKind, number int) *Part {
	s.Parts = slices.Grow(s.Parts, 1)[:len(s.Parts)+1]
	part := &s.Parts[len(s.Parts)-1]
	*part = Part{Kind: kind, Number: number, Text: part.Text[:0]}
	return part
}

// clear keeps the span's buffers.
func (s *Span) clear() { *s = Span{Parts: s.Parts[:0], Draws: s.Draws[:0]} }

// callID is the same wherever the request is served. The prompt's length keeps
// turns apart for a client that gives a whole conversation one id.
func (j *Job) callID(choice, index int) string {
	// The id comes back in the next turn, where Mistral's templates refuse any
	// but nine letters and digits.
	const length = 9
	sum := sha256.Sum256(fmt.Append(nil, j.ID, " ", len(j.Prompts[0].Tokens), choice, index))
	return base32.StdEncoding.EncodeToString(sum[:])[:length]
}
