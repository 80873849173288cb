package sealed

import (
	"bytes"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/baton-serving/baton/kvconnector/internal/handoff"
)

var header, payload = []byte("chunk 1 of a transfer"), bytes.Repeat([]byte("KV"), 40)

func TestARecordOpensOnlyWhereItWasSealed(t *testing.T) {
	here := records{secret: NewSecret(), direction: fromListener, count: 7}
	sealer := here
	record := sealer.seal(nil, header, payload)
	if bytes.Contains(record, payload[:8]) || bytes.Equal(record, sealer.seal(nil, header, payload)) {
		t.Fatal("a record shows its payload, or that it is a repeat")
	}
	for name, test := range map[string]struct {
		opener records
		header []byte
		want   error
	}{
		"in its place":         {here, header, nil},
		"replayed":             {records{here.secret, fromListener, 8}, header, errForged},
		"reflected":            {records{here.secret, fromDialler, 7}, header, errForged},
		"on another link":      {records{NewSecret(), fromListener, 7}, header, errForged},
		"for another transfer": {here, []byte("chunk 1 of another"), errForged},
	} {
		got, err := test.opener.open(test.header, bytes.Clone(record))
		if !errors.Is(err, test.want) || (err == nil) != bytes.Equal(got, payload) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

// take waits for a stream's next record, or its end.
func take(t testing.TB, s *Stream) ([]byte, error) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Microsecond) {
		err := s.Err()
		if got, ok := s.Take(); ok {
			return got, nil
		} else if err != nil {
			return nil, err
		}
	}
	t.Fatal("the stream neither delivered nor ended")
	return nil, nil
}

func TestADoorAdmitsOneConnectionForEachSecret(t *testing.T) {
	listener := listen(t)
	mux, secret := ListenPortMux(listener, ""), NewSecret()
	defer mux.Close()
	dial := func(secret Secret) *Stream {
		s := NewDialler(secret, func() {})
		t.Cleanup(s.Close)
		s.Dial(listener.Addr().String())
		s.Expect(header, len(payload))
		return s
	}
	accepted := mux.Expect(secret, func() {})
	accepted.Send(header, payload)
	if got, err := take(t, dial(NewSecret())); err == nil {
		t.Errorf("a stranger got %q", got)
	}
	first := dial(secret)
	if got, err := take(t, first); !bytes.Equal(got, payload) {
		t.Errorf("got %q, %v", got, err)
	}
	if got, err := take(t, dial(secret)); err == nil {
		t.Errorf("a second connection got %q", got)
	}
	first.Close()
	if _, err := take(t, accepted); !errors.Is(err, io.EOF) {
		t.Errorf("a peer that left gave %v", err)
	}
}

// The fuzzer changes a stream of three records. Just those before the change may open.
func FuzzSealedStream(f *testing.F) {
	sealer := records{direction: fromListener}
	var sent []byte
	for range 3 {
		sent = sealer.seal(sent, header, payload)
	}
	size := len(sent) / 3
	f.Add(sent)
	f.Add(sent[:size+5])
	f.Add(sent[size:])
	f.Add(bytes.Repeat(sent[:size], 3))
	f.Fuzz(func(t *testing.T, arrived []byte) {
		s := NewDialler(Secret{}, func() {})
		defer s.Close()
		for range len(arrived)/size + 1 {
			s.Expect(header, len(payload))
		}
		err := s.read(bytes.NewReader(arrived))
		for end := size; end <= len(sent); end += size {
			got, opened := s.Take()
			if intact := bytes.HasPrefix(arrived, sent[:end]); s.Err() == nil && opened != intact || opened && !bytes.Equal(got, payload) {
				t.Fatalf("the record that ends at %d is intact: %v, and gave %q", end, intact, got)
			}
		}
		if _, more := s.Take(); more || (errors.Is(err, handoff.ErrUnauthentic) && bytes.HasPrefix(sent, arrived)) {
			t.Fatalf("a record too many: %v; the stream ended with %v", more, err)
		}
	})
}
