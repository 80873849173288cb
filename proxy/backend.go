package proxy

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/api/frontend"
	"github.com/baton-serving/baton/internal/api/membudget"
	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/request"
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
	// Weights share out a model that both pools serve.
	Weights clusterapi.Weights
}

// poolHeader tells the client which pool has answered.
const poolHeader = "X-Baton-Pool"

// poolSelector is the front end's [frontend.Upstream]. It decides whether the vLLM pool or Baton's takes a request.
type poolSelector struct {
	proxy  *server
	vllm   *pool.Pool
	shares *shares
	counts *metrics.Pools
}

func (s *server) startVLLMPool(series prometheus.Registerer, memory *membudget.Budget) (*poolSelector, error) {
	backend := s.cfg.Backend
	if err := backend.Weights.Check(); err != nil {
		return nil, fmt.Errorf("--pool-weights: %w", err)
	}
	if len(s.cfg.APIKeys) == 1 { // one of several is a tenant's, and is not passed on
		backend.APIKey = cmp.Or(backend.APIKey, s.cfg.APIKeys[0])
	}
	counts := metrics.NewPools(series)
	vllm, err := pool.Start(s.life, pool.Config{
		Connector: pool.Connector(backend.Connector), Prefill: backend.Prefill, Decode: backend.Decode,
		WorkerKey: backend.APIKey, Routing: routing.Policy(s.cfg.Routing), Memory: memory, NoFallback: s.cfg.NoFallback,
		Metrics: s.metrics, PoolMetrics: counts, Log: s.cfg.Log,
	})
	return &poolSelector{proxy: s, vllm: vllm, shares: newShares(backend.Weights), counts: counts}, err
}

func (p *poolSelector) Cards() ([]string, []json.RawMessage) {
	catalog := p.vllm.Catalog()
	return catalog.Ready, catalog.Cards
}

func (p *poolSelector) Select(x *exchange.Exchange, model string, body map[string]json.RawMessage) (func() error, error) {
	model, chosen, err := p.choose(model, x.Route.Generates)
	if err != nil {
		return nil, err
	}
	x.Header().Set(poolHeader, chosen)
	if x.Route.Generates {
		p.counts.Assigned(chosen)
	}
	if chosen == clusterapi.BatonPool {
		return nil, nil //nolint:nilnil // the front end serves it
	}
	return func() error {
		if err := p.proxy.streams.addRelayed(); err != nil {
			p.proxy.metrics.Refused(metrics.Overloaded)
			return err
		}
		defer p.proxy.streams.removeRelayed()
		return p.vllm.Serve(x, model, body)
	}, nil
}

// choose gives a model that only one pool has to that pool, whatever the weights.
// If the request names none and only one is served, it returns that one's name.
func (p *poolSelector) choose(asked string, generates bool) (model, chosen string, err error) {
	vllm := p.vllm.Catalog()
	var baton, distinct []string
	for _, offered := range p.proxy.fleet.models() {
		baton = append(baton, offered.Names...)
		if !slices.ContainsFunc(offered.Names, vllm.Knows) {
			distinct = append(distinct, offered.Names[0])
		}
	}
	model, distinct = asked, append(distinct, vllm.FirstNames...)
	if model == "" && len(distinct) == 1 {
		model = distinct[0]
	}
	switch inVLLM, inBaton := vllm.Knows(model), slices.Contains(baton, model); {
	case inVLLM && inBaton && generates:
		return model, p.shares.next(model, vllm.IsReady(model)), nil
	case inBaton && !vllm.IsReady(model):
		return model, clusterapi.BatonPool, nil
	case inVLLM:
		return model, clusterapi.VLLMPool, nil
	case model != "" && p.proxy.fleet.absent(model):
		return model, clusterapi.BatonPool, nil
	case len(distinct) == 0:
		p.proxy.metrics.Refused(metrics.NoWorker)
		return "", "", request.Errorf(request.KindUnavailable, "no worker is ready")
	}
	return "", "", frontend.NoSuchModel(model, distinct)
}

func (p *poolSelector) showWeights(context.Context, struct{}) (any, error) {
	return p.shares.describe(), nil
}

func (p *poolSelector) changeWeights(_ context.Context, change clusterapi.WeightChange) (any, error) {
	if change.Model != "" && !p.vllm.Catalog().Knows(change.Model) {
		return nil, request.Errorf(request.KindNotFound, "no vLLM worker has served the model %.200q", change.Model)
	}
	if err := p.shares.change(change); err != nil {
		return nil, request.Invalid("", "the weights were not changed: %v", err)
	}
	p.proxy.cfg.Log.Info("pool weights changed", "model", change.Model, "weights", change.Weights)
	return p.shares.describe(), nil
}
