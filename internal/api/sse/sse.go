// Package sse reads the server-sent events of an OpenAI stream.
//
// Such a stream has one line of data in each event, so a line is returned as
// soon as it is whole, without a copy and without waiting for the blank line
// that follows it.
package sse

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
)

// Done is the data of a stream's last event.
const Done = "[DONE]"

// maxLineBytes has room for an event that repeats the ids of a prompt of a million tokens.
const maxLineBytes = 16 << 20

var (
	// ErrTruncated means that the stream ended before its last event.
	ErrTruncated = errors.New("the stream ended without " + Done)
	// ErrReported means that the server sent a field named error, as llama.cpp does.
	ErrReported = errors.New("the stream carried an error")
)

// Data returns the data in one line of a stream. It is empty if the line has none.
func Data(line []byte) []byte {
	if data, ok := bytes.CutPrefix(line, []byte("data:")); ok {
		return bytes.TrimSpace(data)
	}
	return nil
}

// A Reader reads one stream.
type Reader struct {
	// OnLine, if set, is called for every line, even a comment that only keeps the stream alive.
	OnLine func()
	lines  *bufio.Scanner
}

// NewReader returns a Reader of body.
func NewReader(body io.Reader) *Reader {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxLineBytes)
	return &Reader{lines: lines}
}

// Next returns the data of the next event, which is valid until the next call.
// At Done it returns io.EOF. With ErrReported it returns what the server said.
func (r *Reader) Next() ([]byte, error) {
	for r.lines.Scan() {
		if r.OnLine != nil {
			r.OnLine()
		}
		line := r.lines.Bytes()
		if report, ok := bytes.CutPrefix(line, []byte("error:")); ok {
			return bytes.TrimSpace(report), ErrReported
		}
		switch data := Data(line); {
		case string(data) == Done:
			return nil, io.EOF
		case len(data) > 0:
			return data, nil
		}
	}
	return nil, cmp.Or(r.lines.Err(), ErrTruncated)
}

// Each calls visit with the data of every event before Done, and stops at the first error.
func Each(body io.Reader, visit func(data []byte) error) error {
	events := NewReader(body)
	for {
		data, err := events.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := visit(data); err != nil {
			return err
		}
	}
}
