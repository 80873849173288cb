// Package exchange owns the client's side of one HTTP request: its id, its API key, its
// body and reply under deadlines and a memory budget, and errors in its dialect's shape.
// Baton's front end and the vLLM pool both answer through it.
package exchange

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/baton-serving/baton/internal/api/membudget"
	"github.com/baton-serving/baton/internal/api/route"
	"github.com/baton-serving/baton/internal/request"
)

const (
	// IDHeader carries the external id, in a request and in its reply.
	IDHeader = "X-Request-Id"
	// MaxBodyBytes is the limit on a request's body.
	MaxBodyBytes = 32 << 20

	writeBytes = 64 << 10
)

// Timeouts bound the waits on a client. Generation itself has no time limit.
type Timeouts struct {
	// Body is for reading the whole request body.
	Body time.Duration
	// Write is for each 64 KiB of the reply.
	Write time.Duration
}

// DefaultTimeouts are those that docs/api.md lists.
var DefaultTimeouts = Timeouts{Body: time.Minute, Write: 30 * time.Second}

// Exchange is one HTTP request and its reply. It belongs to the handler's goroutine.
// Errors from setting a deadline are dropped: a writer that lacks deadlines
// still works, and a dead connection fails the next read or write.
type Exchange struct {
	Request *http.Request
	Arrived time.Time
	ID      request.ExternalID
	Route   route.Route
	// Events counts the server-sent events so far. Whoever writes events as bytes adds them.
	Events int
	// Claim is the exchange's share of the memory budget. Whoever sets it releases it.
	Claim *membudget.Claim

	dialect  *dialect
	w        http.ResponseWriter
	control  *http.ResponseController
	timeouts Timeouts
	// renewed is when the write deadline was set.
	renewed time.Time
	// replyRoom is the part of Claim that is for a whole reply.
	replyRoom int
	// buffer has what is encoded and not yet sent.
	buffer  bytes.Buffer
	encoder *json.Encoder

	replied   bool // the status has been sent
	streaming bool // the reply is server-sent events
	stalled   bool // a write ran into its deadline
}

// New always returns an exchange with an id, so that even the refusal of a bad id
// can be found in the log.
func New(w http.ResponseWriter, r *http.Request, limits Timeouts) (*Exchange, error) {
	x := &Exchange{Request: r, Arrived: time.Now(), Route: route.Of(r), w: w, control: http.NewResponseController(w), timeouts: limits}
	x.dialect = dialects[x.Route.Dialect]
	if r.ContentLength != 0 {
		// Set here because net/http also drains the body of a refused request.
		_ = x.control.SetReadDeadline(x.Arrived.Add(limits.Body))
	}
	x.setID(request.NewExternalID())
	return x, x.AdoptID(IDHeader, r.Header.Get(IDHeader))
}

func (x *Exchange) setID(id request.ExternalID) {
	x.ID = id
	x.Header().Set(IDHeader, id.String())
	if x.Route.Dialect == route.Anthropic {
		x.Header().Set("Request-Id", id.String())
	}
}

// AdoptID takes the client's id, if it gave one, from the header or field param.
func (x *Exchange) AdoptID(param, text string) error {
	if text == "" {
		return nil
	}
	id, err := request.ParseExternalID(param, text)
	if err == nil {
		x.setID(id)
	}
	return err
}

// Header is the reply's.
func (x *Exchange) Header() http.Header { return x.w.Header() }

// Replied reports whether the status has been sent.
func (x *Exchange) Replied() bool { return x.replied }

// Abandoned reports whether the client has hung up or has stopped reading.
func (x *Exchange) Abandoned() bool { return x.stalled || x.Request.Context().Err() != nil }

// ReadBody leaves the body claimed.
func (x *Exchange) ReadBody() ([]byte, error) {
	data, err := x.Claim.ReadRequest(x.Request.Body, x.Request.ContentLength, MaxBodyBytes)
	switch {
	case errors.Is(err, membudget.ErrTooLong):
		return nil, Errorf(http.StatusRequestEntityTooLarge, "the request body is over the limit of %d MiB", MaxBodyBytes>>20)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, Errorf(http.StatusRequestTimeout, "the request body did not arrive within %v", x.timeouts.Body)
	case membudget.IsRefusal(err):
		return nil, err
	case err != nil:
		return nil, request.Invalid("", "the request body could not be read: %v", err)
	}
	_ = x.control.SetReadDeadline(time.Time{})
	return data, nil
}

