// Package pool owns a proxy's pool of stock vLLM workers, and the sharing of
// requests between that pool and Baton's own. It never tokenizes: a body is cut
// into its fields (body.go), both legs are built from their very bytes (legs.go),
// and decode's reply is passed on as it comes (relay.go).
//
// With no token log there is no going on elsewhere, so a request is tried again
// only until its first byte has been sent to the client.
package pool

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton-serving/baton/internal/api/membudget"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/routing"
)

// Connector is the KV connector that the workers run, which decides how legs are sent.
type Connector string

// The connectors.
const (
	// NIXL: prefill first, whose reply tells decode where to pull from.
	NIXL Connector = "nixl"
	// Mooncake: both legs at once, under a transfer id of the proxy's.
	Mooncake Connector = "mooncake"
)

// Config describes the pool.
type Config struct {
	Connector Connector
	// Prefill and Decode are URLs. A prefill URL may end in =PORT, for Mooncake's
	// bootstrap server. A worker that is in both lists takes either leg.
	Prefill, Decode []string
	// WorkerKey, if set, is the API key that the workers want.
	WorkerKey string
	// Weights share out the requests for a model that both pools serve.
	Weights Weights
	Routing routing.Policy
	// MaxRequests bounds the requests in flight; 0 is no bound.
	MaxRequests int
	// Memory bounds the bodies and whole replies of all requests.
	Memory *membudget.Budget
	// NoFallback fails a request that cannot be served by its first hand-off.
	NoFallback bool

	Metrics     *metrics.Proxy
	PoolMetrics *metrics.Pools
	Log         *slog.Logger
}

// Pool is safe for concurrent use.
type Pool struct {
	cfg       Config
	ctx       context.Context
	timeouts  timeouts
	transport *http.Transport
	inFlight  atomic.Int64
	shares    *shares
	catalog   atomic.Pointer[catalog]

	// mu guards the router, and what each worker says that it guards.
	mu      sync.Mutex
	router  routing.Router
	workers []*worker
}

// Start watches the workers until ctx ends, which also ends requests in flight.
func Start(ctx context.Context, cfg Config) (*Pool, error) { return start(ctx, cfg, defaultTimeouts) }

func start(ctx context.Context, cfg Config, limits timeouts) (*Pool, error) {
	workers, err := listWorkers(cfg)
	if err != nil {
		return nil, err
	}
	if err := cfg.Weights.check(); err != nil {
		return nil, fmt.Errorf("--pool-weights: %w", err)
	}
	p := &Pool{
		cfg: cfg, ctx: ctx, timeouts: limits, workers: workers, shares: newShares(cfg.Weights),
		router: routing.Router{Policy: cfg.Routing, Rand: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))},
		// Used with no http.Client, so that it follows no redirect. It heeds no HTTP_PROXY.
		transport: &http.Transport{
			DialContext:         (&net.Dialer{Timeout: limits.check}).DialContext,
			TLSHandshakeTimeout: limits.check,
			DisableCompression:  true,
			MaxIdleConnsPerHost: 4096,
			// vLLM closes an idle connection after 5 s, and a request sent on it just then is lost.
			IdleConnTimeout: 4 * time.Second,
		},
	}
	p.catalog.Store(&catalog{})
	for _, w := range workers {
		w.heard, w.giveUp = context.WithCancel(ctx)
		go p.watch(w)
	}
	return p, nil
}
