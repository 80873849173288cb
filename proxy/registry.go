package proxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/baton-serving/baton/internal/api/modeltext"
	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/internal/cluster/discovery"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/routing"
	"github.com/baton-serving/baton/internal/routing/kvindex"
	pb "github.com/baton-serving/baton/proto"
	"github.com/baton-serving/baton/proxy/internal/history"
)

const (
	maxWorkers = 1 << 14
	// warningInterval keeps a sender that repeats its mistake from filling the log.
	warningInterval = 10 * time.Second
)

// registry knows the workers, their load and the links between them.
type registry struct {
	// life ends with the proxy.
	life    context.Context
	cfg     Config
	metrics *metrics.Proxy
	// onReport is given each report of a worker, with no lock held.
	onReport   func(*pb.Status)
	log        *slog.Logger
	warnings   rate.Sometimes
	texts      textLoader
	departures history.Departures
	index      *kvindex.Index

	// mu also guards the parts of each worker that say so.
	mu sync.Mutex
	// workers is in order of arrival, and byAddress is keyed by gRPC address.
	workers   []*worker
	byAddress map[string]*worker
	listed    map[string]bool
	groups    []*group
	// lenders are the workers from which others may fetch, of every model.
	lenders     []*worker
	lenderViews []*routing.Worker
	links       map[pair]*link
	router      routing.Router
	past        pastCapacities
	lastServed  map[string]time.Time
	// stalledAt has the progress of each incarnation that was given up for making none.
	stalledAt map[uint64]uint64
	// foundFleet says that some worker was serving before the proxy began, and gathered that the wait for the rest is over.
	began                time.Time
	foundFleet, gathered bool
}

func newRegistry(life context.Context, cfg Config, series *metrics.Proxy, onReport func(*pb.Status)) *registry {
	return &registry{
		life: life, cfg: cfg, metrics: series, onReport: onReport,
		log: cfg.Log, warnings: rate.Sometimes{Interval: warningInterval}, index: kvindex.New(cfg.KVIndexMemory),
		byAddress: map[string]*worker{}, links: map[pair]*link{},
		began: time.Now(), past: pastCapacities{}, lastServed: map[string]time.Time{}, stalledAt: map[uint64]uint64{},
		router: routing.Router{
			Policy: routing.Policy(cfg.Routing), SplitAuto: cfg.SplitAuto, Rand: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())),
		},
	}
}

// add starts to follow an address, and returns nil if it is followed already.
func (r *registry) add(address string) *worker {
	if r.byAddress[address] != nil {
		return nil
	}
	if len(r.workers) >= maxWorkers {
		r.refused(fmt.Errorf("the proxy already has %d workers", maxWorkers))
		return nil
	}
	w := &worker{address: address, stall: discovery.StallDetector{Limit: r.cfg.StallTimeout}}
	w.life, w.end = context.WithCancelCause(r.life)
	r.workers, r.byAddress[address] = append(r.workers, w), w
	go r.follow(w)
	return w
}

// stillStalled reports whether a process that was given up has made no progress since.
func (r *registry) stillStalled(status *pb.Status) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	progress, stalled := r.stalledAt[status.GetIncarnation()]
	stalled = stalled && status.GetBusy() && status.GetProgress() == progress
	if !stalled {
		delete(r.stalledAt, status.GetIncarnation())
	}
	return stalled
}

// sameProcess finds a worker that is the same process under another address.
func (r *registry) sameProcess(incarnation uint64) *worker {
	for _, w := range r.workers {
		if w.joined && w.status.Load().GetIncarnation() == incarnation {
			return w
		}
	}
	return nil
}

