package openai

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/baton-serving/baton/internal/request"
)

// statusAborted is a status that clients do not retry, unlike 409 and 5xx.
const statusAborted = 499

// apiError is a failure as the client sees it. Code is the HTTP status, as in vLLM.
type apiError struct {
	Message string  `json:"message"`
	Type    string  `json:"type"`
	Param   *string `json:"param"`
	Code    int     `json:"code"`

	retryAfter time.Duration
	// outline is Message for a log.
	outline string
}

func (e *apiError) Error() string { return e.Message }

type errorReply struct {
	Error *apiError `json:"error"`
}

// statusErrorf reports a failure that exists only in HTTP and so has no request.Kind.
func statusErrorf(status int, format string, args ...any) *apiError {
	name := strings.TrimSuffix(strings.ReplaceAll(cmp.Or(http.StatusText(status), "Aborted"), " ", ""), "Error")
	return &apiError{Message: fmt.Sprintf(format, args...), Type: name + "Error", Code: status, outline: request.Outline(format, args...)}
}

func describe(err error) *apiError {
	if known, ok := errors.AsType[*apiError](err); ok {
		return known
	}
	cause := request.AsError(err)
	described := statusErrorf(statusOf(cause.Kind, err), "%s", cause.Message)
	described.retryAfter = cause.RetryAfter
	described.outline = cmp.Or(cause.Outline, "a worker refused it, and has logged why")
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

// WriteError answers with err in OpenAI's shape. A *request.Error sets the
// status and names the field; an unknown error is a 500.
func WriteError(w http.ResponseWriter, err error) {
	x := &exchange{w: w, control: http.NewResponseController(w), timeouts: defaultTimeouts}
	x.fail(err)
}

// fail tells the client of err in whichever way is still open. If that write
// fails too, nobody is left to tell.
func (x *exchange) fail(err error) {
	failure := describe(err)
	if x.replied {
		if x.streaming && x.queueEvent(errorReply{failure}) == nil {
			_ = x.endEvents()
		}
		return
	}
	switch failure.Code {
	case http.StatusServiceUnavailable, http.StatusTooManyRequests:
		x.w.Header().Set("Retry-After", strconv.Itoa(max(1, int(math.Ceil(failure.retryAfter.Seconds())))))
	case http.StatusUnauthorized:
		x.w.Header().Set("WWW-Authenticate", "Bearer")
	}
	_ = x.sendJSON(failure.Code, errorReply{failure})
}
