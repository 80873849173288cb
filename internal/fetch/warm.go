package fetch

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/baton-serving/baton/internal/cluster/rpc"
	"github.com/baton-serving/baton/internal/request"
	pb "github.com/baton-serving/baton/proto"
)

const (
	// One Warm fills at most one part in warmShare of the pool, within warmTimeout.
	warmShare   = 2
	warmTimeout = 30 * time.Second
	// A drain waits askTimeout for a proxy to call PassOn, and passOnTimeout in all.
	askTimeout, passOnTimeout = time.Second, 5 * time.Second
	// maxPeers bounds the peers of one Warm or PassOn.
	maxPeers = 16
)

// ListPrefixes implements pb.FetchServer.
func (s *Service) ListPrefixes(ctx context.Context, ask *pb.ListPrefixesRequest) (*pb.ListPrefixesResponse, error) {
	prefixes, err := s.engine.RecentPrefixes(ctx, int(ask.GetMaxBlocks()))
	if err != nil {
		return nil, rpc.StatusOf(err)
	}
	list := &pb.ListPrefixesResponse{}
	for _, names := range prefixes {
		list.Prefixes = append(list.Prefixes, &pb.Prefix{Names: namesMessage(names)})
	}
	return list, nil
}

func checkPeers(peers []string) error {
	if len(peers) > maxPeers {
		return rpc.StatusOf(request.Invalid("peers", "%d peers are named; the limit is %d", len(peers), maxPeers))
	}
	return nil
}

// Warm implements pb.FetchServer. Calls take turns, so what several proxies ask for is fetched once.
func (s *Service) Warm(ctx context.Context, ask *pb.WarmRequest) (*pb.WarmResponse, error) {
	if err := checkPeers(ask.GetPeers()); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, warmTimeout)
	defer cancel()
	select {
	case s.warming <- struct{}{}:
		defer func() { <-s.warming }()
	case <-ctx.Done():
		return &pb.WarmResponse{}, nil
	}
	total, began := 0, time.Now()
	for _, address := range ask.GetPeers() {
		tokens, err := s.warmFrom(ctx, address, s.poolRuns/warmShare/len(ask.GetPeers()), int(ask.GetPart()), max(1, int(ask.GetParts())))
		if err != nil {
			s.log.Warn("warming up from a peer ended early", "peer", address, "tokens", tokens, "cause", err)
		}
		total += tokens
	}
	if total > 0 {
		s.log.Info("warmed up from peers", "peers", ask.GetPeers(), "tokens", total, "took", time.Since(began).Round(time.Millisecond))
	}
	return &pb.WarmResponse{Tokens: uint64(total)}, nil
}

// warmFrom fetches one part of a peer's latest prefixes, up to so many runs.
func (s *Service) warmFrom(ctx context.Context, address string, runs, part, parts int) (tokens int, err error) {
	client, _, err := s.peers.dial(ctx, address)
	if err != nil {
		return 0, err
	}
	list, err := client.ListPrefixes(ctx, &pb.ListPrefixesRequest{MaxBlocks: uint32(runs * min(parts, maxPeers))})
	if err != nil {
		return 0, rpc.ErrorOf(err)
	}
	for i, prefix := range list.GetPrefixes() {
		names, err := namesOf(prefix.GetNames())
		if err != nil {
			return tokens, err
		}
		names = names[:max(0, min(len(names), runs-s.stateRuns))]
		if len(names) == 0 || i%parts != part {
			continue
		}
		loaded, err := s.engine.Preload(ctx, store{s.peers, address, len(names)}, names)
		tokens, runs = tokens+loaded, runs-len(names)-s.stateRuns
		if err != nil {
			return tokens, err
		}
	}
	return tokens, nil
}

// PassOn implements pb.FetchServer.
func (s *Service) PassOn(_ context.Context, ask *pb.PassOnRequest) (*pb.PassOnResponse, error) {
	if err := checkPeers(ask.GetPeers()); err != nil {
		return nil, err
	}
	select {
	case s.passOn <- ask:
	default:
	}
	return &pb.PassOnResponse{}, nil
}

// PassOnPrefixes is for a worker whose requests have drained. It returns when the peers that a
// proxy has named have taken what they can, or when there is nothing to take or no proxy speaks.
func (s *Service) PassOnPrefixes(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, passOnTimeout)
	defer cancel()
	if prefixes, _ := s.engine.RecentPrefixes(ctx, s.poolRuns); len(prefixes) == 0 {
		return
	}
	var ask *pb.PassOnRequest
	select {
	case ask = <-s.passOn:
	case <-time.After(askTimeout):
	case <-ctx.Done():
	}
	var calls errgroup.Group
	for part, address := range ask.GetPeers() {
		calls.Go(func() error {
			client, _, err := s.peers.dial(ctx, address)
			if err == nil {
				_, err = client.Warm(ctx, &pb.WarmRequest{Peers: []string{ask.GetAddress()}, Part: uint32(part), Parts: uint32(len(ask.GetPeers()))})
			}
			return err
		})
	}
	if err := calls.Wait(); err != nil {
		s.log.Info("not every peer has taken its part of the prefix cache", "cause", err)
	}
}