// join makes a worker one that is given work, unless it has a duplicate.
func (r *registry) join(w *worker, met profile, status *pb.Status) (duplicate *worker) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if duplicate = r.sameProcess(status.GetIncarnation()); duplicate != nil {
		w.alias = true
		return duplicate
	}
	w.profile, w.joined, w.joinedAt = met, true, time.Now()
	w.view.MaxModelLen, w.view.PoolTokens = met.limits.MaxModelLen, met.limits.PoolTokens
	w.take(status)
	r.foundFleet = r.foundFleet || met.servingSince.Before(r.began)
	r.past.replaced(met.model)
	r.publish()
	r.log.Info("worker joined", "role", w.role(), "worker", w.http, "model", w.model.name)
	r.warmUp(w)
	for _, other := range r.workers {
		if cause := describeMismatch(w, other); cause != "" {
			r.log.Warn(cause, "model", w.model.name, "worker", w.http, "other", other.http)
			break
		}
	}
	return nil
}

// update takes in a worker's report.
func (r *registry) update(w *worker, status *pb.Status) {
	r.mu.Lock()
	defer r.mu.Unlock()
	role, state, lent := w.role(), w.state(), w.lends()
	w.take(status)
	if role != w.role() || state != w.state() {
		r.announce(w)
	} else if lent != w.lends() {
		r.publish()
	}
}

func (r *registry) announce(w *worker) {
	r.log.Info("worker changed", "worker", w.http, "role", w.role(), "state", w.state())
	r.publish()
	r.passOn(w)
}

// suspect keeps work away from a worker until it reports again.
func (r *registry) suspect(w *worker) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !w.suspected && !w.gone {
		w.suspected = true
		r.publish()
	}
}

// noteDraining keeps work away from a worker that has ended a call because it is leaving.
func (r *registry) noteDraining(w *worker) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !w.draining() && !w.gone {
		w.saidDraining.Store(true)
		r.announce(w)
	}
}

// remove takes a worker out of the registry. Its calls are left to the caller.
func (r *registry) remove(w *worker, cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.workers = slices.DeleteFunc(r.workers, func(other *worker) bool { return other == w })
	delete(r.byAddress, w.address)
	r.relist(w.address, cause)
	left, known := errors.AsType[*departure](cause)
	switch {
	case r.life.Err() != nil || w.alias:
	case w.joined && known:
		w.gone = true
		if last := w.status.Load(); left.how == metrics.Stalled {
			r.stalledAt[last.GetIncarnation()] = last.GetProgress()
		}
		r.metrics.Departed(left.how)
		r.departures.Add(clusterapi.Departure{
			HTTPAddress: w.http, Role: string(w.role()), Model: w.model.name, Drained: left.how == metrics.Drained, Cause: left.detail,
		}, time.Now())
		r.log.Log(r.life, left.level(), "worker left", "role", w.role(), "worker", w.http, "cause", cause)
		r.dropLinks(w)
		r.past[w.capacity(w.inService() && left.how != metrics.Drained)] = time.Now()
		r.publish()
	default:
		r.refused(fmt.Errorf("worker %s: %w", w.address, cause))
	}
}

// describeMismatch says how w is at odds with another worker of its model, if it is.
func describeMismatch(w, other *worker) string {
	if other.model.name != w.model.name {
		return ""
	}
	const apart = "these workers will not be paired, and no stream moves between them: "
	if other.model.fingerprint != w.model.fingerprint {
		return apart + "model fingerprint differs"
	}
	if other.model != w.model {
		return apart + fmt.Sprintf("dtype differs (%s and %s)", w.model.dtype, other.model.dtype)
	}
	for _, ends := range [][2]*worker{{w, other}, {other, w}} {
		if cause := mismatch(ends[0], ends[1]); ends[0].role().Exports() && ends[1].role().Imports() && cause != nil {
			return "these workers will not be paired: " + cause.Error()
		}
	}
	if other.textDigest != w.textDigest {
		return "these workers' tokenizer, template or generation files differ; the proxy uses those that most workers have"
	}
	return ""
}

// knownText finds a tokenizer that has been loaded from the same files.
func (r *registry) knownText(digest [32]byte) *modeltext.Text {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, w := range r.workers {
		if w.text != nil && w.textDigest == digest {
			return w.text
		}
	}
	return nil
}

// members returns the workers that have joined.
func (r *registry) members() []*worker {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.workers), func(w *worker) bool { return !w.joined })
}
