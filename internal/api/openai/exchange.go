package openai

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/baton-serving/baton/internal/api/membudget"
	"github.com/baton-serving/baton/internal/request"
)

const idHeader = "X-Request-Id"

// exchange is one HTTP request and its reply: the id, and I/O under deadlines.
// Errors from setting a deadline are dropped: a writer that lacks deadlines
// still works, and a dead connection fails the next read or write.
type exchange struct {
	w        http.ResponseWriter
	r        *http.Request
	control  *http.ResponseController
	timeouts timeouts
	arrived  time.Time
	id       request.ExternalID
	// claim is the exchange's share of memory, and replyRoom the part of it for a whole reply.
	memory    *membudget.Budget
	claim     *membudget.Claim
	replyRoom int
	// buffer has what is encoded and not yet sent.
	buffer  bytes.Buffer
	encoder *json.Encoder

	replied   bool // the status has been sent
	streaming bool // the reply is server-sent events
	stalled   bool // a write ran into its deadline
}

// newExchange always returns an exchange with an id, so that even the refusal
// of a bad id can be found in the log.
func newExchange(w http.ResponseWriter, r *http.Request, limits timeouts) (*exchange, error) {
	x := &exchange{w: w, r: r, control: http.NewResponseController(w), timeouts: limits, arrived: time.Now()}
	if r.ContentLength != 0 {
		// Set here because net/http also drains the body of a refused request.
		_ = x.control.SetReadDeadline(x.arrived.Add(limits.body))
	}
	x.setID(request.NewExternalID())
	return x, x.adoptID(idHeader, r.Header.Get(idHeader))
}

func (x *exchange) setID(id request.ExternalID) {
	x.id = id
	x.w.Header().Set(idHeader, id.String())
}

// adoptID takes the client's id, if it gave one, from the header or field param.
func (x *exchange) adoptID(param, text string) error {
	if text == "" {
		return nil
	}
	id, err := request.ParseExternalID(param, text)
	if err == nil {
		x.setID(id)
	}
	return err
}

// readFields reads the body as a JSON object, whatever its content type, and gives it
// to use. Large bodies take turns at that, so use must not wait for the client.
func (x *exchange) readFields(use func(*fields) error) error {
	data, err := x.readBody()
	if err != nil {
		return err
	}
	done, err := x.memory.Turn(x.r.Context(), len(data))
	if err != nil {
		return err
	}
	defer done()
	body, err := parseFields(data)
	if err != nil {
		return err
	}
	if x.r.Header.Get(idHeader) == "" {
		body.fail(x.adoptID("request_id", body.text("request_id")))
	}
	return use(body)
}

// readBody leaves the body claimed.
func (x *exchange) readBody() ([]byte, error) {
	data, err := x.claim.ReadRequest(x.r.Body, x.r.ContentLength, maxBodyBytes)
	switch {
	case errors.Is(err, membudget.ErrTooLong):
		return nil, statusErrorf(http.StatusRequestEntityTooLarge, "the request body is over the limit of %d MiB", maxBodyBytes>>20)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, statusErrorf(http.StatusRequestTimeout, "the request body did not arrive within %v", x.timeouts.body)
	case membudget.IsRefusal(err):
		return nil, err
	case err != nil:
		return nil, request.Invalid("", "the request body could not be read: %v", err)
	}
	_ = x.control.SetReadDeadline(time.Time{})
	return data, nil
}

// sendJSON is for a small value.
func (x *exchange) sendJSON(status int, value any) error {
	if err := x.encode("", value); err != nil {
		return err
	}
	x.sendHeader(status, x.buffer.Len())
	return x.flush()
}

// queueEvent adds a server-sent event to the next flush. The first commits the reply to 200.
func (x *exchange) queueEvent(value any) error {
	if err := x.encode("data: ", value); err != nil {
		return err
	}
	if !x.streaming {
		x.streaming, x.replied = true, true
		x.w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
		x.w.Header().Set("Cache-Control", "no-cache")
		x.w.Header().Set("X-Accel-Buffering", "no") // or nginx holds tokens back
	}
	return x.buffer.WriteByte('\n')
}

func (x *exchange) endEvents() error {
	x.buffer.WriteString("data: [DONE]\n\n")
	return x.flush()
}

// encode adds prefix, value and a newline to x.buffer, or nothing if it fails.
func (x *exchange) encode(prefix string, value any) error {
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

func (x *exchange) flush() error {
	defer x.buffer.Reset()
	return x.write(x.buffer.Bytes())
}

// write sends data now. The deadline is on progress, so a slow reader of a large
// reply is served and an absent one is dropped.
func (x *exchange) write(data []byte) error {
	x.replied = true
	for part := range slices.Chunk(data, writeBytes) {
		_ = x.control.SetWriteDeadline(time.Now().Add(x.timeouts.write))
		_, err := x.w.Write(part)
		if err == nil {
			err = x.control.Flush()
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			x.stalled = true
			return statusErrorf(http.StatusRequestTimeout, "the client read nothing for %v", x.timeouts.write)
		}
		if err != nil && !errors.Is(err, http.ErrNotSupported) {
			return fmt.Errorf("writing the reply: %w", err)
		}
	}
	// Under HTTP/2 a deadline left standing would reset a stream that is only waiting for a token.
	_ = x.control.SetWriteDeadline(time.Time{})
	return nil
}
