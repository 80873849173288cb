package proxy

import (
	"time"

	"github.com/baton-serving/baton/internal/routing"
	"github.com/baton-serving/baton/kvconnector"
	pb "github.com/baton-serving/baton/proto"
)

const (
	// A broken link is not used for minBackoff, and twice as long after each failed probe.
	minBackoff = time.Second
	maxBackoff = 30 * time.Second
	// trialTime keeps other requests off a link until a trial has had time to fail.
	trialTime = kvconnector.DefaultPeerTimeout + 2*time.Second
	// measurementLife is how long --split auto goes by an overhead before it measures again.
	measurementLife = 30 * time.Second
)

type pair struct{ prefill, decode *worker }

// link is what hand-offs have shown of one pair. The registry guards it.
type link struct {
	connector                  string
	transfers, failures, bytes int64

	// backoff is 0 unless the link is broken.
	backoff time.Duration
	retryAt time.Time
	probing bool
	cause   string

	// overhead and tokens are moving means.
	overhead   time.Duration
	tokens     int
	measuredAt time.Time
}

func (l *link) view(now time.Time) routing.Link {
	view := routing.Link{Usable: l.backoff == 0 || now.After(l.retryAt)}
	if now.Sub(l.measuredAt) < measurementLife {
		view.Overhead, view.Tokens = l.overhead, l.tokens
	}
	return view
}

// tried notes that a hand-off is starting. A pair that has had none has no link yet.
func (l *link) tried(now time.Time) {
	if l != nil && l.backoff > 0 {
		l.probing, l.retryAt = true, now.Add(trialTime)
	}
}

func (l *link) worked(report *pb.TransferReport, overhead time.Duration, tokens int, now time.Time) {
	l.connector, l.backoff, l.probing, l.cause = report.GetConnector(), 0, false, ""
	l.transfers++
	l.bytes += int64(report.GetBytes())
	if now.Sub(l.measuredAt) < measurementLife {
		overhead, tokens = (3*l.overhead+overhead)/4, (3*l.tokens+tokens)/4
	}
	l.overhead, l.tokens, l.measuredAt = overhead, tokens, now
}

// failed takes the many transfers that one outage ends as one failure.
func (l *link) failed(cause string, now time.Time) {
	l.failures++
	l.cause = cause
	if l.backoff == 0 || l.probing {
		l.backoff, l.probing = min(max(minBackoff, 2*l.backoff), maxBackoff), false
		l.retryAt = now.Add(l.backoff)
	}
}

// noteTransfer learns from decode's report, which came overhead after prefill's token.
func (r *registry) noteTransfer(ends pair, report *pb.TransferReport, overhead time.Duration, tokens int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	outcome := kvconnector.Outcome(report.GetOutcome())
	if ends.prefill.gone || ends.decode.gone || outcome == kvconnector.Aborted {
		return
	}
	l := r.links[ends]
	if l == nil {
		l = &link{}
		r.links[ends] = l
	}
	attrs := []any{"prefill", ends.prefill.http, "decode", ends.decode.http}
	switch wasBroken := l.backoff > 0; outcome {
	case kvconnector.OK:
		l.worked(report, overhead, tokens, time.Now())
		if wasBroken {
			r.metrics.AddBrokenPairs(-1)
			r.log.Info("a link works again", attrs...)
		}
	default:
		l.failed(report.GetCause(), time.Now())
		if !wasBroken {
			r.metrics.AddBrokenPairs(1)
			r.log.Warn("a link is broken; it is routed around and tried again later", append(attrs, "cause", l.cause)...)
		}
	}
}

func (r *registry) dropLinks(w *worker) {
	for ends, l := range r.links {
		if ends.prefill == w || ends.decode == w {
			delete(r.links, ends)
			if l.backoff > 0 {
				r.metrics.AddBrokenPairs(-1)
			}
		}
	}
}
