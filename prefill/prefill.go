// Package prefill owns the producer's half of a hand-off: it opens the export,
// has the engine compute the prompt into it, and keeps the blocks pinned until
// the importer has them, gives up, or lets its lease run out.
package prefill

import (
	"errors"

	"github.com/baton-serving/baton/internal/engine"
	"github.com/baton-serving/baton/internal/engine/leg"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/kvconnector"
)

// Role starts prefill legs. It is safe for concurrent use.
type Role struct {
	Engine    *engine.Engine
	Connector kvconnector.Exporter
	Metrics   *metrics.Transfers
}

// Start accepts a request whose Transfer has an id. The leg's job yields one
// token. Its export outlives the job, and cleans up after itself.
func (r *Role) Start(req *request.Request) (*leg.Leg, error) {
	export, err := r.Connector.Export(req.Transfer.TransferID, r.Engine.Prompt(req))
	if err != nil {
		return nil, leg.Refusal(err)
	}
	job, err := r.Engine.SubmitExport(req, export)
	if err != nil {
		export.Abort(errors.New("prefill refused the request: " + err.Error()))
		return nil, err
	}
	return leg.Run(job, export, r.Metrics, func() kvconnector.Report { return Hold(leg.Select, job, export) }), nil
}

// Job is what Hold needs of an [engine.Job].
type Job interface {
	Done() <-chan struct{}
	Err() error
	Unpin()
}

// Hold keeps the job's blocks for as long as the export needs them.
func Hold(wait leg.Selector, job Job, export kvconnector.Export) kvconnector.Report {
	if wait([4]leg.Signal{export.Done(), job.Done()}) == job.Done() && job.Err() != nil {
		export.Abort(job.Err())
	}
	report := export.Report()
	job.Unpin()
	return report
}
