package pool

import (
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
func refusal(w *worker, status int, body []byte) error {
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
	reply.Relayed, reply.Outline = body, reply.Message
	if clientsFault {
		return reply
	}
	return &workerFault{reply, w}
}
