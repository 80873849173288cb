// Package decode owns the consumer's half of a hand-off: it claims the KV,
// reserves blocks once it is offered, and lets the engine go on from it only
// after it has been verified. KV in any doubt is recomputed, or the request
// fails with the cause.
package decode

import (
	"errors"

	"github.com/baton-serving/baton/internal/engine"
	"github.com/baton-serving/baton/internal/engine/leg"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/kvconnector"
)

// Role starts decode legs. It is safe for concurrent use.
type Role struct {
	Engine    *engine.Engine
	Connector kvconnector.Importer
	Metrics   *metrics.Transfers
}

// Options shape one leg.
type Options struct {
	// Exporter is the IP address and port of the prefill worker's KV socket.
	Exporter string
	// AwaitToken says that the caller will supply the token that prefill sampled.
	AwaitToken bool
	// Recompute lets the request outlive a failed transfer.
	Recompute bool
}

// Start accepts a request whose Transfer has an id. Cancelling the leg's job
// ends the transfer too.
func (r *Role) Start(req *request.Request, opts Options) (*leg.Leg, error) {
	claim, err := r.Connector.Import(req.Transfer.TransferID, r.Engine.Prompt(req), opts.Exporter)
	if err != nil {
		return nil, leg.Refusal(err)
	}
	job, err := r.Engine.SubmitImport(req, opts.AwaitToken)
	if err != nil {
		// This frees the exporter's blocks now, not when their lease runs out.
		claim.Abort(errors.New("decode refused the request: " + err.Error()))
		return nil, err
	}
	return leg.Run(job, claim, r.Metrics, func() kvconnector.Report { return Receive(leg.Select, job, claim, opts.Recompute) }), nil
}

// Job is what Receive needs of an [engine.Job].
type Job interface {
	Reserve() <-chan struct{}
	Reservation() engine.Reservation
	Done() <-chan struct{}
	Err() error
	GivenUp() bool
	Imported(sameNumerics bool)
	Fail(cause error)
	Unpin()
}

// Receive takes a claim from its offer to its end, and then unpins the job.
func Receive(wait leg.Selector, job Job, claim kvconnector.Import, recompute bool) kvconnector.Report {
	var reserved leg.Signal
	for offered := claim.Offered(); ; {
		switch wait([4]leg.Signal{offered, reserved, job.Done(), claim.Done()}) {
		case offered:
			offered, reserved = nil, job.Reserve()
		case reserved:
			reserved = nil
			room := job.Reservation()
			claim.Want(room.First, room.Sink)
		case job.Done():
			claim.Abort(job.Err())
			return resume(job, claim.Report(), false, recompute)
		case claim.Done():
			return resume(job, claim.Report(), !job.GivenUp(), recompute)
		}
	}
}

// resume tells the engine what became of the transfer, and so unpins the job.
// wanted says that somebody still waits for the job's answer.
func resume(job Job, report kvconnector.Report, wanted, recompute bool) kvconnector.Report {
	if report.Outcome == kvconnector.OK {
		job.Imported(report.SameNumerics)
		return report
	}
	switch {
	case wanted && recompute:
		report.Outcome = metrics.Recomputed
	case wanted:
		kind := request.KindInternal
		if report.Outcome == kvconnector.Expired {
			kind = request.KindTimeout
		}
		job.Fail(request.Errorf(kind, "KV transfer %s: %v", report.Outcome, report.Cause))
	}
	job.Unpin()
	return report
}
