package pool

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"time"

	"github.com/baton-serving/baton/internal/request"
)

// A worker's connection is kept if its reply ends within these limits after its last event.
const (
	lingerLimit = 100 * time.Millisecond
	lingerBytes = 64 << 10
)

// decode sends body to a worker and passes its answer on. commit, if set, is
// asked just before the client gets its first byte, and may say no.
func (p *Pool) decode(ctx context.Context, x *relay, s *assignment, body []byte, commit func() bool) error {
	c, err := p.newCall(ctx, x, s, body)
	if err != nil {
		return err
	}
	defer c.close()
	if err := c.send(); err != nil {
		return err
	}
	if c.isStream() {
		return p.relayEvents(x, c, commit)
	}
	data, err := c.readAll()
	if err != nil {
		return err
	}
	x.finish = x.dialect.finishIn(data)
	return x.SendEncoded(http.StatusOK, data)
}

// relayEvents passes on whole events, all that have arrived in one write. vLLM sends 200, and in some
// dialects a few events, before it has computed anything, so those wait for an event that is a result.
func (p *Pool) relayEvents(x *relay, c *call, commit func() bool) error {
	arrivals := bufio.NewScanner(c.response.Body)
	arrivals.Buffer(nil, maxReplyBytes)
	arrivals.Split(x.readyEvents)
	for arrivals.Scan() {
		c.quiet.Reset(p.timeouts.quiet)
		text := arrivals.Bytes()
		if !x.Replied() {
			switch first, _ := x.dialect.firstResult(text); {
			case first.is(fails):
				return x.dialect.refusalInEvent(c.assignment.worker, first.data)
			case commit != nil && !commit():
				return context.Canceled
			}
			x.BeginEvents()
		}
		if done := p.observe(x, text); done {
			// A client may hang up on the last event, which would cost the worker's connection too.
			last := bytes.Clone(text)
			c.quiet.Reset(lingerLimit)
			_, _ = io.CopyN(io.Discard, c.response.Body, lingerBytes)
			return x.Write(last)
		}
		if err := x.Write(text); err != nil {
			return err
		}
	}
	return c.broke(cmp.Or(arrivals.Err(), io.ErrUnexpectedEOF))
}

// readyEvents is a bufio.SplitFunc. It drops an event that was cut short.
func (x *relay) readyEvents(data []byte, _ bool) (int, []byte, error) {
	text := wholeEvents(data)
	ready := len(text) > 0
	if !x.Replied() {
		_, ready = x.dialect.firstResult(text)
	}
	if !ready {
		return 0, nil, nil
	}
	return len(text), text, nil
}

// observe records the tokens in text, and reports whether the stream has ended.
func (p *Pool) observe(x *relay, text []byte) (done bool) {
	now := time.Now()
	for e := range x.dialect.events(text) {
		x.Events++
		switch {
		case e.is(fails):
			x.finish = request.FinishError
		case e.is(mayFinish) && x.finish != request.FinishError:
			x.finish = cmp.Or(x.dialect.finishIn(e.data), x.finish)
		}
		if e.is(isToken) {
			p.cfg.Metrics.Token(&x.timeline, now)
		}
		if e.is(ends) {
			return true
		}
	}
	return false
}
