package pool

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/routing"
)

const transferIDHeader = "X-Baton-Transfer-Id"

// generate serves a completion or a chat, and records it.
func (p *Pool) generate(x *exchange) error {
	if x.body.get(transferField) != nil {
		return request.Invalid(transferField, "%s is not accepted here: the proxy arranges each hand-off itself", transferField)
	}
	d := newDemand(x)
	if !d.split {
		p.cfg.PoolMetrics.Unsplit()
		p.cfg.Log.Info("one vLLM worker serves the request whole: it has several choices or prompts, or wants prompt logprobs", "id", x.id.String())
	}
	p.cfg.Metrics.Started()
	err := p.serve(x, d)
	switch {
	case errors.Is(err, errClientGone):
		x.finish = request.FinishAbort
	case err != nil:
		x.finish = request.FinishError
	}
	p.cfg.Metrics.Finished(&x.timeline, cmp.Or(x.finish, request.FinishStop), time.Now())
	return err
}

// passOn serves a request that generates nothing, such as /tokenize.
func (p *Pool) passOn(x *exchange) error { return p.serve(x, &demand{model: x.model}) }

// serve tries other workers for as long as a failure is a worker's and the client has had nothing.
func (p *Pool) serve(x *exchange, d *demand) error {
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
			p.cfg.Metrics.Retried(retryCause(asFailure(last)))
			p.cfg.Log.Warn("trying other vLLM workers", "id", x.id.String(), "cause", last)
		}
		last = p.attempt(x, d, r)
		failed, _ := errors.AsType[*failure](last)
		if failed == nil || failed.culprit == nil || x.replied || p.cfg.NoFallback {
			break
		}
		d.avoid = append(d.avoid, failed.culprit)
	}
	return last
}

func (p *Pool) attempt(x *exchange, d *demand, r route) error {
	defer p.vacate(r.decode)
	x.w.Header().Del(transferIDHeader)
	ctx := x.r.Context()
	switch {
	case r.shape == routing.Split && p.cfg.Connector == NIXL:
		return p.handOffInTurn(ctx, x, r)
	case r.shape == routing.Split:
		return p.handOffAtOnce(ctx, x, r)
	case !d.split:
	case p.cfg.NoFallback:
		return p.noWorker("no pair of vLLM prefill and decode workers is ready for this model")
	case r.shape == routing.NoPrefill:
		p.fellBack(x, metrics.NoPrefill, "no prefill worker of the same make is ready")
	default:
		p.fellBack(x, metrics.NoDecode, "no decode worker is ready")
	}
	return p.serveWhole(ctx, x, r.decode)
}

func retryCause(f *failure) metrics.Retry {
	if f.status == http.StatusTooManyRequests {
		return metrics.WorkerFull
	}
	return metrics.WorkerLost
}

func (p *Pool) noWorker(message string) error {
	p.cfg.Metrics.Refused(metrics.NoWorker)
	return failf(http.StatusServiceUnavailable, "%s", message)
}

func (p *Pool) fellBack(x *exchange, reason metrics.Fallback, cause string) {
	p.cfg.Metrics.FellBack(reason)
	p.cfg.Log.Warn("one vLLM worker serves the request whole", "id", x.id.String(), "cause", cause)
}
