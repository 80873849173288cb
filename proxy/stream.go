package proxy

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/internal/failover"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/routing"
	"github.com/baton-serving/baton/internal/tracing"
	pb "github.com/baton-serving/baton/proto"
	"github.com/baton-serving/baton/proxy/internal/history"
)

// target is the model that a request is for.
type target struct {
	model      modelKey
	textDigest [sha256.Size]byte
	// uniqueNames says that some worker refuses a duplicate of a live id.
	uniqueNames bool
}

// generator serves one model's requests from the cluster.
type generator struct {
	*server
	target
}

// stream is one request. Its token log is the truth: any attempt can start from it.
type stream struct {
	generator
	ctx context.Context
	// abort and waiting are for other goroutines. waiting means that no worker has the request.
	abort    context.CancelCauseFunc
	waiting  atomic.Bool
	req      *request.Request
	log      *slog.Logger
	span     tracing.Span
	timeline metrics.Timeline
	output   []int32
	// attempt is nil between attempts. attempts counts those begun.
	attempt  *attempt
	attempts int
	record   *history.Request
	recovery recovery
	family   *family
	route    request.Route
	finish   request.FinishReason
	cause    error
}

func (g *generator) Generate(ctx context.Context, req *request.Request) (request.Stream, error) {
	s := &stream{
		generator: *g, req: req, family: request.StateOf[family](req.Family), output: slices.Clone(req.Output), timeline: metrics.NewTimeline(req),
		log: g.cfg.Log.With("id", req.ID.String(), "trace_id", req.TraceID()),
	}
	prompt, err := s.family.prompt(g.model.name, req)
	if err != nil {
		return nil, err
	}
	s.ctx, s.abort = context.WithCancelCause(ctx)
	if err := g.streams.add(s); err != nil {
		s.abort(nil)
		if request.AsError(err).Kind == request.KindOverloaded {
			s.metrics.Refused(metrics.Overloaded)
		}
		return nil, err
	}
	s.span = g.tracer.Start(req.Traceparent, "request", req.Arrived)
	s.record = g.historyOf(ctx).Begin(clusterapi.Timeline{
		ID: req.ID.String(), TraceID: req.TraceID(), Model: g.model.name, Arrived: req.Arrived, PromptTokens: len(req.Prompt),
	})
	g.metrics.Started()
	s.recovery.id, s.recovery.actions = g.failover.arrive(failover.Arrived{Model: g.model.name, Prompt: prompt, Sibling: req.Choice > 0})
	if err := s.proceed(); err != nil {
		err = s.fail(err)
		s.Close(request.FinishAbort)
		return nil, err
	}
	return s, nil
}

// begin starts an attempt from the token log. If it finds no workers, s.attempt stays nil.
func (s *stream) begin(terms failover.Terms) error {
	known := len(s.req.Prompt) + len(s.output)
	to, err := s.family.route(s, demand{known: known, total: len(s.req.Prompt) + s.req.MaxTokens, Terms: terms})
	if err != nil {
		return err
	}
	if to.fallback != "" {
		s.metrics.FellBack(to.fallback)
		s.log.Warn("falling back: one worker serves the request whole", "reason", to.fallback, "worker", to.decode.http)
	} else if to.Shape == routing.NotWorthIt {
		s.metrics.LeftOnDecode()
	}
	s.attempt = &attempt{to: to, number: s.attempts, span: s.span.Child("attempt", time.Now()), onImported: s.onImported}
	resumed := *s.req
	resumed.Output, resumed.Traceparent = slices.Clip(s.output), s.attempt.span.Traceparent()
	s.attempts++
	if s.attempts > 1 {
		s.metrics.Retried(s.recovery.retry)
		// A worker may not have let go of the last attempt's id yet.
		resumed.Name = fmt.Sprintf("%s-retry%d", s.req.Name, s.attempt.number)
	}
	if len(s.output) > 0 && resumed.Priority > math.MinInt32 {
		resumed.Priority-- // ahead of new requests, as it was before
	}
	s.waiting.Store(false)
	err = s.attempt.start(s.ctx, &resumed, s.record, s.cfg.NoFallback)
	s.route = s.attempt.route()
	if err != nil {
		return err
	}
	attrs := []any{"decode", to.decode.http, "decode_request_id", s.route.DecodeRequestID}
	if to.prefill != nil {
		attrs = append(attrs, "prefill", to.prefill.http, "prefill_request_id", s.route.PrefillRequestID)
	}
	s.attemptLog().Info("request routed", append(attrs, "shape", to.Shape, "expected_cached", known-to.Uncached)...)
	return nil
}

