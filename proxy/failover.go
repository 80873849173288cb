package proxy

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/baton-serving/baton/internal/failover"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/request"
)

// recovery is a stream's side of the failover machine, which makes the decisions.
type recovery struct {
	id      failover.RequestID
	actions <-chan failover.Action
	// reading says that the machine has been sent Reading, and watched that it wants each token.
	reading, watched bool
	// resuming is true from the loss of a worker until the next token.
	resuming bool
	// failure ended the last attempt, and retry is its kind. unplaced is why no other could begin.
	failure, unplaced error
	retry             metrics.Retry
}

// proceed carries out the machine's actions. It returns nil once an attempt is
// under way or the request is accepted without one, or else the failure that the
// client is to see.
func (s *stream) proceed() error {
	for {
		s.waiting.Store(true)
		action, err := receive(s, s.recovery.actions)
		if err != nil {
			return err
		}
		switch action.Verb {
		case failover.Accept:
			return nil
		case failover.GiveUp:
			return s.giveUp(action)
		case failover.Wait:
			if _, err := receive(s, time.After(action.Delay)); err != nil {
				return err
			}
			s.failover.tell(failover.Woke{Request: s.recovery.id})
		case failover.Start:
			s.recovery.watched = action.Terms.Watch
			err := s.begin(action.Terms)
			if err == nil {
				return nil
			}
			if s.attempt == nil {
				s.recovery.unplaced = err
				s.failover.tell(failover.Unplaced{Request: s.recovery.id})
			} else if err := s.report(err); err != nil {
				return err
			}
		}
	}
}

// receive waits for a value until the stream or the proxy ends.
func receive[T any](s *stream, from <-chan T) (value T, err error) {
	select {
	case value = <-from:
		return value, nil
	case <-s.ctx.Done():
		return value, context.Cause(s.ctx)
	case <-s.life.Done():
		return value, errShuttingDown()
	}
}

// report ends a failed attempt and tells the machine. If no other worker could
// do better, it returns the failure that the client is to see.
func (s *stream) report(failure error) error {
	if s.life.Err() != nil {
		return errShuttingDown()
	}
	blamed, ok := errors.AsType[*legFailure](failure)
	if !ok || s.ctx.Err() != nil {
		return failure
	}
	r := &s.recovery
	event := failover.Failed{
		Request: r.id, Position: len(s.output), Stage: blamed.stage,
		Worker: blamed.worker.id(), Progress: blamed.worker.status.Load().GetProgress(),
	}
	switch request.AsError(failure).Kind {
	case request.KindOverloaded:
		event.Cause, r.retry = failover.Full, metrics.WorkerFull
	case request.KindDraining:
		s.fleet.noteDraining(blamed.worker)
		event.Cause, r.retry = failover.Draining, metrics.WorkerDrained
	case request.KindUnavailable:
		s.fleet.suspect(blamed.worker)
		event.Cause, r.retry = failover.Broken, metrics.WorkerLost
		if blamed.silent {
			event.Cause = failover.Silent
		}
	default:
		return failure
	}
	r.failure, r.unplaced = failure, nil
	s.endAttempt(request.FinishAbort, failure)
	s.failover.tell(event)
	if event.Cause != failover.Full {
		s.setResuming(true)
		s.attemptLog().Warn("an attempt failed", "tokens_so_far", len(s.output), "cause", failure)
	}
	return nil
}

// giveUp puts the machine's reason into words for the client.
func (s *stream) giveUp(action failover.Action) error {
	r, kind := &s.recovery, action.Reason.Kind()
	switch action.Reason {
	case failover.Quarantined:
		s.metrics.Refused(metrics.Poisonous)
		s.attemptLog().Error("this request seems to kill workers, so it is in quarantine", "for", action.Delay.Round(time.Second))
		return &request.Error{
			Kind: kind, RetryAfter: action.Delay,
			Message: "3 workers in a row died while serving this request, so it is not tried again for " + action.Delay.Round(time.Second).String(),
		}
	case failover.TooManyAttempts:
		return request.Errorf(kind, "%d attempts in a row failed; the last: %v", failover.MaxAttempts, r.failure)
	case failover.Overloaded:
		s.metrics.Refused(metrics.Overloaded)
	case failover.NoWorker:
		if r.failure != nil {
			return request.Errorf(kind, "%v; %v", r.failure, r.unplaced)
		}
		s.metrics.Refused(metrics.NoWorker)
	case failover.NoRetry:
	}
	return request.Errorf(kind, "%v", cmp.Or(r.failure, r.unplaced))
}

// fail records the failure that ends the stream, unless the client has left.
func (s *stream) fail(failure error) error {
	if aborted := context.Cause(s.ctx); aborted == nil || request.AsError(aborted).Kind == request.KindAborted {
		s.finish, s.cause = request.FinishError, failure
		if request.AsError(failure).Kind == request.KindAborted {
			s.finish = request.FinishAbort
		}
	}
	return failure
}

// startReading comes before each wait for a token, and sees that there is an attempt.
func (s *stream) startReading() error {
	if r := &s.recovery; !r.reading {
		r.reading = true
		s.failover.tell(failover.Reading{Request: r.id})
	}
	if s.attempt == nil {
		return s.proceed()
	}
	return nil
}

// advanced follows each token.
func (s *stream) advanced() {
	s.setResuming(false)
	if s.recovery.watched {
		s.failover.tell(failover.Progressed{Request: s.recovery.id, Position: len(s.output)})
	}
}

func (s *stream) setResuming(resuming bool) {
	switch was := s.recovery.resuming; {
	case resuming && !was:
		s.metrics.AddResuming(1)
	case was && !resuming:
		s.metrics.AddResuming(-1)
	}
	s.recovery.resuming = resuming
}
