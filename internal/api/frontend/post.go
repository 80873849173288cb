package frontend

import (
	"context"
	"fmt"
	"net/http"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/api/fields"
	"github.com/baton-serving/baton/internal/api/generate"
	"github.com/baton-serving/baton/internal/api/options"
	"github.com/baton-serving/baton/internal/api/route"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/kvconnector"
)

// A preparer does the part of a request that needs its body, and returns the rest.
// Large bodies take turns at that part, so it must not wait for the client or a worker.
type preparer func(*fields.Reader) (serve func() error, err error)

// post reads the body as a JSON object, whatever its content type, and serves the request.
func (s *server) post(x *exchange.Exchange, prepare preparer) error {
	data, err := x.ReadBody()
	if err != nil {
		return err
	}
	serve, err := s.prepare(x, data, prepare)
	if err != nil {
		return err
	}
	return serve()
}

func (s *server) prepare(x *exchange.Exchange, data []byte, prepare preparer) (func() error, error) {
	done, err := s.Memory.Turn(x.Request.Context(), len(data))
	if err != nil {
		return nil, err
	}
	defer func() { done() }()
	body, err := fields.Parse(data)
	if err != nil {
		return nil, err
	}
	if x.Request.Header.Get(exchange.IDHeader) == "" {
		body.Fail(x.AdoptID("request_id", body.Text("request_id")))
	}
	if x.Route.Generates && !s.AcceptTransferParams && body.Has(options.TransferField) {
		body.Invalid(options.TransferField, "is not accepted here: the proxy arranges each hand-off itself")
	}
	if s.Upstream != nil {
		model := body.Text("model")
		if err := body.Err(); err != nil {
			return nil, err
		}
		if relay, err := s.Upstream.Select(x, model, body.Members()); relay != nil || err != nil {
			return relay, err
		}
	}
	if referred := s.referredBytes(x, body); referred > 0 {
		// A small body may stand for much text. Waiting with a turn in hand could deadlock.
		done()
		if done, err = s.Memory.Turn(x.Request.Context(), len(data)+referred); err != nil {
			done = func() {}
			return nil, err
		}
	}
	return prepare(body)
}

func (s *server) referredBytes(x *exchange.Exchange, body *fields.Reader) int {
	if x.Route != route.CreateResponse {
		return 0
	}
	return s.responses.ReferredBytes(body)
}

// modelFor finds the model that a body names.
func (s *server) modelFor(body *fields.Reader) (*generate.Model, error) {
	name := body.Text("model")
	if err := body.Err(); err != nil {
		return nil, err
	}
	return s.findModel(name)
}

// answer serves a request that needs no worker.
func (s *server) answer(compute func(*fields.Reader, *generate.Model) (any, error)) handler {
	return func(x *exchange.Exchange) error {
		return s.post(x, func(body *fields.Reader) (func() error, error) {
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

// A reader is a dialect's way to parse a body. It records its faults in the body.
type reader func(*fields.Reader, http.Header, *generate.Model) (generate.Request, generate.Encoder)

func (s *server) generate(read reader) handler {
	return func(x *exchange.Exchange) error {
		var leg *kvconnector.Params
		err := s.post(x, func(body *fields.Reader) (func() error, error) {
			leg = options.Transfer(body.Afresh()) // apart from the faults of other fields
			model, err := s.modelFor(body)
			if err != nil {
				return nil, err
			}
			reply, err := s.admit(x, read, body, model)
			if err != nil && model.Larger != nil && request.AsError(err).Param == request.ContextParam {
				reply, err = s.admit(x, read, body.Afresh(), model.Larger)
			}
			return reply.Run, err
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
func (s *server) admit(x *exchange.Exchange, read reader, body *fields.Reader, model *generate.Model) (*generate.Reply, error) {
	req, encoder := read(body, x.Request.Header, model)
	if err := body.Err(); err != nil {
		return nil, err
	}
	job, err := generate.NewJob(x, model, req, s.Memory.MaxReply())
	if err != nil {
		return nil, err
	}
	if job.Omission != nil {
		x.Header().Set("X-Baton-Schema-Omitted", fmt.Sprintf("%+.500q", job.Omission.Error()))
		s.Log.Info("a part of a schema cannot be enforced, and is left out of the output", "id", x.ID.String())
		if s.OnOmission != nil {
			s.OnOmission()
		}
	}
	return generate.NewReply(x, s.Memory, job, encoder)
}
