package pool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/api/membudget"
)

var (
	errFrozen = errors.New("it has stopped answering health checks")
	errQuiet  = errors.New("it has sent nothing for too long")
)

// call is one HTTP request to a worker. Closing it hangs up, which makes vLLM abort the request.
type call struct {
	pool       *Pool
	assignment *assignment
	dialect    *dialect
	request    *http.Request
	response   *http.Response
	cancel     context.CancelCauseFunc
	claim      *membudget.Claim
	quiet      *time.Timer
	stopWatch  func() bool
}

func newRequest(ctx context.Context, method, url, key string, body io.Reader) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	if err == nil && key != "" {
		req.Header.Set("Authorization", "Bearer "+key)
	}
	return req, err
}

// newCall passes on none of the client's headers but its id, trace and priority.
func (p *Pool) newCall(ctx context.Context, x *relay, s *assignment, body []byte) (*call, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	req, err := newRequest(ctx, http.MethodPost, s.url+x.Request.URL.Path, p.cfg.WorkerKey, bytes.NewReader(body))
	if err != nil {
		cancel(err)
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set(exchange.IDHeader, x.ID.String())
	for _, name := range []string{"Traceparent", "Tracestate", "X-Vllm-Priority"} {
		if value := x.Request.Header.Get(name); value != "" {
			req.Header.Set(name, value)
		}
	}
	return &call{
		pool: p, assignment: s, dialect: x.dialect, request: req, cancel: cancel, claim: p.cfg.Memory.Claim(),
		quiet:     time.AfterFunc(p.timeouts.quiet, func() { cancel(errQuiet) }),
		stopWatch: context.AfterFunc(s.responsive, func() { cancel(errFrozen) }),
	}, nil
}

// send returns nil once the worker has answered 200.
func (c *call) send() (err error) {
	if c.response, err = c.pool.transport.RoundTrip(c.request); err != nil { //nolint:bodyclose // close does
		return c.broke(err)
	}
	if c.response.StatusCode == http.StatusOK {
		return nil
	}
	body, err := c.readAll()
	if err != nil {
		return err
	}
	return c.dialect.refusal(c.assignment.worker, c.response.StatusCode, body)
}

func (c *call) isStream() bool {
	return strings.HasPrefix(c.response.Header.Get("Content-Type"), "text/event-stream")
}

func (c *call) readAll() ([]byte, error) {
	data, err := c.claim.ReadAll(c.response.Body, c.response.ContentLength, maxReplyBytes)
	switch {
	case errors.Is(err, membudget.ErrTooLong):
		return nil, exchange.Errorf(http.StatusBadGateway, "the worker's reply is over the limit of %d MiB", maxReplyBytes>>20)
	case membudget.IsRefusal(err):
		return nil, err
	case err != nil:
		return nil, c.broke(err)
	}
	return data, nil
}

// broke says whose fault an I/O error is.
func (c *call) broke(err error) error {
	switch cause := context.Cause(c.request.Context()); {
	case c.pool.ctx.Err() != nil:
		return exchange.Errorf(http.StatusServiceUnavailable, "the proxy is shutting down")
	case errors.Is(cause, errFrozen), errors.Is(cause, errQuiet):
		return blame(c.assignment.worker, http.StatusGatewayTimeout, cause)
	case cause != nil:
		return cause
	}
	return blame(c.assignment.worker, http.StatusServiceUnavailable, fmt.Errorf("the connection broke: %w", err))
}

func (c *call) close() {
	c.quiet.Stop()
	c.stopWatch()
	c.claim.Release()
	if c.response != nil {
		_ = c.response.Body.Close()
	}
	c.cancel(nil)
}
