package output

import (
	"bytes"
	"strings"
)

// A reader reads one part of a call.
type reader interface{ read(b byte) progress }

// callPart is the part of a toolFormat that a callStage is in.
type callPart int

const (
	inText callPart = iota
	inLead
	inCall
	inClose
	// inListGap is after a call in a list, which either goes on or closes.
	inListGap
)

// callStage finds the calls in text.
type callStage struct {
	out       *sink
	format    *toolFormat
	functions *catalog
	markers   []string

	part   callPart
	frame  frame
	call   reader
	writer *callWriter
	// held may yet turn out to be content or the frame of a call. In text, its last
	// tagBytes are the start of a tag.
	held     []byte
	tagBytes int
	// inProse is set by content and cleared by a call.
	inProse bool
	// strayDue is set from the start of a call to the end of its closing frame.
	strayDue bool
}

func (s *callStage) read(b byte) {
	switch s.part {
	case inText:
		s.readText(b)
	case inCall:
		s.readCall(b)
	default:
		s.readFrame(b)
	}
}

func (s *callStage) readText(b byte) {
	if s.readTag(b) {
		return
	}
	if s.tagBytes > 0 {
		s.release()
		s.readText(b)
		return
	}
	switch {
	case !s.inProse && strings.IndexByte(s.separators(), b) >= 0:
		s.held = append(s.held, b)
	case !s.inProse && s.format.bare && b == s.format.marker[0]:
		s.enter(inLead)
		s.read(b)
	default:
		s.held = append(s.held, b)
		s.release()
	}
}

// readTag reports whether b starts or continues a tag.
func (s *callStage) readTag(b byte) bool {
	held := append(s.held, b)
	tag := held[len(held)-s.tagBytes-1:]
	_, marker := matchAny(s.markers, tag)
	stray := s.strayDue && startsWith(s.format.strayTag, tag)
	if marker == refused && !stray {
		return false
	}
	s.held, s.tagBytes = held, s.tagBytes+1
	switch {
	case marker == finished:
		s.enter(inLead)
	case stray && len(tag) == len(s.format.strayTag):
		s.held, s.tagBytes, s.strayDue = s.held[:0], 0, false
	}
	return true
}

// enter moves to a part, or past it if the format has no text for it.
func (s *callStage) enter(part callPart) {
	f := s.format
	s.part, s.tagBytes = part, 0
	switch {
	case part == inLead && allBlank([]byte(f.lead())):
		s.enter(inCall)
	case part == inLead:
		s.frame = newFrame(f.lead())
	case part == inCall:
		s.writer = &callWriter{out: s.out}
		s.call = f.newCallReader(s.writer, s.functions)
	case part == inClose && f.close == "":
		s.enter(inListGap)
	case part == inClose:
		s.frame = newFrame(f.close)
	case part == inListGap && f.listClose == "":
		s.enter(inText)
	case part == inListGap:
		s.frame = newFrame(f.separator+f.open, f.listClose)
	}
}

func (s *callStage) readCall(b byte) {
	result := s.call.read(b)
	switch {
	case s.writer.begun:
		s.held, s.inProse, s.strayDue = s.held[:0], false, true
		if result != reading {
			s.enter(inClose)
		}
	case result == refused:
		s.release() // and it is not read again, which keeps the time linear
	default:
		s.held = append(s.held, b)
	}
	if result == refused {
		s.read(b)
	}
}

func (s *callStage) readFrame(b byte) {
	result := s.frame.read(b)
	if result == refused {
		s.leaveFrame()
		s.read(b)
		return
	}
	s.held = append(s.held, b)
	switch {
	case result == reading:
	case s.part == inClose:
		s.held, s.strayDue = s.held[:0], false
		s.enter(inListGap)
	case s.part == inListGap && s.frame.index == 1:
		s.held = s.held[:0]
		s.enter(inText)
	default:
		s.enter(inCall)
	}
}

// leaveFrame gives up on a frame. What stood in place of a closing one may start the next call.
func (s *callStage) leaveFrame() {
	if s.part == inLead {
		s.release()
		return
	}
	held := s.held
	s.held = nil
	if s.part == inClose {
		s.enter(inListGap)
	} else {
		s.enter(inText)
	}
	feed(s, held)
}

// separators are dropped where they stand only between calls, or around them.
func (s *callStage) separators() string {
	if s.out.calls > 0 && s.format.listClose == "" {
		return blanks + s.format.separator
	}
	return blanks
}

// release makes content of all that is held.
func (s *callStage) release() {
	s.out.write(Content, s.held...)
	s.part, s.held, s.tagBytes, s.inProse = inText, s.held[:0], 0, true
}

func (s *callStage) flush() {
	if s.part == inClose || s.part == inListGap {
		return
	}
	if s.strayDue && startsWith(s.format.strayTag, s.held[len(s.held)-s.tagBytes:]) {
		s.held = s.held[:len(s.held)-s.tagBytes]
	}
	if s.out.calls == 0 || len(bytes.TrimLeft(s.held, s.separators())) > 0 {
		s.release()
	}
}

func (f *toolFormat) newCallReader(w *callWriter, functions *catalog) reader {
	if f.argumentsKey != "" {
		return &objectCall{w: w, untagged: f.bare}
	}
	return &namedCall{w: w, format: f, functions: functions}
}
