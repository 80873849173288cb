// Package worker owns one worker process. It composes a model, the engine, the
// roles and a connector, and puts the HTTP and gRPC APIs over them.
package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/baton-serving/baton/decode"
	"github.com/baton-serving/baton/internal/api/drain"
	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/api/frontend"
	"github.com/baton-serving/baton/internal/api/generate"
	"github.com/baton-serving/baton/internal/api/httpserver"
	"github.com/baton-serving/baton/internal/api/membudget"
	"github.com/baton-serving/baton/internal/cluster/discovery"
	"github.com/baton-serving/baton/internal/cluster/rpc"
	"github.com/baton-serving/baton/internal/device/cuda"
	"github.com/baton-serving/baton/internal/engine"
	"github.com/baton-serving/baton/internal/engine/kvtier"
	"github.com/baton-serving/baton/internal/fetch"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/tracing"
	"github.com/baton-serving/baton/internal/vllm/kvevents"
	"github.com/baton-serving/baton/internal/worker/holdings"
	"github.com/baton-serving/baton/kvconnector"
	"github.com/baton-serving/baton/prefill"
	pb "github.com/baton-serving/baton/proto"
)

const closeTimeout = 3 * time.Second

type worker struct {
	cfg         Config
	incarnation uint64
	registry    *prometheus.Registry
	sockets     sockets
	loaded      loaded
	metrics     *metrics.Worker
	engine      *engine.Engine
	holdings    *holdings.Record
	// events is nil unless KV events are published.
	events *kvevents.Publisher
	// tiers is nil if there are none.
	tiers *kvtier.Tiers
	// connector, prefill and decode are nil on an undivided worker.
	connector kvconnector.Connector
	prefill   *prefill.Role
	decode    *decode.Role
	// fetch is nil on a worker that neither fetches nor lends.
	fetch *fetch.Service
	// watchers counts the proxies that follow the worker.
	watchers   atomic.Int32
	tracer     *tracing.Tracer
	adminState adminState
	requests   requestTable
	gate       drain.Gate
	copyWatch  discovery.CopyWatch
	access     access
	// fail takes the worker out of service, by ending failed with the cause.
	failed context.Context
	fail   context.CancelCauseFunc
	// served is nil until the model has loaded.
	served atomic.Pointer[generate.Model]
}

// Run serves until ctx ends and the worker has drained, or until something fails.
// The process must then exit. /health answers while the model loads.
func Run(ctx context.Context, cfg Config) (err error) {
	if err := cfg.Validate(); err != nil {
		return err
	}
	if len(cfg.Model.ServedNames) == 0 {
		cfg.Model.ServedNames = []string{cfg.Model.Name}
	}
	w := &worker{cfg: cfg, incarnation: rand.Uint64(), registry: metrics.NewRegistry()}
	w.failed, w.fail = context.WithCancelCause(context.Background())
	w.adminState.role, w.requests.entries = cfg.Role, map[*entry]struct{}{}
	w.access.known = make(chan struct{})
	if w.tracer, err = tracing.Open(ctx, cfg.TracesEndpoint, "baton-worker", cfg.Version, cfg.Log); err != nil {
		return err
	}
	defer w.tracer.Close()
	defer w.sockets.close()
	if err := w.sockets.open(ctx, cfg.Network); err != nil {
		return err
	}
	if err := w.openEvents(ctx); err != nil {
		return err
	}
	defer w.closeEvents()
	// The end of ctx starts a drain. life ends after that, or on a failure.
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	parts, life := errgroup.WithContext(life)
	handler := metrics.CountResponses(w.registry, w.gate.Guard(w.tracer.Handler(w.mux()), errDraining))
	parts.Go(func() error { return httpserver.Serve(life, w.sockets.http, handler, cfg.Network.Exposure, cfg.Log) })
	parts.Go(func() error {
		wanted, unwant := context.WithCancel(ctx)
		defer unwant()
		context.AfterFunc(life, unwant)
		err := w.loadAndServe(wanted, life)
		if err == nil {
			end()
		}
		return err
	})
	return parts.Wait()
}

func (w *worker) loadAndServe(wanted, life context.Context) error {
	began := time.Now()
	if err := w.loaded.load(wanted, w.cfg); err != nil {
		return err
	}
	if err := w.compose(); err != nil {
		return err
	}
	metrics.WatchRoleAndState(w.registry, discovery.RoleNames(), func() (string, bool, bool) {
		status := w.status()
		return status.GetRole(), status.GetCordoned(), status.GetDraining()
	})
	err := w.serve(wanted, life, began)
	if w.connector == nil {
		return err
	}
	// Closing tells the peers. The device is left to the end of the process:
	// after a fault it may never answer, and a peer may still map the pool.
	closed := make(chan error, 1)
	go func() { closed <- w.connector.Close() }()
	select {
	case closeErr := <-closed:
		return cmp.Or(err, closeErr)
	case <-time.After(closeTimeout):
		w.cfg.Log.Warn("the KV connector did not close in time; peers will find out by their deadlines")
		return err
	}
}

