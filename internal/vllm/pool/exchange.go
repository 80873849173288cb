package pool

import (
	"errors"
	"net/http"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/baton-serving/baton/internal/api/membudget"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/request"
)

const idHeader = "X-Request-Id"

// errClientGone ends a request whose client has hung up, or has stopped reading.
var errClientGone = errors.New("the client has left")

// exchange is the client's side of one request. Errors from setting a deadline
// are dropped: a dead connection fails the next read or write.
type exchange struct {
	w        http.ResponseWriter
	r        *http.Request
	control  *http.ResponseController
	timeouts *timeouts
	id       request.ExternalID
	claim    *membudget.Claim
	data     []byte
	body     object
	model    string
	timeline metrics.Timeline
	finish   request.FinishReason
	// replied says that the status has been sent, so that nothing can be tried again.
	replied bool
}

func newExchange(w http.ResponseWriter, r *http.Request, limits *timeouts) *exchange {
	x := &exchange{w: w, r: r, control: http.NewResponseController(w), timeouts: limits, id: request.NewExternalID()}
	x.timeline = metrics.NewTimeline(&request.Request{Arrived: time.Now(), Traceparent: r.Header.Get("Traceparent")})
	// Set here because net/http also drains the body of a refused request.
	_ = x.control.SetReadDeadline(x.timeline.Arrived.Add(limits.body))
	return x
}

// adoptID takes the client's id, if it gave one, from the header or field param.
func (x *exchange) adoptID(param, text string) error {
	if text == "" {
		return nil
	}
	id, err := request.ParseExternalID(param, text)
	if err == nil {
		x.id = id
	}
	return err
}

func (x *exchange) readRequest() (err error) {
	if x.data, err = x.readBody(); err != nil {
		return err
	}
	if x.body, err = parseObject(x.data); err != nil {
		return err
	}
	x.model = textOf(x.body.get("model"))
	if x.r.Header.Get(idHeader) != "" {
		return nil
	}
	return x.adoptID("request_id", textOf(x.body.get("request_id")))
}

func (x *exchange) readBody() ([]byte, error) {
	data, err := x.claim.ReadRequest(x.r.Body, x.r.ContentLength, maxBodyBytes)
	switch {
	case errors.Is(err, membudget.ErrTooLong):
		return nil, failf(http.StatusRequestEntityTooLarge, "the request body is over the limit of %d MiB", maxBodyBytes>>20)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, failf(http.StatusRequestTimeout, "the request body did not arrive within %v", x.timeouts.body)
	case membudget.IsRefusal(err):
		return nil, err
	case err != nil:
		return nil, failf(http.StatusBadRequest, "the request body could not be read: %v", err)
	}
	_ = x.control.SetReadDeadline(time.Time{})
	return data, nil
}

func (x *exchange) sendHeader(status int, contentType string) {
	x.replied = true
	x.w.Header().Set(idHeader, x.id.String())
	x.w.Header().Set("Content-Type", contentType)
	x.w.WriteHeader(status)
}

func (x *exchange) sendJSON(status int, data []byte) error {
	x.w.Header().Set("Content-Length", strconv.Itoa(len(data)))
	x.sendHeader(status, "application/json")
	return x.write(data)
}

func (x *exchange) beginEvents() {
	x.w.Header().Set("Cache-Control", "no-cache")
	x.w.Header().Set("X-Accel-Buffering", "no") // or nginx holds tokens back
	x.sendHeader(http.StatusOK, "text/event-stream; charset=utf-8")
}

// write sends data now, under a deadline on progress.
func (x *exchange) write(data []byte) error {
	for part := range slices.Chunk(data, writeBytes) {
		_ = x.control.SetWriteDeadline(time.Now().Add(x.timeouts.write))
		if _, err := x.w.Write(part); err != nil || x.control.Flush() != nil {
			return errClientGone
		}
	}
	// Under HTTP/2 a deadline left standing would reset a stream that is only waiting for a token.
	_ = x.control.SetWriteDeadline(time.Time{})
	return nil
}

// fail tells the client in whichever way is still open.
func (x *exchange) fail(f *failure) {
	if x.replied {
		// The first line break ends an event that lacks its blank line.
		_ = x.write(slices.Concat([]byte("\ndata: "), f.body, []byte("\n\ndata: [DONE]\n\n")))
		return
	}
	if f.status == http.StatusServiceUnavailable || f.status == http.StatusTooManyRequests {
		x.w.Header().Set("Retry-After", "1")
	}
	_ = x.sendJSON(f.status, f.body)
}
