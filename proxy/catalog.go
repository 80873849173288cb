package proxy

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"time"

	"github.com/baton-serving/baton/internal/api/generate"
	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/internal/cluster/discovery"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/routing"
)

// nameMemory is how long a model with no ready worker is unavailable, before it is unknown.
const nameMemory = time.Hour

// group is the ready workers with one modelKey, oldest first.
type group struct {
	key     modelKey
	workers []*worker
	views   []*routing.Worker
	model   *offer
	// weight is the size of its smaller side, or 0 if it can serve only by a fallback.
	weight int
}

// publish regroups the workers after a change. The caller holds the lock.
func (r *registry) publish() {
	now := time.Now()
	maps.DeleteFunc(r.lastServed, func(_ string, at time.Time) bool { return now.Sub(at) > nameMemory })
	for _, g := range r.groups {
		for _, name := range g.model.Names {
			r.lastServed[name] = now
		}
	}
	before := r.groups
	r.groups, r.lenders, r.lenderViews = nil, nil, nil
	byRole := map[discovery.Role]int{}
	for _, w := range r.workers {
		if w.lends() {
			r.lenders, r.lenderViews = append(r.lenders, w), append(r.lenderViews, &w.view)
		}
		if w.state() != clusterapi.Ready {
			continue
		}
		g := r.group(w.model)
		if g == nil {
			g = &group{key: w.model}
			r.groups = append(r.groups, g)
		}
		g.workers, g.views = append(g.workers, w), append(g.views, &w.view)
		byRole[w.role()]++
	}
	capacities := r.capacities()
	for _, g := range r.groups {
		g.model = r.offerOf(g, capacities)
		if i := slices.IndexFunc(before, func(old *group) bool { return old.key == g.key }); i >= 0 && before[i].model.textDigest != g.model.textDigest {
			r.log.Info("another template is now in use", "model", g.key.name, "template", templateID(g.model.textDigest))
		}
		if shape := r.router.Consider(r.fleetOf(g, true), routing.Request{}).Shape; shape != routing.NoPrefill && shape != routing.NoDecode {
			g.weight = min(g.countBut(discovery.Prefill), g.countBut(discovery.Decode))
		}
	}
	for _, g := range r.groups {
		g.model.larger = r.findLarger(g)
	}
	for _, role := range discovery.Roles {
		r.metrics.SetWorkers(string(role), byRole[role])
	}
}

// countBut counts the workers that have any other role.
func (g *group) countBut(role discovery.Role) (count int) {
	for _, w := range g.workers {
		if w.role() != role {
			count++
		}
	}
	return count
}

func (r *registry) group(key modelKey) *group {
	if i := slices.IndexFunc(r.groups, func(g *group) bool { return g.key == key }); i >= 0 {
		return r.groups[i]
	}
	return nil
}

// offerOf depends on which workers there are, and not on the order in which they came.
func (r *registry) offerOf(g *group, all []capacity) *offer {
	source := r.textSource(g.key)
	offered := &offer{
		Model:  generate.Model{Root: source.root, Text: source.text},
		target: target{model: g.key, textDigest: source.textDigest},
	}
	for _, w := range g.workers {
		offered.Names = append(offered.Names, w.names[1:]...)
		offered.uniqueNames = offered.uniqueNames || w.refusesDuplicateIDs
	}
	slices.Sort(offered.Names)
	offered.Names = slices.Insert(slices.Compact(offered.Names), 0, g.key.name)

	// A request is accepted if any worker that it could be routed to has room for it.
	reachable := slices.DeleteFunc(slices.Clone(all), func(c capacity) bool {
		return c.model != g.key && (c.model.name != g.key.name || c.textDigest != source.textDigest)
	})
	if r.cfg.NoFallback {
		reachable = decoders(reachable)
	}
	offered.Limits = largest(reachable).limits
	offered.DefaultContext = defaultContext(slices.DeleteFunc(slices.Clone(all), func(c capacity) bool { return c.model != g.key || !c.expected }))
	return offered
}

