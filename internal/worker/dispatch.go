package worker

import (
	"context"
	"log/slog"

	"github.com/baton-serving/baton/decode"
	"github.com/baton-serving/baton/internal/cluster/discovery"
	"github.com/baton-serving/baton/internal/engine"
	"github.com/baton-serving/baton/internal/engine/leg"
	"github.com/baton-serving/baton/internal/request"
)

// terms are what a caller's API adds to a request.
type terms struct {
	// vouched says that a proxy named the exporter, so --kv-peers does not apply.
	vouched         bool
	awaitToken      bool
	forbidRecompute bool
}

// start hands req to the role that its parameters call for. The leg is nil for
// a request that is served whole.
func (w *worker) start(ctx context.Context, req *request.Request, t terms) (*engine.Job, *leg.Leg, error) {
	e, role := &entry{req: req}, w.role()
	if t.vouched && w.connector != nil {
		role = discovery.Both // a proxy may not have heard of a switch yet, and either leg works
	}
	var err error
	switch {
	case req.Transfer == nil:
		e.job, err = w.startWhole(req, t)
	case req.Transfer.DoRemoteDecode && role.Exports():
		e.leg, err = w.prefill.Start(req)
	case req.Transfer.DoRemotePrefill && role.Imports():
		e.leg, err = w.startDecode(ctx, req, t)
	default:
		err = request.Invalid("kv_transfer_params", "this worker's role is %s, so it cannot take this leg of a hand-off", role)
	}
	if err != nil {
		if request.AsError(err).Kind == request.KindOverloaded {
			w.metrics.Overloaded()
		}
		return nil, nil, err
	}
	if e.leg != nil {
		e.job = e.leg.Job
	}
	w.track(e)
	return e.job, e.leg, nil
}

func (w *worker) startWhole(req *request.Request, t terms) (*engine.Job, error) {
	job, err := w.engine.Submit(req)
	if err != nil || w.role() != discovery.Decode {
		return job, err
	}
	level, cause := slog.LevelWarn, "no kv_transfer_params"
	switch {
	case t.vouched: // a proxy may have chosen this, and warns for itself where it is a fallback
		level = slog.LevelInfo
	case req.Choice > 0 && w.loaded.kv.Layout().State.Blocks > 0:
		cause = "a recurrent state that is handed off serves only the first of n choices"
	case req.Choice > 0: // over HTTP it finds the blocks of the first choice's claim
		return job, nil
	}
	w.metrics.Unsplit()
	job.Log().Log(context.Background(), level, cause+": this decode worker computes the prompt itself")
	return job, nil
}

func (w *worker) startDecode(ctx context.Context, req *request.Request, t terms) (*leg.Leg, error) {
	exporter, err := w.cfg.Network.Trust.Peer(ctx, req.Transfer.RemoteAddress())
	if err != nil {
		return nil, request.Invalid("kv_transfer_params", "remote_host: %v", err)
	}
	if !t.vouched && !w.cfg.Transfer.Peers.Contains(exporter.Addr()) {
		return nil, request.Invalid("kv_transfer_params", "remote_host %s is outside --kv-peers", exporter.Addr())
	}
	return w.decode.Start(req, decode.Options{
		Exporter: exporter.String(), AwaitToken: t.awaitToken, Recompute: w.cfg.Transfer.Recompute && !t.forbidRecompute,
	})
}
