package output

import "unicode/utf8"

// Parser splits one streamed output into reasoning, content and calls. The joined
// result does not depend on how the text was cut, and takes time linear in its length.
//
// A call begins once its name is known and its arguments start. Text that never
// gets that far is content, tags and all. After that the arguments are passed on
// as they come, so those of an output that was cut off are unfinished JSON.
type Parser struct {
	out   *sink
	first stage
	// unfinished is the start of a character that the next text completes.
	unfinished string
}

// A stage reads an output byte by byte, and writes to the sink or to the next stage.
type stage interface {
	read(b byte)
	// flush ends the output.
	flush()
}

// Push takes the next text and returns what is now certain, which may be nothing.
func (p *Parser) Push(text string) []Delta {
	text, p.unfinished = cutUnfinished(p.unfinished + text)
	feed(p.first, []byte(text))
	return p.out.take()
}

// Flush ends the output and returns what was held back.
func (p *Parser) Flush() []Delta {
	feed(p.first, []byte(p.unfinished))
	p.first.flush()
	p.first, p.unfinished = contentStage{p.out}, ""
	return p.out.take()
}

// Calls returns how many calls have begun.
func (p *Parser) Calls() int { return p.out.calls }

// InReasoning reports whether reasoning has been opened and not yet closed.
func (p *Parser) InReasoning() bool { return p.out.inReasoning }

func cutUnfinished(text string) (whole, unfinished string) {
	for start := len(text) - 1; start >= max(0, len(text)-utf8.UTFMax); start-- {
		if !utf8.FullRuneInString(text[start:]) {
			return text[:start], text[start:]
		}
	}
	return text, ""
}

func feed(s stage, text []byte) {
	for _, b := range text {
		s.read(b)
	}
}

// contentStage takes everything for content.
type contentStage struct{ out *sink }

func (s contentStage) read(b byte) { s.out.write(Content, b) }
func (contentStage) flush()        {}

// answerOrCalls decides once, by how the text starts, whether it is calls. So a
// marker inside an answer is content.
type answerOrCalls struct {
	openings      []string
	answer, calls stage

	held   []byte
	chosen stage
}

func (s *answerOrCalls) read(b byte) {
	if s.chosen != nil {
		s.chosen.read(b)
		return
	}
	s.held = append(s.held, b)
	switch _, result := matchAny(s.openings, s.held); result {
	case finished:
		s.settle(s.calls)
	case refused:
		s.settle(s.answer)
	}
}

func (s *answerOrCalls) settle(chosen stage) {
	s.chosen = chosen
	feed(chosen, s.held)
}

func (s *answerOrCalls) flush() {
	if s.chosen == nil {
		s.settle(s.answer)
	}
	s.chosen.flush()
}
