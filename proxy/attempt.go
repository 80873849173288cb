package proxy

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/baton-serving/baton/internal/cluster/rpc"
	"github.com/baton-serving/baton/internal/failover"
	"github.com/baton-serving/baton/internal/host/awake"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/tracing"
	"github.com/baton-serving/baton/kvconnector"
	pb "github.com/baton-serving/baton/proto"
	"github.com/baton-serving/baton/proxy/internal/history"
)

const (
	// acceptTimeout bounds a worker's answer to a Start, which waits for no step.
	acceptTimeout = 10 * time.Second
	// headStart bounds how long prefill's Stop waits for decode's.
	headStart = 500 * time.Millisecond
	// readAhead is how many events may wait for a client, so that they can share a write.
	readAhead = 32
)

// attempt is one hand-off, or one worker serving a request whole. Each has its
// own channel, so nothing from an earlier attempt can reach the client.
type attempt struct {
	to         route
	number     int
	span       tracing.Span
	record     *history.Attempt
	transferID kvconnector.TransferID
	// prefill is nil if decode serves the request whole.
	prefill, decode *leg
	events          chan legEvent
	abandoned       chan struct{}
	// early holds what one leg said while the other had yet to be accepted, or what hasToken saw.
	early []legEvent
	// position is that of the next token.
	position int
	// known counts the tokens whose KV is handed off.
	known      int
	firstToken time.Time
	// setUp is how long the workers took to accept.
	setUp time.Duration
	// awaitsPrefill is true until prefill has given its token.
	awaitsPrefill bool
	// imported is decode's report on the transfer, once it has come.
	imported   *pb.TransferReport
	onImported func(report *pb.TransferReport, overhead time.Duration, tokens int)
}

// legFailure is an error that one worker is to blame for.
type legFailure struct {
	error
	worker *worker
	stage  failover.Stage
	// silent says that the proxy gave up waiting for the worker, whose connection was still open.
	silent bool
}

func (f *legFailure) Unwrap() error { return f.error }

// start opens the legs, both at once, and returns when all have been accepted.
func (a *attempt) start(ctx context.Context, req *request.Request, record *history.Request, forbidRecompute bool) error {
	a.events, a.abandoned, a.position = make(chan legEvent, readAhead), make(chan struct{}), len(req.Output)
	a.known = len(req.Prompt) + a.position
	to, began := a.to, time.Now()
	defer func() { a.setUp = time.Since(began) }()
	open := func(w *assignment, record *history.Leg, params *kvconnector.Params, decodeLeg *leg) *leg {
		one := *req
		one.Transfer = params
		// A prefill leg yields one token, so its worker's context need not hold the whole answer.
		one.MaxTokens = min(one.MaxTokens, w.limits.MaxModelLen-len(one.Prompt))
		one.MinTokens = min(one.MinTokens, one.MaxTokens)
		start := rpc.StartOf(&one)
		start.Attempt, start.ForbidRecompute, start.ReportProgress = uint32(a.number), forbidRecompute, true
		start.Holders = w.holders
		start.AwaitToken = params != nil && params.DoRemotePrefill
		return startLeg(w, record, start, decodeLeg, a.events, a.abandoned)
	}
	if to.prefill == nil {
		a.record = record.Attempt("", to.decode.http, "", began)
		a.decode = open(to.decode, a.record.Decode, nil, nil)
		return a.awaitAccepted(ctx, a.decode)
	}
	a.transferID, a.awaitsPrefill = kvconnector.NewTransferID(), true
	a.record = record.Attempt(to.prefill.http, to.decode.http, a.transferID.String(), began)
	a.decode = open(to.decode, a.record.Decode, &kvconnector.Params{
		TransferID: a.transferID, DoRemotePrefill: true,
		RemoteHost: to.prefill.kv.Addr().String(), RemotePort: int(to.prefill.kv.Port()),
	}, nil)
	a.prefill = open(to.prefill, a.record.Prefill, &kvconnector.Params{TransferID: a.transferID, DoRemoteDecode: true}, a.decode)
	if err := a.awaitAccepted(ctx, a.decode); err != nil {
		return err
	}
	return a.awaitAccepted(ctx, a.prefill)
}

func (a *attempt) awaitAccepted(ctx context.Context, l *leg) error {
	deadline := make(chan struct{})
	defer awake.AfterFunc(acceptTimeout, func() { close(deadline) }).Stop()
	for !l.accepted {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-deadline:
			late := a.blame(l, request.Errorf(request.KindUnavailable, "%v did not answer within %v", l.worker, acceptTimeout))
			late.silent = true
			return late
		case event := <-a.events:
			if accepted := event.message.GetAccepted(); accepted != nil {
				event.leg.accepted, event.leg.requestID = true, accepted.GetRequestId()
			} else if event.leg.accepted {
				a.early = append(a.early, event)
			} else {
				return a.blame(event.leg, event.end)
			}
		}
	}
	return nil
}

