// Package proxy is what clients call. It owns the registry of workers, the
// choice of a prefill and decode pair for each request, the two-leg hand-off,
// and failover when a worker fails. It needs no model of its own; the
// tokenizer and chat template come from a worker. Proxies share nothing but
// their workers, so any number may run.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/baton-serving/baton/internal/api/drain"
	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/api/frontend"
	"github.com/baton-serving/baton/internal/api/generate"
	"github.com/baton-serving/baton/internal/api/httpserver"
	"github.com/baton-serving/baton/internal/api/membudget"
	"github.com/baton-serving/baton/internal/cluster/discovery"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/tracing"
	"github.com/baton-serving/baton/proxy/internal/history"
	"github.com/baton-serving/baton/proxy/internal/statuspage"
)

// server is what the parts of one proxy share.
type server struct {
	cfg Config
	// life ends when the proxy has drained, or has failed.
	life      context.Context
	metrics   *metrics.Proxy
	tracer    *tracing.Tracer
	fleet     *registry
	streams   *streamTable
	keys      exchange.Keys
	histories map[exchange.Tenant]*history.History
	failover  *coordinator
	// pools is nil unless there is a vLLM pool.
	pools *poolSelector
}

func errShuttingDown() error {
	return request.Errorf(request.KindUnavailable, "the proxy is shutting down")
}

// Run serves until ctx ends and its requests have drained, or until a socket fails.
func Run(ctx context.Context, cfg Config) (err error) {
	if err := cfg.complete(); err != nil {
		return err
	}
	keys := exchange.NewKeys(cfg.APIKeys...)
	s := &server{cfg: cfg, keys: keys, histories: newHistories(keys)}
	if s.tracer, err = tracing.Open(ctx, cfg.TracesEndpoint, "baton-proxy", cfg.Version, cfg.Log); err != nil {
		return err
	}
	defer s.tracer.Close()
	api, apiAddress, err := httpserver.Listen(ctx, "--port", cfg.Host, cfg.Port)
	if err != nil {
		return err
	}
	defer api.Close()
	heartbeats, discoveryAddress, err := s.listenForWorkers(ctx)
	if err != nil {
		return fmt.Errorf("--discovery-port: %w", err)
	}
	defer func() { err = errors.Join(err, heartbeats.Close()) }()

	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	parts, life := errgroup.WithContext(life)
	series := metrics.NewRegistry()
	if cfg.Register != nil {
		cfg.Register(series)
	}
	s.life, s.metrics, s.streams = life, metrics.NewProxy(series, discovery.RoleNames()...), newStreamTable(cfg.MaxRequests)
	s.failover = newCoordinator(cfg)
	s.fleet = newRegistry(life, cfg, s.metrics, s.failover.reported)
	metrics.WatchKVIndex(series, func() (blocks, bytes int, dropped uint64) {
		stats := s.fleet.index.Stats()
		return stats.Blocks, stats.Bytes, stats.Dropped
	})
	routes, err := s.routes(series)
	if err != nil {
		return err
	}
	var gate drain.Gate
	handler := metrics.CountResponses(series, gate.Guard(s.tracer.Handler(routes), errShuttingDown))
	parts.Go(func() error { return httpserver.Serve(life, api, handler, cfg.Exposure, cfg.Log) })
	parts.Go(func() error { return heartbeats.Serve(life, s.fleet.heard, s.fleet.refused) })
	parts.Go(s.followLists)
	if cfg.Rebalance {
		parts.Go(func() error { s.rebalance(); return nil })
	}
	cfg.Log.Info("proxy is listening", "http", apiAddress, "discovery", discoveryAddress)
	if cfg.OnListening != nil {
		cfg.OnListening(apiAddress.String(), discoveryAddress.String())
	}
	select {
	case <-ctx.Done():
		s.drain(&gate)
	case <-life.Done():
	}
	end()
	return parts.Wait()
}

func (s *server) drain(gate *drain.Gate) {
	if inside := gate.Close(); inside > 0 {
		s.cfg.Log.Info("draining", "requests", inside, "timeout", s.cfg.DrainTimeout)
	}
	if !gate.Wait(s.life, s.cfg.DrainTimeout) {
		s.cfg.Log.Warn("the drain timed out; the requests that are left fail")
	}
}

func (s *server) routes(series *prometheus.Registry) (http.Handler, error) {
	memory := membudget.New(s.cfg.RequestMemory)
	metrics.WatchRequestMemory(series, memory.Used)
	api := frontend.Config{
		Models: s.models, Absent: s.fleet.absent, Keys: s.keys, Memory: memory, Log: s.cfg.Log, OnRefused: s.recordRefusal,
		OnOmission: metrics.CountSchemaOmissions(series),
	}
	if s.cfg.Backend.Connector != "" {
		var err error
		if s.pools, err = s.startVLLMPool(series, memory); err != nil {
			return nil, err
		}
		api.Upstream = s.pools
	}
	mux := httpserver.NewMux(httpserver.Config{API: api, Version: s.cfg.Version, Ready: s.ready, Metrics: series})
	mux.Handle("GET /{$}", statuspage.Handler())
	s.addViews(mux)
	s.addAdmin(mux)
	return mux, nil
}

// ready returns nil if either pool can serve.
func (s *server) ready() error {
	if s.pools != nil && s.pools.vllm.CanServe() {
		return nil
	}
	return s.fleet.ready()
}

func (s *server) models() (models []*generate.Model) {
	for _, offered := range s.fleet.models() {
		models = append(models, s.modelOf(offered))
	}
	return models
}

func (s *server) modelOf(offered *offer) *generate.Model {
	model := offered.Model
	model.Generator = &generator{s, offered.target}
	if offered.larger != nil {
		model.Larger = s.modelOf(offered.larger)
	}
	return &model
}

func (s *server) listenForWorkers(ctx context.Context) (*discovery.Listener, netip.AddrPort, error) {
	ip, err := s.cfg.Trust.BindIP(ctx, s.cfg.DiscoveryHost)
	if err != nil {
		return nil, netip.AddrPort{}, err
	}
	listener, err := discovery.Listen(netip.AddrPortFrom(ip, uint16(s.cfg.DiscoveryPort)).String(), s.cfg.Trust)
	if err != nil {
		return nil, netip.AddrPort{}, err
	}
	return listener, netip.AddrPortFrom(ip, uint16(listener.Port)), nil
}