// serve takes work while wanted lasts, and then drains.
func (w *worker) serve(wanted, life context.Context, began time.Time) error {
	ctx, end := context.WithCancel(life)
	defer end()
	parts, ctx := errgroup.WithContext(ctx)
	server, drained := rpc.NewServer(w.cfg.Network.Trust), make(chan struct{})
	pb.RegisterWorkerServer(server, &service{worker: w, since: time.Now()})
	pb.RegisterControlServer(server, &control{worker: w, drained: drained})
	if w.fetch != nil {
		pb.RegisterFetchServer(server, w.fetch)
	}
	parts.Go(func() error {
		context.AfterFunc(ctx, server.Stop)
		if err := server.Serve(w.sockets.grpc); err != nil && !errors.Is(err, grpc.ErrServerStopped) {
			return fmt.Errorf("gRPC server: %w", err)
		}
		return nil
	})
	announcing, fallSilent := context.WithCancel(ctx)
	parts.Go(func() error {
		defer end()
		defer fallSilent()
		select {
		case <-wanted.Done():
			fallSilent()
			w.drain(ctx)
			close(drained)
			stopServer(server)
		case <-ctx.Done():
		}
		return nil
	})
	parts.Go(func() error { return w.runEngine(ctx) })
	parts.Go(func() error { return w.runTiers(ctx) })
	parts.Go(func() error {
		select {
		case <-w.failed.Done():
			return context.Cause(w.failed)
		case <-ctx.Done():
			return nil
		}
	})
	if w.loaded.gpus != nil {
		exportFallbacks(w.loaded.gpus, w.registry)
	}
	for rank, gpu := range w.loaded.gpus {
		parts.Go(func() error { return watchGPU(ctx, rank, gpu, w.registry, w.cfg.Log) })
	}
	w.expectProxies()
	w.served.Store(&generate.Model{
		Names: w.cfg.Model.ServedNames, Root: w.cfg.Model.Name, Limits: w.loaded.limits,
		Text: w.loaded.text, Generator: httpGenerator{w},
	})
	for _, proxy := range w.sockets.proxies {
		parts.Go(func() error { return w.register(announcing, proxy) })
	}
	w.announceReady(began)
	return parts.Wait()
}

// runEngine returns when the engine does, or when it is stuck and never will.
func (w *worker) runEngine(ctx context.Context) error {
	ended := make(chan error, 1)
	go func() { ended <- w.engine.Run(ctx) }()
	stall := discovery.StallDetector{Limit: discovery.StallLimit}
	for {
		select {
		case err := <-ended:
			return err
		case now := <-time.After(time.Second):
			progress, busy := w.progress()
			if stall.Stuck(progress, busy, now) {
				return fmt.Errorf("the engine has made no progress for %v", discovery.StallLimit)
			}
		}
	}
}

// progress is the engine's, unless a GPU has hung in a copy: for a loan, a hand-off or a tier.
func (w *worker) progress() (count uint64, busy bool) {
	count, busy = w.engine.Progress()
	return w.copyWatch.Progress(count, busy, cuda.OldestCopy(), time.Now())
}

func (w *worker) announceReady(began time.Time) {
	l, info := &w.loaded, w.loaded.device.Info()
	w.cfg.Log.Info("worker is ready", "role", w.cfg.Role, "model", w.cfg.Model.Name, "dtype", l.model.DType(),
		"device", info.Name+" ("+info.Description+")", "max_model_len", l.limits.MaxModelLen, "pool_tokens", l.limits.PoolTokens,
		"http", w.sockets.httpAddr, "grpc", w.sockets.grpcAddr, "took", time.Since(began).Round(time.Millisecond))
	if w.cfg.OnReady != nil {
		w.cfg.OnReady(w.sockets.httpAddress())
	}
}

func (w *worker) mux() *http.ServeMux {
	memory := membudget.New(cmp.Or(w.cfg.RequestMemory, membudget.Default))
	metrics.WatchRequestMemory(w.registry, memory.Used)
	mux := httpserver.NewMux(httpserver.Config{
		API: frontend.Config{
			OnOmission: metrics.CountSchemaOmissions(w.registry),
			Keys:       exchange.NewKeys(w.cfg.APIKeys...), Admit: w.admit, AcceptTransferParams: true, OnRefusedLeg: w.release, Memory: memory, Log: w.cfg.Log,
			Models: func() []*generate.Model {
				if served := w.served.Load(); served != nil {
					return []*generate.Model{served}
				}
				return nil
			},
		},
		Version: w.cfg.Version, Metrics: w.registry,
		Ready: func() error {
			if w.served.Load() == nil {
				return errLoading()
			}
			return nil
		},
	})
	mux.HandleFunc(bootstrapRoute, w.answerBootstrapQuery)
	return mux
}
