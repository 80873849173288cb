package sse

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestEach(t *testing.T) {
	for name, c := range map[string]struct {
		body io.Reader
		want string
		err  error
	}{
		"a byte at a time":   {iotest.OneByteReader(strings.NewReader(": ping\n\nevent: x\ndata: a\r\n\r\ndata:\ndata:b\n\ndata: [DONE]\n\ndata: c\n\n")), "a;b;", nil},
		"no last event":      {strings.NewReader("data: a\n\n"), "a;", ErrTruncated},
		"an error field":     {strings.NewReader("data: a\n\nerror: no\n\ndata: [DONE]\n\n"), "a;", ErrReported},
		"a read that fails":  {iotest.ErrReader(io.ErrClosedPipe), "", io.ErrClosedPipe},
		"a line with no end": {strings.NewReader("data: " + strings.Repeat("a", maxLineBytes)), "", bufio.ErrTooLong},
	} {
		got := ""
		err := Each(c.body, func(data []byte) error {
			got += string(data) + ";"
			return nil
		})
		if got != c.want || !errors.Is(err, c.err) {
			t.Errorf("%s: got %q and %v, want %q and %v", name, got, err, c.want, c.err)
		}
	}
}