func (s *stream) attemptLog() *slog.Logger {
	if s.route.TransferID.IsZero() {
		return s.log
	}
	return s.log.With("transfer_id", s.route.TransferID.String())
}

func (s *stream) onImported(report *pb.TransferReport, overhead time.Duration, tokens int) {
	s.fleet.noteTransfer(pair{s.attempt.to.prefill.worker, s.attempt.to.decode.worker}, report, overhead, tokens)
	if report.GetOutcome() == string(metrics.Recomputed) {
		s.metrics.FellBack(metrics.TransferFailed)
		s.attemptLog().Warn("falling back: the KV transfer failed, so decode computes the prompt", "cause", report.GetCause())
	}
}

func (s *stream) Route() request.Route { return s.route }

// HasNext tells the front end that Next would not wait.
func (s *stream) HasNext() bool { return s.attempt != nil && s.attempt.hasToken() }

func (s *stream) Next() (request.Event, error) {
	for {
		if err := s.startReading(); err != nil {
			return request.Event{}, s.fail(err)
		}
		event, err := s.attempt.next(s.ctx)
		if err == nil {
			s.output, s.finish = append(s.output, event.Token), event.Finish
			s.metrics.Token(&s.timeline, time.Now())
			s.advanced()
			return event, nil
		}
		if err := s.report(err); err != nil {
			return request.Event{}, s.fail(err)
		}
	}
}

func (s *stream) Close(reason request.FinishReason) {
	reason, now := cmp.Or(s.finish, reason), time.Now()
	s.endAttempt(reason, s.cause)
	s.setResuming(false)
	s.failover.tell(failover.Ended{Request: s.recovery.id, Finished: reason == request.FinishStop || reason == request.FinishLength})
	s.abort(nil)
	s.streams.remove(s)
	s.metrics.Finished(&s.timeline, reason, now)
	s.record.End(string(reason), shareable(s.cause), s.timeline.Tokens, now)
	s.span.IDs(s.req.ID.String(), "", "").Set("baton.finish", string(reason)).Set("gen_ai.request.model", s.model.name).
		Count("gen_ai.usage.input_tokens", len(s.req.Prompt)).Count("gen_ai.usage.output_tokens", len(s.output)).End(now, shareable(s.cause))
	attrs := []any{
		"finish", reason, "prompt_tokens", len(s.req.Prompt), "output_tokens", len(s.output), "attempts", s.attempts,
		"took", now.Sub(s.req.Arrived).Round(time.Microsecond),
	}
	if s.cause != nil {
		attrs = append(attrs, "cause", shareable(s.cause))
	}
	s.attemptLog().Info("request finished", attrs...)
}

// endAttempt ends the attempt under way, if there is one. failure may be nil.
func (s *stream) endAttempt(reason request.FinishReason, failure error) {
	a := s.attempt
	s.attempt = nil
	if a == nil {
		return
	}
	a.record.End(shareable(failure), time.Now())
	a.endSpan(s.req.ID, shareable(failure))
	// With unique names the workers must have let go first, as the client may
	// use its id again as soon as it has its answer.
	if s.uniqueNames {
		a.close(reason)
	} else {
		go a.close(reason)
	}
}

// shareable keeps a refusal's message, which may quote the client, from logs and traces.
func shareable(failure error) error {
	if failure != nil && request.AsError(failure).Kind == request.KindInvalid {
		return fmt.Errorf("refused as invalid (%s)", cmp.Or(request.AsError(failure).Param, "request"))
	}
	return failure
}
