package openai

import (
	"context"
	"net/http"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/kvconnector"
)

// A preparer does the part of a request that needs its body, and returns the rest.
// Large bodies take turns at that part, so it must not wait for the client or a worker.
type preparer func(*fields) (serve func() error, err error)

// post reads the body as a JSON object, whatever its content type, and serves the request.
func (s *server) post(x *exchange.Exchange, generates bool, prepare preparer) error {
	data, err := x.ReadBody()
	if err != nil {
		return err
	}
	serve, err := s.prepare(x, data, generates, prepare)
	if err != nil {
		return err
	}
	return serve()
}

func (s *server) prepare(x *exchange.Exchange, data []byte, generates bool, prepare preparer) (func() error, error) {
	done, err := s.Memory.Turn(x.Request.Context(), len(data))
	if err != nil {
		return nil, err
	}
	defer done()
	body, err := parseFields(data)
	if err != nil {
		return nil, err
	}
	if x.Request.Header.Get(exchange.IDHeader) == "" {
		body.fail(x.AdoptID("request_id", body.text("request_id")))
	}
	if generates && !s.AcceptTransferParams && body.has(transferField) {
		body.invalid(transferField, "is not accepted here: the proxy arranges each hand-off itself")
	}
	if s.Upstream != nil {
		model := body.text("model")
		if err := body.err(); err != nil {
			return nil, err
		}
		if relay, err := s.Upstream.Select(x, model, body.values, generates); relay != nil || err != nil {
			return relay, err
		}
	}
	return prepare(body)
}

// modelFor finds the model that a body names.
func (s *server) modelFor(body *fields) (*Model, error) {
	name := body.text("model")
	if err := body.err(); err != nil {
		return nil, err
	}
	return s.findModel(name)
}

// answer serves a request that needs no worker.
func (s *server) answer(compute func(*fields, *Model) (any, error)) handler {
	return func(x *exchange.Exchange) error {
		return s.post(x, false, func(body *fields) (func() error, error) {
			model, err := s.modelFor(body)
			if err != nil {
				return nil, err
			}
			value, err := compute(body, model)
			if err != nil {
				return nil, err
			}
			parts, err := x.EncodeWhole(value)
			return func() error { return x.SendEncoded(http.StatusOK, parts...) }, err
		})
	}
}

func (s *server) generate(api *api) handler {
	return func(x *exchange.Exchange) error {
		var leg *kvconnector.Params
		err := s.post(x, true, func(body *fields) (func() error, error) {
			leg = readTransfer(&fields{values: body.values, fault: new(error)}) // apart from the faults of other fields
			reply, err := s.admit(x, api, body)
			return func() error {
				if err := fanOut(x.Request.Context(), reply.job, reply); err != nil {
					return err
				}
				return reply.finish()
			}, err
		})
		if err != nil && leg != nil && s.OnRefusedLeg != nil {
			if status := exchange.Describe(err).Code; status == http.StatusBadRequest || status == http.StatusNotFound {
				s.OnRefusedLeg(context.WithoutCancel(x.Request.Context()), *leg)
			}
		}
		return err
	}
}

// admit makes a job of a body, and a reply for it.
func (s *server) admit(x *exchange.Exchange, api *api, body *fields) (*reply, error) {
	model, err := s.modelFor(body)
	if err != nil {
		return nil, err
	}
	job, err := newJob(x, api, model, body, s.Memory.MaxReply())
	if err != nil && model.Larger != nil && request.AsError(err).Param == request.ContextParam {
		*body.fault = nil
		job, err = newJob(x, api, model.Larger, body, s.Memory.MaxReply())
	}
	if err != nil {
		return nil, err
	}
	return newReply(x, s.Memory, job)
}
