package proxy

import (
	"context"
	"encoding/hex"
	"errors"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/routing"
	"github.com/baton-serving/baton/internal/routing/kvindex"
	"github.com/baton-serving/baton/kvconnector"
	pb "github.com/baton-serving/baton/proto"
)

// snapshotWait bounds how long a worker is kept from joining while its snapshot arrives.
const snapshotWait = time.Second

// fetchTerms is what two workers must share for one to fetch from the other.
type fetchTerms struct {
	model    modelKey
	format   kvconnector.Format
	numerics string
}

// prompt is the tokens of an attempt, as routing compares them.
type prompt struct {
	prefix  routing.Prefix
	matches kvindex.Matches
}

// lookUp does all the hashing that a route needs. It takes no lock of the registry.
func (r *registry) lookUp(model modelKey, salt string, tokens []int32) prompt {
	return prompt{routing.NewPrefix(salt, tokens), r.index.Lookup(model.digest(), salt, tokens)}
}

// digest is the fingerprint as blocks are named by it. A malformed one matches no block.
func (k modelKey) digest() (digest [32]byte) {
	decoded, _ := hex.DecodeString(k.fingerprint)
	copy(digest[:], decoded)
	return digest
}

// watchBlocks keeps the index up to date with a worker until ctx ends. It returns once
// the snapshot is in, so that a proxy which has just started routes as the others do.
func (r *registry) watchBlocks(ctx context.Context, w *worker, met profile) {
	snapshot := make(chan struct{})
	arrived := sync.OnceFunc(func() { close(snapshot) })
	go func() {
		err := r.readBlocks(ctx, w, met, arrived)
		r.setHolder(w, nil, routing.NoFetch)
		arrived()
		switch code := status.Code(err); {
		case code == codes.Unimplemented:
			r.log.Info("a worker does not report its KV blocks, so it is taken to hold what it was sent", "worker", met.http)
		case ctx.Err() == nil && code != codes.Unavailable && !errors.Is(err, io.EOF):
			r.log.Warn("a worker's reports of KV blocks failed, so it is taken to hold what it was sent", "worker", met.http, "cause", err)
		}
	}()
	select {
	case <-snapshot:
	case <-time.After(snapshotWait):
	}
}

func (r *registry) readBlocks(ctx context.Context, w *worker, met profile, onSnapshot func()) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	reports, err := met.control.WatchBlocks(ctx, &pb.WatchBlocksRequest{})
	if err != nil {
		return err
	}
	var holder *kvindex.Holder
	for {
		report, err := reports.Recv()
		if err != nil {
			return err
		}
		if begins := report.GetBegins(); begins != nil {
			if holder, err = r.openHolder(w, met, begins); err != nil {
				return err
			}
		}
		placements, err := placementsOf(report)
		if err != nil {
			return err
		}
		if holder == nil {
			return errors.New("its first report begins no snapshot")
		}
		holder.Update(placements)
		if report.GetCompletes() {
			onSnapshot()
		}
	}
}

func placementsOf(report *pb.BlockReport) ([]blockname.Placement, error) {
	if len(report.GetKeys()) != len(report.GetMedia()) {
		return nil, errors.New("a report does not have one medium for each key")
	}
	placements := make([]blockname.Placement, len(report.GetKeys()))
	for i, key := range report.GetKeys() {
		placements[i] = blockname.Placement{Key: blockname.Key(key), Medium: min(blockname.Medium(report.GetMedia()[i]), blockname.Nowhere)}
	}
	return placements, nil
}

func (r *registry) openHolder(w *worker, met profile, begins *pb.BlockSnapshot) (*kvindex.Holder, error) {
	format := met.capabilities.Format
	layout := kvindex.Layout{Fingerprint: met.model.digest(), BlockSize: format.BlockSize}
	for _, window := range begins.GetWindows() {
		layout.Windows = append(layout.Windows, int(window))
	}
	if err := layout.Validate(); err != nil {
		return nil, err
	}
	class := routing.NoFetch
	if begins.GetFetches() {
		class = routing.ClassOf(fetchTerms{met.model, format, begins.GetNumerics()})
	}
	holder := r.index.Open(layout)
	r.setHolder(w, holder, class)
	r.metrics.SnapshotBegan()
	return holder, nil
}

// setHolder replaces a worker's part of the index. Routing forgets the old one at once.
func (r *registry) setHolder(w *worker, holder *kvindex.Holder, class routing.FetchClass) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if old := w.view.Holder; old != nil {
		go old.Close()
	}
	w.view.Holder, w.view.Class = holder, class
}

// lends reports whether peers may be sent to the worker. One that is draining or cordoned still lends.
func (w *worker) lends() bool { return w.joined && !w.suspected }

// holdersFor lists the peers from which w may fetch the start of a request. The caller holds the lock.
func (r *registry) holdersFor(w *worker, req *routing.Request) (holders []*pb.Holder) {
	canPair := func(i int) bool { return mismatch(r.lenders[i], w) == nil }
	for _, lender := range (routing.Fleet{Lenders: r.lenderViews}).LendersTo(&w.view, req, canPair) {
		holders = append(holders, &pb.Holder{GrpcAddress: r.lenders[lender.Index].grpc.String(), Tokens: uint32(lender.Tokens)})
	}
	return holders
}
