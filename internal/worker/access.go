package worker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/request"
)

// proxyPatience is how long a proxy that is up may take to reach a worker that has registered.
const proxyPatience = 5 * time.Second

// access keeps a worker that has no API key from being a way around its proxy's.
// It is safe for concurrent use.
type access struct {
	// keyed is set for good once any proxy has said that it has an API key.
	keyed atomic.Bool
	// known is closed when a proxy has spoken, or none is to be expected.
	known    chan struct{}
	markOnce sync.Once
}

func (a *access) markKnown() { a.markOnce.Do(func() { close(a.known) }) }

func (w *worker) heardFromProxy(hasAPIKey bool) {
	if hasAPIKey && !w.access.keyed.Swap(true) && len(w.cfg.APIKeys) == 0 {
		w.cfg.Log.Info("a proxy has an API key and this worker has none, so its own HTTP API is closed")
	}
	w.access.markKnown()
}

// expectProxies is called as the worker starts to register. With no cluster key they may
// be other routers, which call the HTTP API and never say anything.
func (w *worker) expectProxies() {
	switch {
	case len(w.sockets.proxies) == 0:
		w.access.markKnown()
	case w.cfg.Network.Trust.Key.IsZero():
		time.AfterFunc(proxyPatience, w.access.markKnown)
	}
}

// admit says why the HTTP API may not be used, if it may not.
func (w *worker) admit(ctx context.Context) error {
	if len(w.cfg.APIKeys) > 0 {
		return nil
	}
	if w.served.Load() == nil {
		return errLoading()
	}
	select {
	case <-w.access.known:
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(proxyPatience + time.Second):
		return request.Errorf(request.KindUnavailable, "no proxy has told this worker yet whether its API needs a key")
	}
	if w.access.keyed.Load() {
		return exchange.Unauthorized("this worker's proxy has an API key and the worker has none: call the proxy, or start the worker with --api-key")
	}
	return nil
}
