package zsock

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/pebbe/zmq4"
)

func TestLoansLastUntilTheyAreReturned(t *testing.T) {
	opts := Options{MaxFrameBytes: 1 << 20}
	router, dial := listen(t, opts)
	dealer, poller := dial(opts, nil), zmq4.NewPoller()
	poller.Add(router, zmq4.POLLIN)
	var loans Loans
	defer loans.Return()
	if _, err := loans.Receive(router, 3); !WouldBlock(err) {
		t.Fatalf("with nothing sent: %v", err)
	}
	large := func(fill byte) []byte { return bytes.Repeat([]byte{fill}, opts.MaxFrameBytes) }
	sent := [][][]byte{{{}, large(1)}, {[]byte("short"), large(2), large(3)}, {large(4), {5}}}
	var received [][][]byte
	for _, message := range sent {
		if _, err := dealer.SendMessage(message); err != nil {
			t.Fatal(err)
		}
		_, _ = poller.Poll(patience) // if it fails, so does Receive
		parts, err := loans.Receive(router, 3)
		if len(parts) != 3 || errors.Is(err, ErrTooManyParts) != (len(message) > 2) {
			t.Fatalf("%d frames came as %d parts: %v", len(message), len(parts), err)
		}
		received = append(received, parts[1:])
	}
	for i, parts := range received {
		if !slices.EqualFunc(parts, sent[i][:2], bytes.Equal) {
			t.Errorf("message %d has changed", i)
		}
	}
}

func TestADraftIsSentOnlyWhenItIsMeant(t *testing.T) {
	opts := Options{MaxFrameBytes: 1024}
	router, dial := listen(t, opts)
	dealer := dial(opts, nil)
	var draft Draft
	defer draft.Discard()
	written := func(text string) []byte { return append(draft.Bytes(len(text))[:0], text...) }
	for want, prepare := range map[string]func() []byte{
		"the draft": func() []byte { return written("the draft") },
		"a part":    func() []byte { return written("a part of it")[:6] },
		"other":     func() []byte { written("draft"); return []byte("other") },
		"":          func() []byte { written("draft"); return nil },
	} {
		if err := draft.Send(dealer, prepare()); err != nil {
			t.Fatal(err)
		}
		written("the next!")
		if parts, err := Receive(router, 0, 2); err != nil || string(parts[1]) != want {
			t.Errorf("got %q, want %q (%v)", parts, want, err)
		}
	}
}
