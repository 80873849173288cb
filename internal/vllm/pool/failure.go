package pool

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/baton-serving/baton/internal/request"
)

var errKeyRefused = errors.New("it refuses the proxy's key; set --vllm-api-key")

// failure is an error as the client will see it, if nothing else can be tried.
type failure struct {
	status int
	// body is OpenAI-shaped JSON. A worker's may quote the prompt, so only cause is logged.
	body  []byte
	cause string
	// outline is cause with no text of the client's, for the log of a refusal.
	outline string
	// culprit, if set, is the worker at fault: another may succeed.
	culprit *worker
}

func (f *failure) Error() string { return f.cause }

func failf(status int, format string, args ...any) *failure {
	return failParam(status, nil, format, args...)
}

func failParam(status int, param *string, format string, args ...any) *failure {
	message := fmt.Sprintf(format, args...)
	kind := strings.TrimSuffix(strings.ReplaceAll(http.StatusText(status), " ", ""), "Error") + "Error"
	body, _ := json.Marshal(map[string]any{"error": map[string]any{"message": message, "type": kind, "param": param, "code": status}})
	return &failure{status: status, body: body, cause: message, outline: request.Outline(format, args...)}
}

// blame reports a worker that gave no usable answer.
func blame(w *worker, status int, cause error) *failure {
	f := failf(status, "the vLLM %s worker at %s failed: %v", w.role, w.address, cause)
	f.culprit = w
	return f
}

// refusal passes on a worker's own error.
func refusal(w *worker, status int, body []byte) *failure {
	clientsFault := status >= 400 && status < 500 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests
	switch {
	case status == http.StatusUnauthorized:
		return blame(w, http.StatusBadGateway, errKeyRefused)
	case status < 400 || status > 599 || (!clientsFault && !json.Valid(body)):
		return blame(w, http.StatusBadGateway, fmt.Errorf("status %d", status))
	case !json.Valid(body):
		return failf(status, "the vLLM worker at %s refused the request: %.200s", w.address, body)
	}
	f := &failure{status: status, body: body, cause: fmt.Sprintf("the vLLM %s worker at %s answered %d", w.role, w.address, status)}
	if f.outline = f.cause; !clientsFault {
		f.culprit = w
	}
	return f
}

func asFailure(err error) *failure {
	if known, ok := errors.AsType[*failure](err); ok {
		return known
	}
	switch known := request.AsError(err); known.Kind {
	case request.KindInvalid:
		f := failParam(http.StatusBadRequest, &known.Param, "%s", known.Message)
		f.outline = known.Outline
		return f
	case request.KindOverloaded:
		return failf(http.StatusTooManyRequests, "%s", request.Loggable(known.Message))
	}
	return failf(http.StatusInternalServerError, "%v", err)
}
