package openai

import (
	"fmt"
	"net/http"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// wholeOptions give the JSON of encoding/json, which would keep three copies of a large reply.
var wholeOptions = json.JoinOptions(jsonv1.DefaultOptionsV1(), jsontext.EscapeForHTML(false))

// wholeReply is an encoded reply that may be large. It is kept in parts, so that growing never copies it.
type wholeReply struct {
	x     *exchange
	parts [][]byte
	size  int
}

// encodeWhole claims what it encodes, since the client may be slow to take it.
func (x *exchange) encodeWhole(value any) (*wholeReply, error) {
	r := &wholeReply{x: x}
	err := json.MarshalWrite(r, value, wholeOptions)
	if err == nil {
		_, err = r.Write([]byte{'\n'})
	}
	if err != nil {
		return nil, fmt.Errorf("encoding the reply: %w", err)
	}
	return r, nil
}

func (r *wholeReply) Write(data []byte) (int, error) {
	if err := r.x.makeReplyRoom(r.size + len(data)); err != nil {
		return 0, err
	}
	if len(r.parts) == 0 {
		r.parts = append(r.parts, nil)
	} else if len(r.parts[len(r.parts)-1])+len(data) > writeBytes {
		r.parts = append(r.parts, make([]byte, 0, max(writeBytes, len(data))))
	}
	last := &r.parts[len(r.parts)-1]
	*last = append(*last, data...)
	r.size += len(data)
	return len(data), nil
}

func (r *wholeReply) send() error {
	r.x.sendHeader(http.StatusOK, r.size)
	for _, part := range r.parts {
		if err := r.x.write(part); err != nil {
			return err
		}
	}
	return nil
}

// makeReplyRoom sees to it that size bytes are claimed for the reply.
func (x *exchange) makeReplyRoom(size int) error {
	if size <= x.replyRoom {
		return nil
	}
	if err := x.claim.Grow(size - x.replyRoom); err != nil {
		return err
	}
	x.replyRoom = size
	return nil
}

func (x *exchange) sendHeader(status, size int) {
	x.w.Header().Set("Content-Type", "application/json")
	x.w.Header().Set("Content-Length", strconv.Itoa(size))
	x.w.WriteHeader(status)
}