// blame ties err to the leg's worker. A leg that just stopped has failed too.
func (a *attempt) blame(l *leg, err error) *legFailure {
	if err == nil || errors.Is(err, io.EOF) {
		err = request.Errorf(request.KindUnavailable, "%v ended its leg early", l.worker)
	}
	return &legFailure{error: err, worker: l.worker, stage: a.stage(l), silent: l.fellSilent()}
}

func (a *attempt) stage(l *leg) failover.Stage {
	switch {
	case !l.wasSent():
		return failover.Unsent
	case !l.accepted:
		return failover.Sent
	case a.prefill == nil, l == a.prefill && a.awaitsPrefill, l == a.decode && a.imported != nil:
		return failover.Computing
	}
	// Decode computes nothing for a request before it has KV, nor prefill after its token.
	return failover.Idle
}

// next returns the next token, from whichever leg's turn it is.
func (a *attempt) next(ctx context.Context) (request.Event, error) {
	for {
		event, err := a.receive(ctx)
		if err != nil {
			return request.Event{}, err
		}
		switch token, report := event.message.GetToken(), event.message.GetTransfer(); {
		case token != nil:
			a.firstToken = cmp.Or(a.firstToken, event.at)
			return a.onToken(event.leg, token)
		case report != nil && event.leg == a.decode:
			a.imported = report
			overhead := a.setUp
			if !a.firstToken.IsZero() {
				overhead += max(0, event.at.Sub(a.firstToken))
			}
			a.onImported(report, overhead, a.known)
			a.releasePrefill()
		case event.end != nil && (event.leg == a.decode || a.needsPrefill(event.end)):
			return request.Event{}, a.blame(event.leg, event.end)
		}
	}
}

func (a *attempt) receive(ctx context.Context) (event legEvent, err error) {
	if len(a.early) > 0 {
		event = a.early[0]
		a.early = slices.Delete(a.early, 0, 1)
		return event, nil
	}
	select {
	case event = <-a.events:
		return event, nil
	case <-ctx.Done():
		return event, context.Cause(ctx)
	}
}

// hasToken reports whether next would return without waiting.
func (a *attempt) hasToken() bool {
	if len(a.early) == 0 && len(a.events) > 0 {
		a.early = append(a.early, <-a.events)
	}
	return len(a.early) > 0 && a.early[0].message.GetToken() != nil
}

// needsPrefill reports whether the end of the prefill leg dooms the attempt.
func (a *attempt) needsPrefill(end error) bool {
	return a.awaitsPrefill || (a.imported == nil && !errors.Is(end, io.EOF))
}

func (a *attempt) onToken(from *leg, token *pb.Token) (request.Event, error) {
	event := rpc.EventOf(token)
	if event.Position != a.position || (from == a.prefill) != a.awaitsPrefill {
		return request.Event{}, a.blame(from, request.Errorf(request.KindInternal,
			"%v sent token %d out of turn; the next is %d", from.worker, event.Position, a.position))
	}
	a.position++
	if a.awaitsPrefill {
		a.awaitsPrefill = false
		a.releasePrefill()
	}
	return event, nil
}

func (a *attempt) delivered() bool { return a.imported.GetOutcome() == string(kvconnector.OK) }

// releasePrefill frees an export that decode has given up on, and may have had
// no way to say so.
func (a *attempt) releasePrefill() {
	if a.imported != nil && !a.delivered() && !a.awaitsPrefill {
		a.prefill.stop(request.FinishAbort)
	}
}

// close ends whatever is left of the legs.
func (a *attempt) close(reason request.FinishReason) {
	close(a.abandoned)
	a.decode.stop(reason)
	defer a.decode.awaitEnd()
	if a.prefill == nil {
		return
	}
	// If decode heard of it from prefill first, it would take it for a failed transfer.
	a.decode.endsWithin(headStart)
	// After a good import the ack is on its way, and a Stop could overtake it.
	if a.awaitsPrefill || !a.delivered() {
		a.prefill.stop(reason)
	}
	a.prefill.awaitEnd()
}

func (a *attempt) route() request.Route {
	described := request.Route{TransferID: a.transferID, DecodeRequestID: a.decode.requestID}
	if a.prefill != nil {
		described.PrefillRequestID = a.prefill.requestID
	}
	return described
}
