package worker

import (
	"context"
	"time"

	"google.golang.org/grpc"

	"github.com/baton-serving/baton/internal/request"
)

// handOverTimeout is for the last words of calls that have been told to end.
const handOverTimeout = 2 * time.Second

func errDraining() error { return request.Errorf(request.KindDraining, "the worker is shutting down") }

// drain stops new work and waits for the rest, up to --drain-timeout. What is
// left then ends with an error that has a proxy move it. ctx ends it early.
func (w *worker) drain(ctx context.Context) {
	if inside := w.gate.Close(); inside > 0 {
		w.cfg.Log.Info("draining", "requests", len(w.requests.list()), "timeout", w.cfg.DrainTimeout)
	}
	if w.gate.Wait(ctx, w.cfg.DrainTimeout) {
		return
	}
	left := w.requests.list()
	w.cfg.Log.Warn("the drain timed out; a proxy moves its requests to other workers", "requests", len(left))
	for _, e := range left {
		e.fail(errDraining())
	}
	w.gate.Wait(ctx, handOverTimeout)
}

// stopServer lets what calls have sent reach their proxies, if they are reading.
func stopServer(server *grpc.Server) {
	force := time.AfterFunc(handOverTimeout, server.Stop)
	defer force.Stop()
	server.GracefulStop()
}
