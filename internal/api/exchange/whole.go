package exchange

import (
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// wholeOptions give the JSON of encoding/json, which would keep three copies of a large reply.
var wholeOptions = json.JoinOptions(jsonv1.DefaultOptionsV1(), jsontext.EscapeForHTML(false))

// partsWriter keeps a reply in parts, so that growing never copies it.
type partsWriter struct {
	x     *Exchange
	parts [][]byte
	size  int
}

// EncodeWhole encodes a reply that may be large, for [Exchange.SendEncoded]. It claims
// what it encodes, since the client may be slow to take it.
func (x *Exchange) EncodeWhole(value any) ([][]byte, error) {
	w := &partsWriter{x: x, parts: [][]byte{nil}}
	err := json.MarshalWrite(w, value, wholeOptions)
	if err == nil {
		_, err = w.Write([]byte{'\n'})
	}
	if err != nil {
		return nil, fmt.Errorf("encoding the reply: %w", err)
	}
	return w.parts, nil
}

func (w *partsWriter) Write(data []byte) (int, error) {
	if err := w.x.MakeReplyRoom(w.size + len(data)); err != nil {
		return 0, err
	}
	if len(w.parts[len(w.parts)-1])+len(data) > writeBytes {
		w.parts = append(w.parts, make([]byte, 0, max(writeBytes, len(data))))
	}
	last := &w.parts[len(w.parts)-1]
	*last = append(*last, data...)
	w.size += len(data)
	return len(data), nil
}

// Reclaim replaces all that is claimed with running bytes for the work, and reply bytes for a whole reply.
func (x *Exchange) Reclaim(running, reply int) error {
	x.replyRoom = reply
	return x.Claim.Resize(running + reply)
}

// MakeReplyRoom sees to it that size bytes are claimed for the reply.
func (x *Exchange) MakeReplyRoom(size int) error {
	if size <= x.replyRoom {
		return nil
	}
	if err := x.Claim.Grow(size - x.replyRoom); err != nil {
		return err
	}
	x.replyRoom = size
	return nil
}
