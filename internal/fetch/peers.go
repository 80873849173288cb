package fetch

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/cluster/rpc"
	"github.com/baton-serving/baton/internal/cluster/trust"
	"github.com/baton-serving/baton/internal/engine"
	"github.com/baton-serving/baton/internal/engine/leg"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/kvconnector"
	pb "github.com/baton-serving/baton/proto"
)

const (
	// peerLife is how long a peer that nobody names is remembered. It is above maxBackoff.
	peerLife = 10 * time.Minute
	// closeTimeout is how long a call may outlast its load's time limit, for the holder to close it.
	closeTimeout = 2 * time.Second
)

// Config is what fetching and lending need of a worker.
type Config struct {
	Connector kvconnector.Connector
	Format    kvconnector.Format
	Numerics  string
	// Trust decides which addresses may be dialled, and secures the calls.
	Trust   trust.Policy
	Metrics *metrics.Fetches
}

// Peers are the workers that this one fetches from.
type Peers struct {
	cfg Config

	// mu also guards the parts of each peer that say so.
	mu        sync.Mutex
	byAddress map[string]*peer
}

type peer struct {
	*Peers
	address string

	// Guarded by mu. conn is nil until the first call.
	conn   *grpc.ClientConn
	host   netip.Addr
	cost   costModel
	expiry *time.Timer
}

// NewPeers returns a set of peers that is empty.
func NewPeers(cfg Config) *Peers { return &Peers{cfg: cfg, byAddress: map[string]*peer{}} }

// Store returns a holder as an engine loads from it.
func (p *Peers) Store(holder request.Holder) engine.Store {
	return store{p, holder.Address, holder.Tokens / p.cfg.Format.BlockSize}
}

// findLocked returns the peer at an address, and keeps it for another peerLife.
func (p *Peers) findLocked(address string) *peer {
	if known := p.byAddress[address]; known != nil {
		known.expiry.Reset(peerLife)
		return known
	}
	added := &peer{Peers: p, address: address}
	added.expiry = time.AfterFunc(peerLife, added.forget)
	p.byAddress[address] = added
	return added
}

func (p *peer) forget() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byAddress[p.address] == p {
		delete(p.byAddress, p.address)
	}
	p.hangUpLocked()
}

func (p *peer) hangUpLocked() {
	if p.conn != nil {
		_ = p.conn.Close() // it fails only if it is closed already
		p.cfg.Metrics.Connected(-1)
	}
	p.conn = nil
}

// dial returns a client of the worker at an address, and the host that it leads to.
func (p *Peers) dial(ctx context.Context, address string) (pb.FetchClient, netip.Addr, error) {
	resolved, err := p.cfg.Trust.Peer(ctx, address)
	if err != nil {
		return nil, netip.Addr{}, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	to := p.findLocked(address)
	if to.conn == nil || to.host != resolved.Addr() {
		to.hangUpLocked()
		to.host = resolved.Addr()
		to.conn, err = rpc.Dial(resolved, p.cfg.Trust)
		if err == nil {
			p.cfg.Metrics.Connected(1)
		}
	}
	return pb.NewFetchClient(to.conn), to.host, err
}

// store is a peer that is thought to have so many runs of a prefix.
type store struct {
	*Peers
	address string
	runs    int
}

func (s store) Peer() string { return s.address }

func (s store) Estimate(names []blockname.Name, first int) (end int, cost time.Duration) {
	end = min(s.runs, len(names))
	s.mu.Lock()
	defer s.mu.Unlock()
	return end, s.findLocked(s.address).cost.estimate(end-first, time.Now())
}

func (s store) Fill(ctx context.Context, segment engine.Segment) (request.PromptSources, error) {
	began := time.Now()
	runs, err := s.fetch(ctx, segment)
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	switch cost := &s.findLocked(s.address).cost; {
	case runs > 0:
		cost.fetched(runs, now.Sub(began), now)
	case errors.Is(context.Cause(ctx), engine.ErrLoadExpired):
		cost.expired(now)
	}
	return request.PromptSources{Peer: runs * s.cfg.Format.BlockSize}, err
}

// fetch returns how many runs of the segment it has filled.
func (s store) fetch(ctx context.Context, segment engine.Segment) (runs int, err error) {
	client, host, err := s.dial(ctx, s.address)
	if err != nil {
		return 0, err
	}
	// Hanging up aborts the holder's export, so after a good transfer that would overtake the ack.
	// gRPC tells the holder of the deadline, which frees its blocks even if this worker freezes.
	call, hangUp := context.WithTimeout(context.WithoutCancel(ctx), segment.TimeLimit+closeTimeout)
	keepCall := context.AfterFunc(ctx, hangUp)
	var answers pb.Fetch_LendClient
	defer func() {
		keepCall()
		if runs == 0 {
			hangUp()
			return
		}
		go func() {
			defer hangUp()
			_, _ = answers.Recv() // only the end of the call can follow
		}()
	}()
	id := kvconnector.NewTransferID()
	answers, err = client.Lend(call, &pb.LendRequest{
		TransferId: id.String(), Names: namesMessage(segment.Names), First: uint32(segment.First), Numerics: s.cfg.Numerics,
	})
	if err != nil {
		return 0, rpc.ErrorOf(err)
	}
	loan, err := answers.Recv()
	if err != nil {
		return 0, rpc.ErrorOf(err)
	}
	end := int(loan.GetEnd())
	if end <= segment.First {
		return 0, nil
	}
	if end > len(segment.Names) || loan.GetKvPort() > math.MaxUint16 {
		return 0, fmt.Errorf("the peer lends %d blocks of %d, at port %d", end, len(segment.Names), loan.GetKvPort())
	}
	exporter := netip.AddrPortFrom(host, uint16(loan.GetKvPort()))
	claim, err := s.cfg.Connector.Import(id, Prompt(segment.Names[:end], s.cfg.Format.BlockSize), exporter.String())
	if err != nil {
		return 0, err
	}
	err = Receive(leg.Select, ctx.Done(), claim, segment.First, segment.KV(end))
	s.cfg.Metrics.Fetched(claim.Report())
	if err != nil {
		return 0, err
	}
	return end - segment.First, nil
}
