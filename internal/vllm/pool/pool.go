// Package pool owns a proxy's pool of stock vLLM workers. It never tokenizes: both
// legs are built from the bytes of the body's fields (body.go, legs.go), and
// decode's reply is passed on as it comes (relay.go). What differs between
// the APIs is data (dialect.go).
//
// Without the tokens a stream cannot be resumed, so a request is retried
// only until its first byte has been sent to the client.
package pool

import (
	"context"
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
	Routing   routing.Policy
	// Memory bounds the whole replies of all requests.
	Memory *membudget.Budget
	// NoFallback fails a request that cannot be served by its first hand-off.
	NoFallback bool

	Metrics     *metrics.Proxy
	PoolMetrics *metrics.Pools
	Log         *slog.Logger
}

type timeouts struct {
	// interval lies between health checks, each of which may take check.
	interval, check time.Duration
	// frozen is how long a worker may leave health checks unanswered before its legs are ended.
	frozen time.Duration
	// quiet is how long a leg may send nothing. A reply that is not streamed is quiet until it is whole.
	quiet time.Duration
}

var defaultTimeouts = timeouts{interval: time.Second, check: 5 * time.Second, frozen: 20 * time.Second, quiet: 30 * time.Minute}

// Pool is safe for concurrent use.
type Pool struct {
	cfg       Config
	ctx       context.Context
	timeouts  timeouts
	transport *http.Transport
	catalog   atomic.Pointer[Catalog]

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
	p := &Pool{
		cfg: cfg, ctx: ctx, timeouts: limits, workers: workers,
		router: routing.Router{Policy: cfg.Routing, Rand: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))},
		// Used with no http.Client, so that it follows no redirect. It ignores HTTP_PROXY.
		transport: &http.Transport{
			DialContext:         (&net.Dialer{Timeout: limits.check}).DialContext,
			TLSHandshakeTimeout: limits.check,
			DisableCompression:  true,
			MaxIdleConnsPerHost: 4096,
			// vLLM closes an idle connection after 5 s, and a request sent on it just then is lost.
			IdleConnTimeout: 4 * time.Second,
		},
	}
	p.catalog.Store(&Catalog{})
	for _, w := range workers {
		w.responsive, w.markFrozen = context.WithCancel(ctx)
		go p.watch(w)
	}
	return p, nil
}
