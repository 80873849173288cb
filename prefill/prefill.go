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
	return leg.Run(job, export, r.Metrics, func() kvconnector.Report { return hold(job, export) }), nil
}

// hold keeps the job's blocks for as long as the export needs them.
func hold(job *engine.Job, export kvconnector.Export) kvconnector.Report {
	defer job.Unpin()
	select {
	case <-export.Done():
	case <-job.Done():
		if err := job.Err(); err != nil {
			export.Abort(err)
		}
	}
	return export.Report()
}
