package proxy

import (
	"slices"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/internal/cluster/discovery"
)

// Heartbeats and lists only name addresses. Whether a worker lives is told by
// its gRPC connection, which is the path that requests take.

// heard takes in a heartbeat.
func (r *registry) heard(beat discovery.Heartbeat) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !beat.Leaving {
		r.add(beat.GRPCAddress)
	}
}

// refused logs a message on the discovery socket that is not a heartbeat.
func (r *registry) refused(cause error) {
	r.warnings.Do(func() { r.log.Warn("registration refused", "cause", cause) })
}

// followLists gives the registry the fixed list and, as it changes, the discovered one.
func (s *server) followLists() error {
	update := func(found []string) { s.fleet.setListed(slices.Concat(s.cfg.Workers, found)) }
	update(nil)
	if s.cfg.Discover == nil {
		return nil
	}
	if err := s.cfg.Discover(s.life, update); s.life.Err() == nil {
		return err
	}
	return nil
}

func (r *registry) setListed(addresses []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.listed
	r.listed = make(map[string]bool, len(addresses))
	for _, address := range addresses {
		r.listed[address] = true
		r.add(address)
	}
	for _, w := range r.workers {
		if before[w.address] || r.listed[w.address] {
			w.unlisted = !r.listed[w.address]
		}
	}
	r.publish()
}

// relist puts a listed address back once its worker has left, to be tried again.
func (r *registry) relist(address string, cause error) {
	if r.listed[address] && r.life.Err() == nil {
		if w := r.add(address); w != nil {
			w.absence = cause
		}
	}
}

// state is what /cluster shows. The caller holds the registry's lock.
func (w *worker) state() clusterapi.State {
	switch {
	case !w.joined && w.absence != nil:
		return clusterapi.Unreachable
	case !w.joined:
		return clusterapi.Joining
	case w.draining() || w.unlisted:
		return clusterapi.Draining
	case w.status.Load().GetCordoned():
		return clusterapi.Cordoned
	case w.suspected:
		return clusterapi.Suspect
	}
	return clusterapi.Ready
}
