package proxy

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/baton-serving/baton/internal/routing"
	pb "github.com/baton-serving/baton/proto"
)

const (
	// newWorkerAge tells a worker that has just started from one that this proxy has just found.
	newWorkerAge = 30 * time.Second
	// warmPeers is how many workers a new one warms up from, and a draining one passes on to.
	warmPeers = 4
)

// warmUp tells a new worker which peers to fill its prefix cache from. Like passOn,
// it is called with the registry's lock held, and does not wait.
func (r *registry) warmUp(w *worker) {
	peers := r.fetchPeers(w, func(peer *worker) bool { return peer.inService() || peer.draining() })
	if len(peers) > 0 && time.Since(w.servingSince) < newWorkerAge {
		go func() {
			_, err := w.fetch.Warm(w.life, &pb.WarmRequest{Peers: peers})
			r.logFetchCall(w, "a new worker could not be told to warm up", err)
		}()
	}
}

// passOn tells a worker that is draining which peers are to take its prefix cache.
func (r *registry) passOn(w *worker) {
	if !w.draining() || w.view.Class == routing.NoFetch {
		return
	}
	ask := &pb.PassOnRequest{Address: w.grpc.String(), Peers: r.fetchPeers(w, (*worker).inService)}
	go func() {
		_, err := w.fetch.PassOn(w.life, ask)
		r.logFetchCall(w, "a draining worker could not be told who takes its prefix cache", err)
	}()
}

// logFetchCall passes over a worker that has left.
func (r *registry) logFetchCall(w *worker, what string, err error) {
	if !slices.Contains([]codes.Code{codes.OK, codes.Canceled, codes.Unavailable}, status.Code(err)) {
		r.log.Warn(what, "worker", w.http, "cause", err)
	}
}

// fetchPeers picks workers that can exchange KV with w. Those with its role come first, as they get the same kind of requests.
func (r *registry) fetchPeers(w *worker, eligible func(*worker) bool) (addresses []string) {
	peers := slices.DeleteFunc(slices.Clone(r.workers), func(peer *worker) bool {
		return peer == w || !peer.joined || !eligible(peer) || w.view.Class == routing.NoFetch || peer.view.Class != w.view.Class || mismatch(peer, w) != nil
	})
	rand.Shuffle(len(peers), func(i, j int) { peers[i], peers[j] = peers[j], peers[i] })
	distance := func(peer *worker) int {
		if peer.role() == w.role() {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(peers, func(a, b *worker) int { return cmp.Compare(distance(a), distance(b)) })
	for _, peer := range peers[:min(len(peers), warmPeers)] {
		addresses = append(addresses, peer.grpc.String())
	}
	return addresses
}
