package output

import "bytes"

// place is where an output stands with respect to reasoning.
type place int

const (
	// beforeReasoning is the start of an output that may open reasoning.
	beforeReasoning place = iota
	// reasoningOpened and reasoningClosed are just after a tag, where white space is dropped.
	reasoningOpened
	insideReasoning
	reasoningClosed
	afterReasoning
)

func (p place) isInside() bool { return p == reasoningOpened || p == insideReasoning }

// opening reads white space and then a tag, and holds what it has read.
type opening struct {
	tag     string
	matched int
	held    []byte
}

func (o *opening) read(b byte) progress {
	o.held = append(o.held, b)
	switch {
	case b == o.tag[o.matched]:
		o.matched++
	case o.matched > 0 || !isBlank(b):
		return refused
	}
	if o.matched == len(o.tag) {
		return finished
	}
	return reading
}

func (o *opening) take() []byte {
	held := o.held
	o.held = nil
	return held
}

// reasoningStage takes reasoning off the start of an output, and passes on the rest.
type reasoningStage struct {
	out  *sink
	next stage
	open opening
	// gap, if exact, is all the white space after reasoning that is not the answer's.
	gap   string
	exact bool

	place place
	close tagFinder
	// held is white space that the closing tag may follow.
	held []byte
}

func (s *reasoningStage) read(b byte) {
	switch s.place {
	case beforeReasoning:
		s.readOpening(b)
	case reasoningOpened:
		if !isBlank(b) {
			s.moveTo(insideReasoning)
			s.read(b)
		}
	case insideReasoning:
		s.readReasoning(b)
	case reasoningClosed:
		s.readGap(b)
	case afterReasoning:
		s.next.read(b)
	}
}

func (s *reasoningStage) moveTo(next place) {
	s.place, s.held, s.out.inReasoning = next, nil, next.isInside()
}

func (s *reasoningStage) readOpening(b byte) {
	switch s.open.read(b) {
	case finished:
		s.open.take()
		s.moveTo(reasoningOpened)
	case refused:
		feed(s.next, s.open.take())
		s.moveTo(afterReasoning)
	}
}

func (s *reasoningStage) readReasoning(b byte) {
	known := len(s.held)
	held, closed := s.close.read(s.held, b)
	s.held = held
	switch {
	case closed:
		s.moveTo(reasoningClosed)
	case !allBlank(held[known:]):
		end := len(bytes.TrimRight(held, blanks))
		s.out.write(Reasoning, held[:end]...)
		s.held = append(held[:0], held[end:]...)
	}
}

func (s *reasoningStage) readGap(b byte) {
	switch {
	case !isBlank(b) || s.exact && s.gap == "":
		s.moveTo(afterReasoning)
		s.next.read(b)
	case s.exact:
		s.gap = s.gap[1:]
	}
}

func (s *reasoningStage) flush() {
	s.out.write(Reasoning, s.close.flush(s.held)...)
	feed(s.next, s.open.take())
	s.next.flush()
}

// reasoningGuard is for an output that is not meant to reason. If it opens with
// reasoning all the same, that stays content, but is not searched for calls.
type reasoningGuard struct {
	out  *sink
	next stage
	open opening

	place place
	close tagFinder
}

func (s *reasoningGuard) read(b byte) {
	switch s.place {
	case beforeReasoning:
		switch s.open.read(b) {
		case finished:
			s.out.write(Content, s.open.take()...)
			s.place = insideReasoning
		case refused:
			feed(s.next, s.open.take())
			s.place = afterReasoning
		}
	case insideReasoning:
		s.out.write(Content, b)
		if _, closed := s.close.read(nil, b); closed {
			s.place = afterReasoning
		}
	default:
		s.next.read(b)
	}
}

func (s *reasoningGuard) flush() {
	feed(s.next, s.open.take())
	s.next.flush()
}
