package openai

import (
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/text/toolcall"
)

// span is successive pieces of one choice, with only what a reply shows of them. A
// streamed chunk shows a span of one piece and a plain reply a span of them all, so
// the two cannot differ.
type span struct {
	index int
	// first says that the span starts its choice.
	first bool
	text  []byte
	// draws are kept only if the reply has token ids or logprobs.
	draws  []draw
	deltas []toolcall.Delta
	// These are the last piece's.
	called     bool
	finish     request.FinishReason
	stopReason any
}

type draw struct {
	token   int32
	logprob float32
	top     []request.TokenLogprob
	offset  int
}

func (s *span) add(j *job, p *piece) {
	s.index, s.first = p.index, s.first || p.first
	s.text = append(s.text, p.text...)
	s.deltas = append(s.deltas, p.deltas...)
	if j.returnTokenIDs || j.sampling.Logprobs {
		s.draws = append(s.draws, draw{p.event.Token, p.event.Logprob, p.event.Top, p.offset})
	}
	s.called, s.finish, s.stopReason = p.called, p.finish, p.stopReason
}

// clear keeps the span's buffers.
func (s *span) clear() { *s = span{text: s.text[:0], draws: s.draws[:0], deltas: s.deltas[:0]} }
