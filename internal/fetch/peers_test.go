package fetch

import (
	"net"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/cluster/rpc"
	"github.com/baton-serving/baton/internal/cluster/trust"
	"github.com/baton-serving/baton/internal/engine"
	"github.com/baton-serving/baton/internal/engine/scheduler"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/kvconnector"
	pb "github.com/baton-serving/baton/proto"
)

// emptyHolder lends nothing, and notes the deadline of each call.
type emptyHolder struct {
	pb.UnimplementedFetchServer
	deadlines chan time.Time
}

func (h emptyHolder) Lend(_ *pb.LendRequest, answers pb.Fetch_LendServer) error {
	deadline, _ := answers.Context().Deadline()
	h.deadlines <- deadline
	return answers.Send(&pb.LendResponse{})
}

func TestAHolderKnowsWhenAFetchIsOfNoMoreUse(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server, holder := rpc.NewServer(trust.Policy{}), emptyHolder{deadlines: make(chan time.Time, 1)}
	pb.RegisterFetchServer(server, holder)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	peers := NewPeers(Config{Format: kvconnector.Format{BlockSize: 16}, Metrics: metrics.NewFetches(prometheus.NewRegistry())})
	segment := engine.Segment{Segment: &scheduler.Segment{Names: []blockname.Name{{1}}}, TimeLimit: time.Hour}
	began := time.Now()
	got, err := peers.Store(request.Holder{Address: listener.Addr().String(), Tokens: 16}).Fill(t.Context(), segment)
	if err != nil || got.Total() != 0 {
		t.Fatalf("got %+v and %v", got, err)
	}
	if left := (<-holder.deadlines).Sub(began); left < segment.TimeLimit || left > segment.TimeLimit+closeTimeout+time.Since(began) {
		t.Errorf("the holder was given %v for a load of %v", left, segment.TimeLimit)
	}
}
