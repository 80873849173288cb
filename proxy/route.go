package proxy

import (
	"fmt"
	"slices"
	"time"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/internal/cluster/discovery"
	"github.com/baton-serving/baton/internal/failover"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/routing"
	pb "github.com/baton-serving/baton/proto"
)

// demand is what an attempt asks of its workers. The zero value fits any.
type demand struct {
	// known counts the prompt and the output so far, and total adds what may follow.
	known, total int
	prompt
	// home, if it can, is to finish the request.
	home *worker
	failover.Terms
}

func (d demand) request() routing.Request {
	return routing.Request{Known: d.known, Total: d.total, Prefix: d.prefix, Matches: d.matches}
}

// route is the workers for one attempt.
type route struct {
	routing.Route
	// prefill is nil if decode serves the request whole.
	prefill, decode *assignment
	// fallback says why there is no pair, if there should have been one.
	fallback metrics.Fallback
}

// assignment is one leg's work, charged to its worker until the leg settles it.
type assignment struct {
	*worker
	fleet *registry
	work  share
	// holders are the peers from which the worker may fetch what it would compute.
	holders []*pb.Holder
}

func (r *registry) assign(w *worker, promptTokens int, req *routing.Request) *assignment {
	work := share{requests: 1, promptTokens: promptTokens, kvTokens: req.Known}
	if promptTokens > 0 {
		work.cachedTokens = req.Known - promptTokens
	}
	w.charge(work)
	return &assignment{w, r, work, r.holdersFor(w, req)}
}

// settle takes part of the work off the worker's account.
func (b *assignment) settle(part share) {
	b.fleet.mu.Lock()
	defer b.fleet.mu.Unlock()
	b.charge(share{-part.requests, -part.promptTokens, -part.cachedTokens, -part.kvTokens})
	b.work.promptTokens -= part.promptTokens
	b.work.cachedTokens -= part.cachedTokens
}

// route picks workers of a model and books the work, or says why it cannot.
func (r *registry) route(model modelKey, d demand) (route, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	g := r.group(model)
	if g == nil {
		return route{}, errNoWorker(model)
	}
	if d.Deaths > 0 && !d.Permits(g.joinTimes(d)) {
		return route{}, request.Errorf(request.KindUnavailable,
			"%d workers in a row died while serving this request, so it is kept from the last worker of %s", d.Deaths, model.name)
	}
	picked, err := r.consider(g, d)
	if err != nil {
		return route{}, err
	}
	req := d.request()
	r.router.Commit(routing.Fleet{Workers: g.views}, req, picked.Route)
	if picked.Shape != routing.Split {
		picked.decode = r.assign(g.workers[picked.Decode], picked.Uncached, &req)
		return picked, nil
	}
	picked.prefill = r.assign(g.workers[picked.Prefill], picked.Uncached, &req)
	picked.decode = r.assign(g.workers[picked.Decode], 0, &req)
	r.links[pair{picked.prefill.worker, picked.decode.worker}].tried(time.Now())
	return picked, nil
}

func errNoWorker(model modelKey) error {
	return request.Errorf(request.KindUnavailable, "no worker is ready for %s", model.name)
}

func (r *registry) consider(g *group, d demand) (route, error) {
	req := d.request()
	req.Whole = d.OneWorker && !r.cfg.NoFallback
	req.Avoid = func(i int) bool { return slices.Contains(d.Avoid, g.workers[i].id()) }
	req.Prefer = func(i int) bool { return g.workers[i] == d.home }
	picked := route{Route: r.router.Consider(r.fleetOf(g, false), req)}
	switch picked.Shape {
	case routing.Nowhere:
		if !g.fits(d.total) {
			return route{}, request.Errorf(request.KindUnavailable, "%v with room for %d tokens", errNoWorker(g.key), d.total)
		}
		return route{}, errNoWorker(g.key)
	case routing.Whole:
		picked.fallback = metrics.Isolated
		return picked, nil
	case routing.NoDecode:
		picked.fallback = metrics.NoDecode
	case routing.NoPrefill:
		picked.fallback = metrics.NoPrefill
		if anyLink := r.router.Consider(r.fleetOf(g, true), req); anyLink.Shape != routing.NoPrefill {
			picked.fallback = metrics.BrokenLink
			if r.cfg.NoFallback {
				return route{Route: anyLink}, nil // a link that may fail beats a sure refusal
			}
		}
	default:
		return picked, nil
	}
	if r.cfg.NoFallback || d.NoFallback {
		return route{}, request.Errorf(request.KindUnavailable, "%s, and --fallback is off", r.lack(g, picked, d))
	}
	return picked, nil
}

// joinTimes has one for each worker that could serve the request whole.
func (g *group) joinTimes(d demand) (times []time.Time) {
	for _, w := range g.workers {
		if w.fits(d.total) {
			times = append(times, w.joinedAt)
		}
	}
	return times
}

// fleetOf shows a group to the router. With anyLink, broken links count as usable.
func (r *registry) fleetOf(g *group, anyLink bool) routing.Fleet {
	now := time.Now()
	return routing.Fleet{Workers: g.views, Lenders: r.lenderViews, Link: func(prefill, decode int) routing.Link {
		ends := pair{g.workers[prefill], g.workers[decode]}
		known := r.links[ends]
		if known == nil || anyLink {
			return routing.Link{Usable: known != nil || mismatch(ends.prefill, ends.decode) == nil}
		}
		return known.view(now)
	}}
}

// lack says why a route has no pair. The worker that was meant for it may be in another group.
func (r *registry) lack(g *group, picked route, d demand) string {
	lone, side := g.workers[picked.Decode], discovery.Prefill
	if picked.Shape == routing.NoDecode {
		side = discovery.Decode
	}
	for _, w := range r.workers {
		exporter, importer := w, lone
		if side == discovery.Decode {
			exporter, importer = lone, w
		}
		if w.state() != clusterapi.Ready || w.model.name != g.key.name || !exporter.role().Exports() || !importer.role().Imports() {
			continue
		}
		if cause := mismatch(exporter, importer); cause != nil {
			return fmt.Sprintf("no %s worker matches %v: %v", side, lone, cause)
		}
		if !w.fits(d.total) {
			return fmt.Sprintf("no %s worker is ready with room for this request", side)
		}
	}
	return fmt.Sprintf("no %s worker is ready", side)
}
