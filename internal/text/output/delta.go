package output

// Kind says what a Delta is a piece of.
type Kind int

const (
	// Content extends the answer.
	Content Kind = iota
	// Reasoning extends the reasoning.
	Reasoning
	// Call begins call number Index, counted from 0. Text is the function's name.
	Call
	// Arguments extends the JSON text of the arguments of call number Index.
	Arguments
)

// Delta is a piece of an output. Text is never empty, and is whole UTF-8 characters.
type Delta struct {
	Kind  Kind
	Text  string
	Index int
}

// sink collects what the readers find, and joins neighbouring bytes of one kind.
type sink struct {
	deltas []Delta
	// text is of the given kind, and not yet in deltas.
	text []byte
	kind Kind

	calls       int
	inReasoning bool
}

func (s *sink) write(kind Kind, text ...byte) {
	if kind != s.kind {
		s.cut()
		s.kind = kind
	}
	s.text = append(s.text, text...)
}

func (s *sink) beginCall(name string) {
	s.cut()
	s.deltas = append(s.deltas, Delta{Call, name, s.calls})
	s.calls++
}

func (s *sink) cut() {
	if len(s.text) == 0 {
		return
	}
	delta := Delta{Kind: s.kind, Text: string(s.text)}
	if s.kind == Arguments {
		delta.Index = s.calls - 1
	}
	s.deltas, s.text = append(s.deltas, delta), s.text[:0]
}

func (s *sink) take() []Delta {
	s.cut()
	deltas := s.deltas
	s.deltas = nil
	return deltas
}

// callWriter begins its call with the first byte of the arguments. Until then the
// text may yet turn out to be content.
type callWriter struct {
	out   *sink
	name  string
	begun bool
}

// scratchWriter leaves what it is given in its own sink's text.
func scratchWriter() *callWriter { return &callWriter{out: new(sink), begun: true} }

func (w *callWriter) write(arguments ...byte) {
	if !w.begun {
		w.out.beginCall(w.name)
		w.begun = true
	}
	w.out.write(Arguments, arguments...)
}

func (w *callWriter) writeString(arguments string) { w.write([]byte(arguments)...) }

// writeEscaped writes text that is inside a JSON string.
func (w *callWriter) writeEscaped(text ...byte) { w.write(appendEscaped(nil, text)...) }
