package proxy

import (
	"context"
	"time"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/api/frontend"
	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/request"
	pb "github.com/baton-serving/baton/proto"
	"github.com/baton-serving/baton/proxy/internal/history"
)

// note records what a worker said as it arrives, however slowly the client reads.
func (l *leg) note(message *pb.GenerateResponse, at time.Time) {
	report, progress := message.GetTransfer(), message.GetProgress()
	sinceStart := time.Duration(progress.GetSeconds() * float64(time.Second))
	switch {
	case message.GetToken() != nil:
		l.record.Token(int(message.GetToken().GetPosition()), at)
		l.noteSources(message.GetToken().GetSources())
	case message.GetAccepted() != nil:
		l.record.Accepted(message.GetAccepted().GetRequestId())
	case progress.GetStage() == pb.Progress_STAGE_QUEUED:
		l.record.Queued(sinceStart)
	case progress.GetStage() == pb.Progress_STAGE_ADMITTED:
		l.record.Admitted(sinceStart)
	case report.GetOutcome() == string(metrics.Recomputed):
		l.record.TransferEnded(report.GetCause(), at)
	case report != nil:
		l.record.TransferEnded("", at)
	}
}

// noteSources passes over an import, whose tokens its prefill leg has accounted for.
func (l *leg) noteSources(from *pb.PromptSources) {
	if from == nil || l.imports {
		return
	}
	sources := clusterapi.Sources{
		Computed: int(from.GetComputed()), Pool: int(from.GetCache()), Host: int(from.GetHost()), Disk: int(from.GetDisk()), Peer: int(from.GetPeer()),
	}
	l.record.Sources(sources)
	l.fleet.mu.Lock()
	defer l.fleet.mu.Unlock()
	l.sources = l.sources.Plus(sources)
}

func newHistories(keys exchange.Keys) map[exchange.Tenant]*history.History {
	histories := map[exchange.Tenant]*history.History{}
	for _, tenant := range keys.Tenants() {
		histories[tenant] = new(history.History)
	}
	return histories
}

// historyOf returns that of a request's tenant, so that none sees another's requests or pushes them out.
func (s *server) historyOf(ctx context.Context) *history.History {
	return s.histories[exchange.TenantOf(ctx)]
}

func (s *server) recordRefusal(ctx context.Context, r frontend.Refusal) {
	s.historyOf(ctx).Refused(r.ID.String(), r.TraceID, r.Status, r.Cause, r.Arrived, time.Now())
}

func (a *attempt) endSpan(id request.ExternalID, failure error) {
	ids := a.route()
	if a.to.prefill != nil {
		a.span.Set("baton.prefill", a.to.prefill.http).Set("baton.prefill_request_id", ids.PrefillRequestID)
	}
	a.span.IDs(id.String(), "", ids.TransferID.String()).Set("baton.decode", a.to.decode.http).Set("baton.decode_request_id", ids.DecodeRequestID).
		Set("baton.shape", string(a.to.Shape)).Count("baton.attempt", a.number).End(time.Now(), failure)
}