// textSource returns a worker with the template, tokenizer and defaults that most
// workers of a model have. So a new template takes over halfway through a roll-out.
func (r *registry) textSource(key modelKey) *worker {
	workers := slices.DeleteFunc(slices.Clone(r.workers), func(w *worker) bool { return w.model != key || !w.inService() })
	votes := map[[sha256.Size]byte]int{}
	for _, w := range workers {
		votes[w.textDigest]++
	}
	return slices.MinFunc(workers, func(a, b *worker) int {
		return cmp.Or(
			cmp.Compare(votes[b.textDigest], votes[a.textDigest]),
			bytes.Compare(a.textDigest[:], b.textDigest[:]),
			cmp.Compare(a.root, b.root),
		)
	})
}

// templateID is how operators are shown a digest of text files.
func templateID(digest [sha256.Size]byte) string { return hex.EncodeToString(digest[:4]) }

// offer is a group as the front end sees it, but for the Generator.
type offer struct {
	generate.Model
	target
	// larger is the offer of that name with the longest context, if that is longer than this one's.
	larger *offer
}

// findLarger needs every group to have its offer. The caller holds the lock.
func (r *registry) findLarger(g *group) (larger *offer) {
	most := g.model.Limits.Room(0)
	for _, other := range r.groups {
		if room := other.model.Limits.Room(0); other.key.name == g.key.name && room > most {
			larger, most = other.model, room
		}
	}
	return larger
}

// models has one model for each name. Where a name has several groups, as in a
// roll-out, each call draws one by weight. If none has any it takes the oldest that
// has more than prefill workers, or else the oldest.
func (r *registry) models() []*offer {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.awaitFleet()
	if r.past.forget(time.Now()) {
		r.publish()
	}
	var drawn []*group
	var weights []int
	for _, g := range r.groups {
		i := slices.IndexFunc(drawn, func(other *group) bool { return other.key.name == g.key.name })
		if i < 0 {
			drawn, weights = append(drawn, g), append(weights, g.weight)
			continue
		}
		weights[i] += g.weight
		fitter := weights[i] == 0 && drawn[i].countBut(discovery.Prefill) == 0 && g.countBut(discovery.Prefill) > 0
		if fitter || (g.weight > 0 && r.router.Rand.IntN(weights[i]) < g.weight) {
			drawn[i] = g
		}
	}
	models := make([]*offer, len(drawn))
	for i, g := range drawn {
		models[i] = g.model
	}
	return models
}

// absent reports whether a name that no ready worker has was served lately, or may have been.
func (r *registry) absent(name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.starting() || time.Since(r.lastServed[name]) < nameMemory
}

// successor returns other weights for a request of total tokens that has had none
// yet, if its own cannot serve it as well. They must read its tokens the same way.
func (r *registry) successor(key modelKey, textDigest [sha256.Size]byte, total int) modelKey {
	r.mu.Lock()
	defer r.mu.Unlock()
	best := r.group(key)
	if best != nil && !best.fits(total) {
		best = nil
	}
	for _, g := range r.groups {
		if g.key.name == key.name && g.model.textDigest == textDigest && g.fits(total) && (best == nil || (best.weight == 0 && g.weight > 0)) {
			best = g
		}
	}
	return cmp.Or(best, &group{key: key}).key
}

func (g *group) fits(total int) bool {
	return slices.ContainsFunc(g.workers, func(w *worker) bool { return w.fits(total) })
}

// ready reports why no request could be served now, if that is so.
func (r *registry) ready() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.gathering() {
		return request.Errorf(request.KindUnavailable, "the proxy has just started, and its workers are still joining")
	}
	cause := request.Errorf(request.KindUnavailable, "no worker is ready")
	for _, g := range r.groups {
		if _, cause = r.consider(g, demand{}); cause == nil {
			break
		}
	}
	return cause
}
