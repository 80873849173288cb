package pool

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/baton-serving/baton/internal/api/exchange"
)

var errKeyRefused = errors.New("it refuses the proxy's key; set --vllm-api-key")

// workerFault is a failure that another worker might not have.
type workerFault struct {
	reply  *exchange.Error
	worker *worker
}

func (f *workerFault) Error() string { return f.reply.Message }

func (f *workerFault) Unwrap() error { return f.reply }

// blame reports a worker that gave no usable answer.
func blame(w *worker, status int, cause error) error {
	return &workerFault{exchange.Errorf(status, "the vLLM worker at %s failed: %v", w.address, cause), w}
}

// refusal passes on a worker's own error.
func (d *dialect) refusal(w *worker, status int, body []byte) error {
	clientsFault := status >= 400 && status < 500 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests
	switch {
	case status == http.StatusUnauthorized:
		return blame(w, http.StatusBadGateway, errKeyRefused)
	case status < 400 || status > 599 || (!clientsFault && !json.Valid(body)):
		return blame(w, http.StatusBadGateway, fmt.Errorf("status %d", status))
	case !json.Valid(body):
		return exchange.Errorf(status, "the vLLM worker at %s refused the request: %.200s", w.address, body)
	}
	reply := exchange.Errorf(status, "the vLLM worker at %s answered %d", w.address, status)
	reply.Outline = reply.Message
	switch said := parseError(body); {
	case d.relaysErrors:
		reply.Relayed = body
	case clientsFault: // its message may quote the prompt, and only a client's fault stays out of the log
		reply.Message, reply.Param = cmp.Or(said.Message, reply.Message), said.Param
	}
	if clientsFault {
		return reply
	}
	return &workerFault{reply, w}
}

// statusOfType is for Anthropic's errors, which have no code in a stream.
var statusOfType = map[string]int{
	"invalid_request_error": http.StatusBadRequest, "not_found_error": http.StatusNotFound, "rate_limit_error": http.StatusTooManyRequests,
}

// refusalInEvent blames the worker for an error that names no status.
func (d *dialect) refusalInEvent(w *worker, data []byte) error {
	said := parseError(data)
	return d.refusal(w, cmp.Or(said.Code, statusOfType[said.Type], http.StatusInternalServerError), bytes.Clone(data))
}

// parseError reads what it can. Every dialect keeps its error under the same key.
func parseError(body []byte) exchange.Error {
	var reply struct{ Error exchange.Error }
	_ = json.Unmarshal(body, &reply)
	return reply.Error
}
