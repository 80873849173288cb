package proxy

import (
	"cmp"
	"slices"
	"time"

	"github.com/baton-serving/baton/internal/cluster/discovery"
	"github.com/baton-serving/baton/internal/routing"
	pb "github.com/baton-serving/baton/proto"
)

// readingsPerWindow is how often within --rebalance-after the load is read.
const readingsPerWindow = 30

// rebalance switches roles as each model's balancer asks, until the proxy stops.
func (s *server) rebalance() {
	balancers := map[modelKey]*routing.Balancer{}
	ticks := time.NewTicker(max(s.cfg.RebalanceAfter/readingsPerWindow, time.Millisecond))
	defer ticks.Stop()
	for {
		select {
		case <-s.life.Done():
			return
		case now := <-ticks.C:
			var moves map[*worker]discovery.Role
			balancers, moves = s.fleet.balance(balancers, now)
			for w, role := range moves {
				s.switchRole(w, role)
			}
		}
	}
}

// balance gives each model's balancer a reading, and returns those of the models that are left.
// It names each new role itself: read later, a role may show another proxy's switch, which would be undone.
func (r *registry) balance(before map[modelKey]*routing.Balancer, now time.Time) (after map[modelKey]*routing.Balancer, moves map[*worker]discovery.Role) {
	r.mu.Lock()
	defer r.mu.Unlock()
	after, moves = map[modelKey]*routing.Balancer{}, map[*worker]discovery.Role{}
	for _, g := range r.groups {
		after[g.key] = cmp.Or(before[g.key], &routing.Balancer{Window: r.cfg.RebalanceAfter})
		// Every proxy has this order, so that two which both act ask for the same switch.
		workers := slices.SortedFunc(slices.Values(g.workers), func(a, b *worker) int {
			return cmp.Compare(a.status.Load().GetIncarnation(), b.status.Load().GetIncarnation())
		})
		views := make([]*routing.Worker, len(workers))
		for i, w := range workers {
			views[i] = &w.view
		}
		if i := after[g.key].Observe(now, views); i != routing.None {
			moves[workers[i]] = discovery.Prefill
			if views[i].Exports {
				moves[workers[i]] = discovery.Decode
			}
		}
	}
	return after, moves
}

func (s *server) switchRole(w *worker, role discovery.Role) {
	if err := s.order(s.life, w, &pb.ChangeRequest{Role: string(role)}); err != nil {
		s.cfg.Log.Warn("rebalancing failed", "cause", err)
		return
	}
	s.metrics.Rebalanced()
	s.cfg.Log.Info("rebalanced: one side queued while the other idled", "worker", w.http, "role", role)
}
