package proxy

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/baton-serving/baton/internal/api/httpserver"
	"github.com/baton-serving/baton/internal/api/membudget"
	"github.com/baton-serving/baton/internal/api/openai"
	"github.com/baton-serving/baton/internal/cluster/trust"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/routing"
	"github.com/baton-serving/baton/internal/vllm/pool"
)

// BackendConfig describes a pool of stock vLLM workers. The zero value is no pool.
type BackendConfig struct {
	// Connector is "nixl" or "mooncake".
	Connector string
	// Prefill and Decode are the workers' URLs. With Mooncake a prefill URL may
	// end in =PORT, its bootstrap port.
	Prefill, Decode []string
	// APIKey is what the workers want, if that is not the proxy's own.
	APIKey string
	// VLLMWeight and BatonWeight share out a model that both pools serve.
	VLLMWeight, BatonWeight int
}

// surroundings are what another backend shares with Baton's own.
type surroundings struct {
	baton   http.Handler
	models  func() []*openai.Model
	policy  trust.Policy
	memory  *membudget.Budget
	series  prometheus.Registerer
	metrics *metrics.Proxy
	log     *slog.Logger
}

// withBackend puts the vLLM pool, if there is one, beside Baton's.
func withBackend(ctx context.Context, cfg Config, around surroundings) (http.Handler, error) {
	backend := cfg.Backend
	if backend.Connector == "" {
		return around.baton, nil
	}
	workers, err := pool.Start(ctx, pool.Config{
		Connector: pool.Connector(backend.Connector), Prefill: backend.Prefill, Decode: backend.Decode,
		WorkerKey: cmp.Or(backend.APIKey, cfg.APIKey), Weights: pool.Weights{VLLM: backend.VLLMWeight, Baton: backend.BatonWeight},
		Routing: routing.Policy(cfg.Routing), MaxRequests: cfg.MaxRequests, Memory: around.memory, NoFallback: cfg.NoFallback,
		Metrics: around.metrics, PoolMetrics: metrics.NewPools(around.series), Log: around.log,
	})
	if err != nil {
		return nil, err
	}
	mux := workers.Routes(pool.Neighbour{Handler: around.baton, Models: around.models}, cfg.APIKey)
	weights := httpserver.RequireAdmin(around.policy, cfg.APIKey, http.HandlerFunc(workers.ServeWeights))
	mux.Handle("GET "+pool.WeightsPath, weights)
	mux.Handle("POST "+pool.WeightsPath, weights)
	return mux, nil
}
