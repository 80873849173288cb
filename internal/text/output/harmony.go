package output

import (
	"bytes"
	"regexp"
	"strings"
)

// In Harmony, gpt-oss's format, an output is a run of messages:
//
//	<|start|>assistant<|channel|>CHANNEL<|message|>TEXT<|end|>
//
// The prompt has the first <|start|>assistant. A call has "to=functions.NAME" after
// the role or after the channel. The last message ends with a stop token.
const (
	startTag     = "<|start|>"
	channelTag   = "<|channel|>"
	constrainTag = "<|constrain|>"
	messageTag   = "<|message|>"
	endTag       = "<|end|>"

	nextMessage     = startTag + "assistant"
	analysisChannel = "analysis"
	recipientMark   = "to="
	functionsPrefix = "functions."
)

var (
	harmonySigns = []string{channelTag, messageTag}
	headerStarts = []string{startTag, channelTag, constrainTag, messageTag, recipientMark}

	channelPattern   = regexp.MustCompile(`<\|channel\|>\s*(\w+)`)
	recipientPattern = regexp.MustCompile(`\bto=([^\s<]+)`)
)

type messagePart int

const (
	beforeHeader messagePart = iota
	inHeader
	inMessageText
	inMessageArguments
)

// harmonyStage sorts messages: analysis is reasoning, a message to a function is a
// call, and all others are content.
type harmonyStage struct {
	out       *sink
	functions *catalog
	// exact says that content is an answer which runs to the end, whatever tags it has.
	exact bool

	part   messagePart
	header []byte
	start  frame
	kind   Kind
	end    tagFinder
	call   *jsonArguments
	// written has the kinds that have text, and lineDue says that an earlier message wrote it.
	written [Arguments + 1]bool
	lineDue bool
}

func newHarmonyStage(out *sink, functions *catalog, exact bool, start place) *harmonyStage {
	s := &harmonyStage{out: out, functions: functions, exact: exact, end: tagFinder{tag: endTag}}
	switch {
	case start == beforeReasoning:
		s.awaitHeader()
	case start.isInside():
		s.openText(Reasoning)
	default:
		s.openText(Content)
	}
	return s
}

func (s *harmonyStage) awaitHeader() {
	s.part, s.header, s.start, s.out.inReasoning = beforeHeader, nil, newFrame(headerStarts...), false
}

func (s *harmonyStage) openText(kind Kind) {
	s.part, s.kind, s.lineDue, s.out.inReasoning = inMessageText, kind, s.written[kind], kind == Reasoning
}

func (s *harmonyStage) read(b byte) {
	switch s.part {
	case beforeHeader:
		s.readHeaderStart(b)
	case inHeader:
		s.header = append(s.header, b)
		if bytes.HasSuffix(s.header, []byte(messageTag)) {
			s.openMessage()
		}
	case inMessageText:
		s.readText(b)
	case inMessageArguments:
		s.readArguments(b)
	}
}

// readHeaderStart takes text that has no header for content.
func (s *harmonyStage) readHeaderStart(b byte) {
	switch s.start.read(b) {
	case reading:
		s.header = append(s.header, b)
	case finished:
		s.part = inHeader
		s.read(b)
	case refused:
		s.openText(Content)
		feed(s, append(s.header, b))
	}
}

func (s *harmonyStage) openMessage() {
	name := s.calledFunction()
	switch {
	case name != "":
		s.part, s.call = inMessageArguments, &jsonArguments{w: &callWriter{out: s.out, name: name}}
	case isAnalysis(string(s.header)):
		s.openText(Reasoning)
	default:
		s.openText(Content)
	}
}

func isAnalysis(header string) bool {
	channel := channelPattern.FindStringSubmatch(header)
	return channel != nil && channel[1] == analysisChannel
}

// calledFunction returns "" for a message to the user, or to a built-in tool such as python.
func (s *harmonyStage) calledFunction() string {
	header := string(s.header)
	recipient := recipientPattern.FindStringSubmatchIndex(header)
	if recipient == nil || len(s.functions.list) == 0 {
		return ""
	}
	rest, prefixed := strings.CutPrefix(header[recipient[2]:], functionsPrefix)
	name := strings.TrimPrefix(header[recipient[2]:recipient[3]], functionsPrefix)
	known := s.functions.has(name)
	for _, function := range s.functions.list {
		// A name may have bytes that would otherwise end it.
		after, found := strings.CutPrefix(rest, function.Name)
		if found && len(function.Name) > len(name) && strings.IndexAny(after, " <") == 0 {
			name, known = function.Name, true
		}
	}
	if !prefixed && !known {
		return ""
	}
	return name
}

func (s *harmonyStage) readText(b byte) {
	if s.exact && s.kind == Content {
		s.writeText([]byte{b})
		return
	}
	text, ended := s.end.read(nil, b)
	s.writeText(text)
	if ended {
		s.awaitHeader()
	}
}

// writeText starts each message of a kind on a new line. What follows arguments is dropped.
func (s *harmonyStage) writeText(text []byte) {
	if len(text) == 0 || s.kind == Arguments {
		return
	}
	if s.lineDue {
		s.out.write(s.kind, '\n')
	}
	s.out.write(s.kind, text...)
	s.written[s.kind], s.lineDue = true, false
}

func (s *harmonyStage) readArguments(b byte) {
	result := s.call.read(b)
	switch {
	case result == reading:
	case s.call.w.begun:
		s.openText(Arguments)
	case isAnalysis(string(s.header)):
		s.openText(Reasoning)
	default:
		s.openText(Content)
	}
	if result == refused {
		s.read(b)
	}
}

// flush drops a header that was cut off, since it is not the model's text.
func (s *harmonyStage) flush() {
	switch {
	case s.part == inMessageText:
		s.writeText(s.end.flush(nil))
	case s.part == inMessageArguments && !s.call.w.begun:
		s.call.w.writeString("{}")
	}
}
