package exchange

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/baton-serving/baton/internal/request"
)

// statusAborted is a status that clients do not retry, unlike 409 and 5xx.
const statusAborted = 499

// Error is a failure as the client sees it. Code is the HTTP status, as in vLLM.
type Error struct {
	Message string  `json:"message"`
	Type    string  `json:"type"`
	Param   *string `json:"param"`
	Code    int     `json:"code"`

	// Reason, if set, is a word on which Anthropic's clients act.
	Reason string `json:"-"`
	// Outline is Message with no text of the client's, for a log.
	Outline string `json:"-"`
	// Relayed, if set, is another server's error, which the client gets in place of this one.
	// It may quote the prompt, so it is never logged.
	Relayed json.RawMessage `json:"-"`

	retryAfter time.Duration
}

func (e *Error) Error() string { return e.Message }

func (e *Error) reply(x *Exchange, shape func(*Exchange, *Error) any) any {
	if e.Relayed != nil {
		return e.Relayed
	}
	return shape(x, e)
}

// Errorf reports a failure that exists only in HTTP and so has no request.Kind.
func Errorf(status int, format string, args ...any) *Error {
	name := strings.TrimSuffix(strings.ReplaceAll(cmp.Or(http.StatusText(status), "Aborted"), " ", ""), "Error")
	return &Error{Message: fmt.Sprintf(format, args...), Type: name + "Error", Code: status, Outline: request.Outline(format, args...)}
}

// Describe turns any error into what the client is told.
func Describe(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	cause := request.AsError(err)
	described := Errorf(statusOf(cause.Kind, err), "%s", cause.Message)
	described.retryAfter = cause.RetryAfter
	described.Outline = cmp.Or(cause.Outline, "a worker refused it, and has logged why")
	if cause.Param != "" {
		described.Param = &cause.Param
	}
	return described
}

func statusOf(kind request.Kind, err error) int {
	switch {
	case kind == request.KindInvalid:
		return http.StatusBadRequest
	case kind == request.KindNotFound:
		return http.StatusNotFound
	case kind == request.KindOverloaded:
		return http.StatusTooManyRequests
	case kind == request.KindAborted:
		return statusAborted
	case kind == request.KindUnavailable, kind == request.KindDraining, errors.Is(err, context.Canceled):
		// A client that is still there to see a cancellation has met a shutdown.
		return http.StatusServiceUnavailable
	case kind == request.KindTimeout, errors.Is(err, context.DeadlineExceeded):
		return http.StatusGatewayTimeout
	default:
		return http.StatusInternalServerError
	}
}

// WriteError answers r with err, in the shape of its route's dialect. A *request.Error
// sets the status and names the field; an unknown error is a 500.
func WriteError(w http.ResponseWriter, r *http.Request, err error) {
	x, _ := New(w, r, DefaultTimeouts) // err outranks a bad id
	x.Fail(err)
}

// Fail tells the client of err in whichever way is still open. If that write
// fails too, nobody is left to tell.
func (x *Exchange) Fail(err error) {
	failure := Describe(err)
	if x.replied {
		if x.streaming && x.QueueNamedEvent(x.dialect.errorEventName, failure.reply(x, x.dialect.errorEvent)) == nil {
			_ = x.EndEvents()
		}
		return
	}
	switch failure.Code {
	case http.StatusServiceUnavailable, http.StatusTooManyRequests:
		x.Header().Set("Retry-After", strconv.Itoa(max(1, int(math.Ceil(failure.retryAfter.Seconds())))))
	case http.StatusUnauthorized:
		x.Header().Set("WWW-Authenticate", "Bearer")
	}
	_ = x.SendJSON(failure.Code, failure.reply(x, x.dialect.errorBody))
}

// LogFailure writes one line about err. Call it before Fail.
func (x *Exchange) LogFailure(log *slog.Logger, err error) {
	failure := Describe(err)
	attrs := []any{"id", x.ID.String(), "method", request.Clip(x.Request.Method), "path", request.Clip(x.Request.URL.Path), "status", failure.Code}
	if failure.Param != nil {
		attrs = append(attrs, "param", *failure.Param)
	}
	switch {
	case failure.Code < http.StatusInternalServerError && !x.replied:
		log.Info("request refused", append(attrs, "cause", failure.Outline)...)
	case x.Request.Context().Err() != nil && !x.stalled:
		log.Debug("client left", "id", x.ID.String())
	case failure.Code == http.StatusBadRequest:
		log.Info("request failed", append(attrs, "error", failure.Outline)...)
	default:
		log.Info("request failed", append(attrs, "error", failure.Message)...)
	}
}
