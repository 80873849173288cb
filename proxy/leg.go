package proxy

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/baton-serving/baton/internal/cluster/rpc"
	"github.com/baton-serving/baton/internal/request"
	pb "github.com/baton-serving/baton/proto"
	"github.com/baton-serving/baton/proxy/internal/history"
)

// closeTimeout bounds the wait for a worker to let go of a leg.
const closeTimeout = 2 * time.Second

// leg is one Generate call to one worker.
type leg struct {
	*assignment
	record *history.Leg
	cancel context.CancelFunc
	// imports says that the leg gets its prompt's KV from a prefill leg.
	imports bool
	// decodeLeg, on a prefill leg, is the decode leg that gets its token.
	decodeLeg *leg
	// turn, on a decode leg, is closed once prefill's token has been passed on, so
	// that the tokens which follow cannot overtake it.
	turn chan struct{}
	// stream is set, and Start sent on it, before opened is closed.
	stream  pb.Worker_GenerateClient
	opened  chan struct{}
	sending sync.Mutex
	// ended is closed when the call is over.
	ended chan struct{}

	// Owned by the attempt.
	requestID string
	accepted  bool
}

// legEvent is a message from a leg, or its end.
type legEvent struct {
	leg     *leg
	message *pb.GenerateResponse
	at      time.Time
	// end is io.EOF if the worker closed the call in good order.
	end error
}

// startLeg calls w and passes what it says to events, until abandoned is closed.
func startLeg(w *assignment, record *history.Leg, start *pb.Start, decodeLeg *leg, events chan<- legEvent, abandoned <-chan struct{}) *leg {
	ctx, cancel := context.WithCancel(w.life)
	l := &leg{
		assignment: w, record: record, cancel: cancel, decodeLeg: decodeLeg, imports: start.GetAwaitToken(),
		turn: make(chan struct{}), opened: make(chan struct{}), ended: make(chan struct{}),
	}
	deliver := func(event legEvent) {
		// There is nearly always room, and a select that may wait costs several times as much.
		select {
		case events <- event:
			return
		default:
		}
		select {
		case events <- event:
		case <-abandoned:
		}
	}
	go func() {
		err := l.call(ctx, start, deliver)
		cancel()
		w.settle(w.work)
		close(l.ended)
		deliver(legEvent{leg: l, end: l.explain(err)})
	}()
	return l
}

func (l *leg) call(ctx context.Context, start *pb.Start, deliver func(legEvent)) (err error) {
	if l.stream, err = l.client.Generate(ctx); err != nil {
		return err
	}
	l.send(&pb.GenerateRequest{Kind: &pb.GenerateRequest_Start{Start: start}})
	close(l.opened)
	for awaitsTurn := l.imports; ; {
		message, err := l.stream.Recv()
		if err != nil {
			return err
		}
		token, at := message.GetToken(), time.Now()
		l.note(message, at)
		if message.GetProgress() != nil {
			continue
		}
		if token != nil && l.work.promptTokens > 0 {
			l.settle(share{promptTokens: l.work.promptTokens, cachedTokens: l.work.cachedTokens})
		}
		handsOver := token != nil && l.decodeLeg != nil && token.GetFinish() == pb.FinishReason_FINISH_REASON_UNSPECIFIED
		// Not left to the stream's reader, since decode holds blocks until it has this.
		if handsOver {
			l.decodeLeg.supply(token)
		}
		if token != nil && awaitsTurn {
			select {
			case <-l.turn:
				awaitsTurn = false
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		deliver(legEvent{leg: l, message: message, at: at})
		if handsOver {
			close(l.decodeLeg.turn)
			l.decodeLeg = nil
		}
	}
}

// send drops its error: if the call has broken, Recv says why.
func (l *leg) send(message *pb.GenerateRequest) {
	l.sending.Lock()
	defer l.sending.Unlock()
	_ = l.stream.Send(message)
}

func (l *leg) supply(token *pb.Token) {
	select {
	case <-l.opened:
		l.send(&pb.GenerateRequest{Kind: &pb.GenerateRequest_Token{Token: &pb.Token{Position: token.GetPosition(), Id: token.GetId()}}})
	case <-l.ended:
	}
}

// explain names the worker in any failure that is not the client's.
func (l *leg) explain(err error) error {
	if errors.Is(err, io.EOF) {
		return io.EOF
	}
	failure := rpc.ErrorOf(err)
	if failure.Kind == request.KindInvalid || failure.Kind == request.KindAborted {
		return failure
	}
	if failure.Kind == request.KindUnavailable && l.life.Err() != nil {
		failure.Message = context.Cause(l.life).Error()
	}
	// A worker that has said that it is leaving has not failed, however its calls end.
	if failure.Kind == request.KindUnavailable && l.draining() {
		failure.Kind = request.KindDraining
	}
	return request.Errorf(failure.Kind, "%v failed: %s", l.worker, failure.Message)
}

// stop asks the worker to end the leg.
func (l *leg) stop(reason request.FinishReason) {
	if l.wasSent() {
		l.send(&pb.GenerateRequest{Kind: &pb.GenerateRequest_Stop{Stop: &pb.Stop{Reason: rpc.FinishMessage(reason)}}})
	} else {
		l.cancel()
	}
}

func (l *leg) wasSent() bool {
	select {
	case <-l.opened:
		return true
	default:
		return false
	}
}

// awaitEnd waits for the worker to close the call, and breaks it off if it does not.
func (l *leg) awaitEnd() {
	if !l.endsWithin(closeTimeout) {
		l.cancel()
	}
}

func (l *leg) endsWithin(limit time.Duration) bool {
	select {
	case <-l.ended:
		return true
	case <-time.After(limit):
		return false
	}
}
