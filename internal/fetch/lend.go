package fetch

import (
	"context"
	"log/slog"
	"time"

	"github.com/baton-serving/baton/internal/cluster/rpc"
	"github.com/baton-serving/baton/internal/engine"
	"github.com/baton-serving/baton/internal/engine/leg"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/kvconnector"
	pb "github.com/baton-serving/baton/proto"
)

// maxLoanTime bounds a loan whatever deadline its call has.
const maxLoanTime = time.Minute

// Service is a worker's gRPC API for fetching.
type Service struct {
	pb.UnimplementedFetchServer
	peers  *Peers
	engine *engine.Engine
	// poolRuns is the length of the longest prefix that the pool can serve.
	poolRuns int
	// stateRuns is how many runs take as much of it as the snapshot at a prefix's end.
	stateRuns int
	log       *slog.Logger

	// warming has a value while a Warm runs.
	warming chan struct{}
	// passOn keeps the first call of PassOn.
	passOn chan *pb.PassOnRequest
}

// NewService returns the service of an engine whose pool holds so many tokens.
func NewService(peers *Peers, of *engine.Engine, poolTokens int, log *slog.Logger) *Service {
	return &Service{
		peers: peers, engine: of, poolRuns: poolTokens / peers.cfg.Format.BlockSize, stateRuns: of.StateRuns(), log: log,
		warming: make(chan struct{}, 1), passOn: make(chan *pb.PassOnRequest, 1),
	}
}

// Lend implements pb.FetchServer. A worker that is draining still lends.
func (s *Service) Lend(ask *pb.LendRequest, answers pb.Fetch_LendServer) error {
	report, err := s.lend(ask, answers)
	if err != nil {
		return rpc.StatusOf(err)
	}
	s.peers.cfg.Metrics.Lent(report)
	if report.Outcome == kvconnector.Expired || report.Outcome == kvconnector.Rejected {
		s.log.Warn("lending cached KV to a peer failed", "transfer_id", ask.GetTransferId(), "outcome", report.Outcome, "cause", report.Cause)
	}
	return nil
}

func (s *Service) lend(ask *pb.LendRequest, answers pb.Fetch_LendServer) (report kvconnector.Report, err error) {
	cfg, first := &s.peers.cfg, int(ask.GetFirst())
	id, err := kvconnector.ParseTransferID(ask.GetTransferId())
	if err != nil {
		return report, request.Invalid("transfer_id", "%v", err)
	}
	names, err := namesOf(ask.GetNames())
	if err != nil {
		return report, request.Invalid("names", "%v", err)
	}
	if first >= len(names) {
		return report, request.Invalid("first", "block %d is not one of the %d that are named", first, len(names))
	}
	ctx, cancel := context.WithTimeout(answers.Context(), maxLoanTime)
	defer cancel()
	var loan *engine.Loan
	if ask.GetNumerics() == cfg.Numerics {
		if loan, err = s.engine.Lend(ctx, names, first); err != nil {
			return report, err
		}
	}
	if loan == nil {
		return kvconnector.Report{Outcome: metrics.Declined}, answers.Send(&pb.LendResponse{})
	}
	defer loan.Return()
	defer cfg.Metrics.Lending()()
	prompt := Prompt(names[:loan.End], cfg.Format.BlockSize)
	export, err := cfg.Connector.Export(id, prompt)
	if err != nil {
		return report, leg.Refusal(err)
	}
	export.Offer(loan.Source)
	for layer := range cfg.Format.Layers {
		export.Computed(layer, prompt.Tokens)
	}
	if err := answers.Send(&pb.LendResponse{End: uint32(loan.End), KvPort: uint32(cfg.Connector.Port())}); err != nil {
		cancel()
	}
	return Settle(leg.Select, ctx.Done(), export), nil
}
