package pool

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/routing"
)

// docs/vllm.md lists the limits.
const (
	transferIDHeader = "X-Baton-Transfer-Id"
	maxAttempts      = 3
	// maxReplyBytes bounds a whole reply, or one event of a stream.
	maxReplyBytes = 256 << 20
)

// relay is a request on its way through the pool.
type relay struct {
	*exchange.Exchange
	dialect  *dialect
	body     object
	model    string
	timeline metrics.Timeline
	finish   request.FinishReason
}

// Serve answers x from the workers that have the model. A request that generates
// nothing, such as /tokenize, goes to one worker and is not counted in the metrics.
func (p *Pool) Serve(x *exchange.Exchange, model string, body map[string]json.RawMessage) error {
	r := &relay{Exchange: x, dialect: dialects[x.Route.Dialect], body: body, model: model}
	if !x.Route.Generates {
		return p.serve(r, &routeQuery{model: model})
	}
	if err := r.prepareBody(); err != nil {
		return err
	}
	r.timeline = metrics.NewTimeline(&request.Request{Arrived: x.Arrived, Traceparent: x.Request.Header.Get("Traceparent")})
	return p.generate(r)
}

// prepareBody makes the edits that both legs share.
func (x *relay) prepareBody() error {
	if check := x.dialect.check; check != nil {
		if err := check(x.body); err != nil {
			return err
		}
	}
	if prefix := x.dialect.idPrefix; prefix != "" {
		x.body.setText("request_id", prefix+x.ID.String())
	}
	return x.body.scopeSalt(exchange.TenantOf(x.Request.Context()))
}

func (p *Pool) generate(x *relay) error {
	d := newRouteQuery(x)
	if !d.split {
		p.cfg.PoolMetrics.Unsplit()
		p.cfg.Log.Info("one vLLM worker serves the request whole: it has several choices or prompts, or wants prompt logprobs", "id", x.ID.String())
	}
	p.cfg.Metrics.Started()
	err := p.serve(x, d)
	switch {
	case err != nil && x.Abandoned():
		x.finish = request.FinishAbort
	case err != nil:
		x.finish = request.FinishError
	}
	p.cfg.Metrics.Finished(&x.timeline, cmp.Or(x.finish, request.FinishStop), time.Now())
	return err
}

// serve tries other workers for as long as a failure is a worker's and the client has had nothing.
func (p *Pool) serve(x *relay, d *routeQuery) error {
	var last error
	for range maxAttempts {
		r := p.choose(d)
		if r.shape == routing.Nowhere {
			if last == nil {
				last = p.noWorker("no vLLM worker is ready for this model")
			}
			break
		}
		if last != nil {
			p.cfg.Metrics.Retried(retryCause(last))
			p.cfg.Log.Warn("trying other vLLM workers", "id", x.ID.String(), "cause", last)
		}
		last = p.attempt(x, d, r)
		fault, _ := errors.AsType[*workerFault](last)
		if fault == nil || x.Replied() || p.cfg.NoFallback {
			break
		}
		d.avoid = append(d.avoid, fault.worker)
	}
	return last
}

func (p *Pool) attempt(x *relay, d *routeQuery, r placement) error {
	defer p.release(r.decode)
	x.Header().Del(transferIDHeader)
	ctx := x.Request.Context()
	switch {
	case r.shape == routing.Split && p.cfg.Connector == NIXL:
		return p.handOffInTurn(ctx, x, r)
	case r.shape == routing.Split:
		return p.handOffAtOnce(ctx, x, r)
	case !d.split:
	case p.cfg.NoFallback:
		return p.noWorker("no pair of vLLM prefill and decode workers is ready for this model")
	case r.shape == routing.NoPrefill:
		p.fellBack(x, metrics.NoPrefill, "no prefill worker with the same owned_by is ready")
	default:
		p.fellBack(x, metrics.NoDecode, "no decode worker is ready")
	}
	return p.serveWhole(ctx, x, r.decode)
}

func retryCause(err error) metrics.Retry {
	if exchange.Describe(err).Code == http.StatusTooManyRequests {
		return metrics.WorkerFull
	}
	return metrics.WorkerLost
}

func (p *Pool) noWorker(message string) error {
	p.cfg.Metrics.Refused(metrics.NoWorker)
	return exchange.Errorf(http.StatusServiceUnavailable, "%s", message)
}

func (p *Pool) fellBack(x *relay, reason metrics.Fallback, cause string) {
	p.cfg.Metrics.FellBack(reason)
	p.cfg.Log.Warn("one vLLM worker serves the request whole", "id", x.ID.String(), "cause", cause)
}
