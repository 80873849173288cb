package toolcall

import (
	"bytes"
	"strings"
	"unicode/utf8"
)

// Parser splits one streamed reply into content and calls. The joined result
// does not depend on how the text was cut. It is not safe for concurrent use.
//
// A call begins once its name is known and its arguments start. Text that never
// gets that far is content, tags and all. After that the arguments are passed on
// as written, so those of a reply that was cut off are unfinished JSON.
type Parser struct {
	format Format
	out    output
	calls  int

	// unfinished is the start of a character that the next text completes.
	unfinished string
	// held may yet turn out to be content or the frame of a call. Its last
	// tagBytes are the start of a tag.
	held     []byte
	tagBytes int
	// call is the JSON object being read, if any.
	call *callReader
	// inProse is set by content and cleared by a call.
	inProse bool
	// closeTagDue is set from the start of a Hermes call to its closing tag.
	closeTagDue bool
}

// NewParser returns a parser at the start of a reply.
func (f Format) NewParser() *Parser { return &Parser{format: f} }

// Push takes the next text and returns what is now certain, which may be nothing.
func (p *Parser) Push(text string) []Delta {
	text, p.unfinished = cutUnfinished(p.unfinished + text)
	p.read(text)
	return p.out.take()
}

// Flush ends the reply and returns what was held back.
func (p *Parser) Flush() []Delta {
	p.read(p.unfinished)
	p.unfinished = ""
	if p.closeTagDue && strings.HasPrefix(closeTag, string(p.tag())) {
		p.held = p.held[:len(p.held)-p.tagBytes]
	}
	if p.calls == 0 || len(bytes.TrimLeft(p.held, p.separators())) > 0 {
		p.release()
	}
	p.held, p.tagBytes, p.call = nil, 0, nil
	return p.out.take()
}

// Calls returns how many calls have begun. If there are any, a finish reason of
// "stop" becomes "tool_calls"; "length" stays.
func (p *Parser) Calls() int { return p.calls }

func cutUnfinished(text string) (whole, unfinished string) {
	for start := len(text) - 1; start >= max(0, len(text)-utf8.UTFMax); start-- {
		if !utf8.FullRuneInString(text[start:]) {
			return text[:start], text[start:]
		}
	}
	return text, ""
}

func (p *Parser) read(text string) {
	for i := range len(text) {
		if p.call == nil || !p.readCall(text[i]) {
			p.readText(text[i])
		}
	}
}

func (p *Parser) readText(b byte) {
	if p.tagBytes > 0 || b == '<' {
		if p.readTag(b) {
			return
		}
		p.release()
		if b == '<' {
			p.readTag(b)
			return
		}
	}
	switch {
	case !p.inProse && strings.IndexByte(p.separators(), b) >= 0:
		p.held = append(p.held, b)
	case !p.inProse && b == '{' && p.format == Llama3:
		p.call = &callReader{}
		p.readCall(b)
	default:
		p.held = append(p.held, b)
		p.release()
	}
}

// readTag reports whether b continues a tag.
func (p *Parser) readTag(b byte) bool {
	opening, sofar := openTag, string(p.tag())+string([]byte{b})
	if p.format == Llama3 {
		opening = pythonTag
	}
	closes := p.closeTagDue && strings.HasPrefix(closeTag, sofar)
	if !closes && !strings.HasPrefix(opening, sofar) {
		return false
	}
	p.held, p.tagBytes = append(p.held, b), p.tagBytes+1
	switch sofar {
	case opening:
		p.call, p.tagBytes = &callReader{}, 0
	case closeTag:
		p.held, p.tagBytes, p.closeTagDue = p.held[:0], 0, false
	}
	return true
}

func (p *Parser) tag() []byte { return p.held[len(p.held)-p.tagBytes:] }

const blanks = " \t\r\n"

// separators are dropped where they stand only between calls, or around them.
func (p *Parser) separators() string {
	if p.format == Llama3 && p.calls > 0 {
		return blanks + ";"
	}
	return blanks
}

// release makes content of all that is held.
func (p *Parser) release() {
	p.out.content(p.held)
	p.held, p.tagBytes, p.inProse = p.held[:0], 0, true
}