// SendJSON is for a small value. See [Exchange.EncodeWhole] for a large one.
func (x *Exchange) SendJSON(status int, value any) error {
	if err := x.encode("", value); err != nil {
		return err
	}
	defer x.buffer.Reset()
	return x.SendEncoded(status, x.buffer.Bytes())
}

// SendEncoded sends the parts as one JSON reply.
func (x *Exchange) SendEncoded(status int, parts ...[]byte) error {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	x.Header().Set("Content-Type", "application/json")
	x.Header().Set("Content-Length", strconv.Itoa(size))
	x.w.WriteHeader(status)
	for _, part := range parts {
		if err := x.Write(part); err != nil {
			return err
		}
	}
	return nil
}

// BeginEvents commits the reply to 200 and to server-sent events. Further calls do nothing.
func (x *Exchange) BeginEvents() {
	if !x.streaming {
		x.streaming, x.replied = true, true
		x.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
		x.Header().Set("Cache-Control", "no-cache")
		x.Header().Set("X-Accel-Buffering", "no") // or nginx holds tokens back
	}
}

// QueueEvent adds a server-sent event to the next Flush.
func (x *Exchange) QueueEvent(value any) error { return x.QueueNamedEvent("", value) }

// QueueNamedEvent is QueueEvent with a name, if that is not empty.
func (x *Exchange) QueueNamedEvent(name string, value any) error {
	prefix := "data: "
	if name != "" {
		prefix = "event: " + name + "\ndata: "
	}
	if err := x.encode(prefix, value); err != nil {
		return err
	}
	x.Events++
	x.BeginEvents()
	return x.buffer.WriteByte('\n')
}

// QueuedBytes is how much the next Flush will send.
func (x *Exchange) QueuedBytes() int { return x.buffer.Len() }

// EndEvents sends the queued events, and [DONE] if the dialect has it.
func (x *Exchange) EndEvents() error {
	x.buffer.WriteString(x.dialect.streamEnd)
	return x.Flush()
}

// encode adds prefix, value and a newline to x.buffer, or nothing if it fails.
func (x *Exchange) encode(prefix string, value any) error {
	if x.encoder == nil {
		x.encoder = json.NewEncoder(&x.buffer)
		x.encoder.SetEscapeHTML(false)
	}
	queued := x.buffer.Len()
	x.buffer.WriteString(prefix)
	if err := x.encoder.Encode(value); err != nil {
		x.buffer.Truncate(queued)
		return fmt.Errorf("encoding the reply: %w", err)
	}
	return nil
}

// Flush sends the queued events.
func (x *Exchange) Flush() error {
	defer x.buffer.Reset()
	return x.Write(x.buffer.Bytes())
}

// Write sends data now. The deadline is on progress, so a slow reader of a large
// reply is served and an absent one is dropped.
func (x *Exchange) Write(data []byte) error {
	x.replied = true
	for part := range slices.Chunk(data, writeBytes) {
		x.renewWriteDeadline()
		_, err := x.w.Write(part)
		if err == nil {
			err = x.control.Flush()
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			x.stalled = true
			return Errorf(http.StatusRequestTimeout, "the client read nothing for %v", x.timeouts.Write)
		}
		if err != nil && !errors.Is(err, http.ErrNotSupported) {
			return fmt.Errorf("writing the reply: %w", err)
		}
	}
	// Under HTTP/2 a deadline left standing would reset a stream that is only waiting for a token.
	if x.Request.ProtoMajor > 1 {
		_ = x.control.SetWriteDeadline(time.Time{})
		x.renewed = time.Time{}
	}
	return nil
}

// renewWriteDeadline keeps a deadline that is nearly new, since moving its timer for every token is not free.
func (x *Exchange) renewWriteDeadline() {
	if time.Since(x.renewed) > x.timeouts.Write/100 {
		x.renewed = time.Now()
		_ = x.control.SetWriteDeadline(x.renewed.Add(x.timeouts.Write))
	}
}
