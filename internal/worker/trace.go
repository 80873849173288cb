package worker

import (
	"cmp"
	"time"

	"github.com/baton-serving/baton/internal/request"
)

// trace writes the spans of a request that has ended. Writing them all at once
// means that a worker which is killed leaves no span without its parent.
func (w *worker) trace(e *entry, now time.Time) {
	imports, name := e.leg != nil && e.req.Transfer.DoRemotePrefill, "whole request"
	if imports {
		name = "decode leg"
	} else if e.leg != nil {
		name = "prefill leg"
	}
	span, times := w.tracer.Start(e.req.Traceparent, name, e.req.Arrived), e.job.Timeline()
	if !span.Recording() {
		return
	}
	ids := func() (string, string, string) { return e.req.ID.String(), e.job.ID().String(), e.transferID() }
	var failure error
	if err := e.job.Err(); err != nil && (times.Finish == request.FinishError) {
		failure = err
	}
	sources := e.job.Sources()
	span.Count("baton.prompt.computed", sources.Computed).Count("baton.prompt.cache", sources.Cache).Count("baton.prompt.host", sources.Host).
		Count("baton.prompt.disk", sources.Disk).Count("baton.prompt.peer", sources.Peer).Count("baton.prompt.transfer", sources.Transfer)
	span.IDs(ids()).Set("baton.worker", w.sockets.httpAddress()).Set("baton.finish", string(times.Finish)).
		Count("gen_ai.usage.input_tokens", times.PromptTokens).Count("gen_ai.usage.output_tokens", times.Tokens).End(now, failure)
	phase := func(name string, from, to time.Time) {
		if !from.IsZero() && to.After(from) {
			span.Child(name, from).IDs(ids()).End(to, nil)
		}
	}
	phase("queue", times.Arrived, cmp.Or(times.Scheduled, times.Ended))
	for _, load := range e.job.Loads() {
		span.Child("load", load.Began).IDs(ids()).Set("baton.from", cmp.Or(load.Peer, "tiers")).Set("baton.outcome", string(load.Outcome)).
			Count("baton.tokens", load.Tokens).End(load.Ended, load.Cause)
	}
	if imports {
		phase("decode", times.Scheduled, times.Ended)
	} else {
		phase("prefill", times.Scheduled, cmp.Or(times.First, times.Ended))
		if times.Tokens > 1 {
			phase("decode", times.First, times.Ended)
		}
	}
	if e.leg != nil {
		report, ended := e.leg.Report(), e.leg.SettledAt()
		span.Child("transfer", ended.Add(-report.Duration)).IDs(ids()).Set("baton.outcome", string(report.Outcome)).
			Set("baton.connector", report.Connector).Count("baton.bytes", int(report.Bytes)).End(ended, report.Cause)
	}
}
