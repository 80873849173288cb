package pool

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/baton-serving/baton/internal/api/sse"
	"github.com/baton-serving/baton/internal/request"
)

// A worker's connection is kept if its reply ends within these limits after [DONE].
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
	x.finish = finishIn(data)
	return x.SendEncoded(http.StatusOK, data)
}

// relayEvents passes on whole lines, all that have arrived in one write. vLLM
// sends 200 before it has computed anything, so the status waits for an event.
func (p *Pool) relayEvents(x *relay, c *call, commit func() bool) error {
	arrivals := bufio.NewScanner(c.response.Body)
	arrivals.Buffer(nil, maxReplyBytes)
	arrivals.Split(wholeLines)
	for arrivals.Scan() {
		c.quiet.Reset(p.timeouts.quiet)
		lines := arrivals.Bytes()
		if !x.Replied() {
			first := firstEvent(lines)
			switch {
			case first == nil:
				continue
			case isError(first):
				return refusalInEvent(c.assignment.worker, first)
			case commit != nil && !commit():
				return context.Canceled
			}
			x.BeginEvents()
		}
		if done := p.observe(x, lines); done {
			// A client may hang up on [DONE], which would cost the worker's connection too.
			last := bytes.Clone(lines)
			c.quiet.Reset(lingerLimit)
			_, _ = io.CopyN(io.Discard, c.response.Body, lingerBytes)
			return x.Write(last)
		}
		if err := x.Write(lines); err != nil {
			return err
		}
	}
	if x.Replied() {
		_ = x.Write([]byte("\n")) // ends an event that lacks its blank line, before the error's
	}
	return c.broke(cmp.Or(arrivals.Err(), io.ErrUnexpectedEOF))
}

// wholeLines is a bufio.SplitFunc. It drops a line that was cut short.
func wholeLines(data []byte, _ bool) (int, []byte, error) {
	if end := bytes.LastIndexByte(data, '\n') + 1; end > 0 {
		return end, data[:end], nil
	}
	return 0, nil, nil
}

func firstEvent(lines []byte) []byte {
	for line := range bytes.Lines(lines) {
		if event := sse.Data(line); len(event) > 0 {
			return event
		}
	}
	return nil
}

// observe records the tokens in lines, and reports whether the stream has ended.
// Events are searched, not parsed. No text can pass for a key, as its quotes are escaped.
func (p *Pool) observe(x *relay, lines []byte) (done bool) {
	now := time.Now()
	for line := range bytes.Lines(lines) {
		switch event := sse.Data(line); {
		case len(event) == 0:
		case string(event) == sse.Done:
			return true
		case isError(event):
			x.finish = request.FinishError
		case bytes.Contains(event, []byte(`"choices":[]`)):
		default:
			if x.finish != request.FinishError {
				x.finish = cmp.Or(finishIn(event), x.finish)
			}
			if !bytes.Contains(event, []byte(`{"role":"assistant","content":""}`)) {
				p.cfg.Metrics.Token(&x.timeline, now)
			}
		}
	}
	return false
}

func isError(event []byte) bool { return bytes.HasPrefix(event, []byte(`{"error":`)) }

func refusalInEvent(w *worker, event []byte) error {
	var reply struct{ Error struct{ Code int } }
	_ = json.Unmarshal(event, &reply) // with no code it counts as the worker's fault
	return refusal(w, cmp.Or(reply.Error.Code, http.StatusInternalServerError), bytes.Clone(event))
}

// finishIn returns the first finish_reason in a reply or an event, as the metrics name it.
func finishIn(data []byte) request.FinishReason {
	_, value, _ := bytes.Cut(data, []byte(`"finish_reason":`))
	switch value = bytes.TrimLeft(value, " "); {
	case !bytes.HasPrefix(value, []byte(`"`)):
		return request.NotFinished
	case bytes.HasPrefix(value, []byte(`"length"`)):
		return request.FinishLength
	case bytes.HasPrefix(value, []byte(`"abort"`)), bytes.HasPrefix(value, []byte(`"error"`)):
		return request.FinishError
	}
	return request.FinishStop
}
