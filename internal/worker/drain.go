package worker

import (
	"context"
	"time"

	"google.golang.org/grpc"

	"github.com/baton-serving/baton/internal/request"
)

// handOverTimeout is for the last words of calls that have been told to end.
const handOverTimeout = 2 * time.Second

// resumeTime is for the workers that resume a draining one's streams to fetch their KV from it.
const resumeTime = time.Second

func errDraining() error { return request.Errorf(request.KindDraining, "the worker is shutting down") }

// drain stops new work and waits for the rest, up to --drain-timeout. What is
// left then ends with an error that has a proxy move it. Last, peers are given
// the prefix cache. ctx ends it early.
func (w *worker) drain(ctx context.Context) {
	if inside := w.gate.Close(); inside > 0 {
		w.cfg.Log.Info("draining", "requests", len(w.requests.list()), "timeout", w.cfg.DrainTimeout)
	}
	var linger time.Duration
	if !w.gate.Wait(ctx, w.cfg.DrainTimeout) {
		w.endRequests(ctx)
		linger = resumeTime
	}
	if w.fetch == nil || w.watchers.Load() == 0 {
		return
	}
	resumed := time.After(linger)
	w.fetch.PassOnPrefixes(ctx)
	select {
	case <-resumed:
	case <-ctx.Done():
	}
}

func (w *worker) endRequests(ctx context.Context) {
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
