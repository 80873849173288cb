// Package openai owns the OpenAI-compatible HTTP API. Workers and the proxy put
// this one front end over a request.Generator, so their answers cannot drift
// apart.
//
// A request is parsed once into a job (fields.go, options.go, job.go), fanned
// out into one Generate call per prompt and choice (fanout.go), turned back into
// text (choice.go, stop.go) and written whole or as events (reply.go). Every
// Stream is closed before the handler returns.
package openai

import (
	"context"
	"log/slog"
	"net/http"
	"strconv"

	"github.com/baton-serving/baton/internal/api/membudget"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/kvconnector"
)

// priorityHeader lets a gateway overrule the body. As in vLLM, it is ignored unless it is a number.
const priorityHeader = "X-Vllm-Priority"

// Model is one served model. It is not changed once Config.Models has returned it.
type Model struct {
	// Names are what clients may call it. The first labels replies.
	Names []string
	// Root is the hub name or folder that it was loaded from.
	Root   string
	Limits request.Limits
	// DefaultContext, if set, is how far prompt and output run when a request does
	// not say. It is below Limits where only some of a cluster's workers reach those.
	DefaultContext int
	Text           *Text
	Generator      request.Generator
	// Larger, if set, serves the requests that are too long for this one. It is
	// another version of the model, which may make other tokens of the same text.
	Larger *Model
}

// room is how many tokens are left beside those taken, for a request that does not ask for a number.
func (m *Model) room(taken int) int {
	if taken < m.DefaultContext {
		return m.DefaultContext - taken
	}
	return m.Limits.Room(taken)
}

// Config says what the front end serves, and to whom.
type Config struct {
	// Models is called for each request, concurrently. While it returns none,
	// requests get 503.
	Models func() []*Model
	// Absent, if set, reports whether a name that Models lacks is of a model that
	// is down. That gets 503, which clients retry, and not 404.
	Absent func(name string) bool
	// APIKey, if set, must come as a bearer token.
	APIKey string
	// Admit, if set, may refuse a call that APIKey lets in.
	Admit func(context.Context) error
	// AcceptTransferParams lets a request be one leg of a hand-off. Workers set
	// it; the proxy does not, since it alone chooses transfer ids.
	AcceptTransferParams bool
	// OnRefusedLeg, if set, is told of a leg that can never be served, so that its other half is not kept waiting.
	OnRefusedLeg func(context.Context, kvconnector.Params)
	// OnRefused, if set, is told of each request that has the API key and gets an error status.
	OnRefused func(Refusal)
	// Memory bounds what requests make the front end keep. Nil means a budget of the default size.
	Memory *membudget.Budget
	// Log gets one line for each refused or failed request. Nil means slog.Default.
	Log *slog.Logger
}

// Register adds the API to mux, with an OpenAI-shaped 404 for paths that nothing
// else on mux claims.
func Register(mux *http.ServeMux, cfg Config) {
	if cfg.Log == nil {
		cfg.Log = slog.Default()
	}
	if cfg.Memory == nil {
		cfg.Memory = membudget.New(membudget.Default)
	}
	s := &server{Config: cfg, timeouts: defaultTimeouts}
	s.register(mux)
}

type server struct {
	Config
	timeouts timeouts
}

// A handler that returns an error leaves it to the caller to tell the client.
type handler func(*exchange) error

func (s *server) register(mux *http.ServeMux) {
	mux.Handle("/v1/completions", s.endpoint(http.MethodPost, s.generate(completions)))
	mux.Handle("/v1/chat/completions", s.endpoint(http.MethodPost, s.generate(chat)))
	mux.Handle("/v1/models", s.endpoint(http.MethodGet, s.listModels))
	mux.Handle("/tokenize", s.endpoint(http.MethodPost, s.answer(tokenize)))
	mux.Handle("/detokenize", s.endpoint(http.MethodPost, s.answer(detokenize)))
	mux.Handle("/tokenizer_info", s.endpoint(http.MethodGet, s.tokenizerInfo))
	mux.Handle("/", s.serve(func(x *exchange) error {
		return request.Errorf(request.KindNotFound, "nothing is served at %.100q; the OpenAI API is under /v1", x.r.URL.Path)
	}))
}

// endpoint guards handle with the API key and the method.
func (s *server) endpoint(method string, handle handler) http.Handler {
	return s.serve(func(x *exchange) error {
		if err := checkKey(s.APIKey, x.r); err != nil {
			return err
		}
		if s.Admit != nil {
			if err := s.Admit(x.r.Context()); err != nil {
				return err
			}
		}
		if x.r.Method != method && (x.r.Method != http.MethodHead || method != http.MethodGet) {
			x.w.Header().Set("Allow", method)
			return statusErrorf(http.StatusMethodNotAllowed, "%s takes %s requests", x.r.URL.Path, method)
		}
		return handle(x)
	})
}

// serve gives handle an exchange with an id, and reports and logs its failure.
func (s *server) serve(handle handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x, err := newExchange(w, r, s.timeouts)
		x.memory, x.claim = s.Memory, s.Memory.Claim()
		defer x.claim.Release()
		if err == nil {
			err = handle(x)
		}
		if err != nil {
			logFailure(s.Log, x, err)
			s.reportRefusal(x, err)
			x.fail(err)
		}
	})
}

func logFailure(log *slog.Logger, x *exchange, err error) {
	failure := describe(err)
	attrs := []any{"id", x.id.String(), "method", request.Clip(x.r.Method), "path", request.Clip(x.r.URL.Path), "status", failure.Code}
	if failure.Param != nil {
		attrs = append(attrs, "param", *failure.Param)
	}
	switch {
	case failure.Code < http.StatusInternalServerError && !x.replied:
		log.Info("request refused", append(attrs, "cause", failure.outline)...)
	case x.r.Context().Err() != nil && !x.stalled:
		log.Debug("client left", "id", x.id.String())
	case failure.Code == http.StatusBadRequest:
		log.Info("request failed", append(attrs, "error", failure.outline)...)
	default:
		log.Info("request failed", append(attrs, "error", failure.Message)...)
	}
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
	return func(x *exchange) error {
		var whole *wholeReply
		err := x.readFields(func(body *fields) error {
			model, err := s.modelFor(body)
			if err != nil {
				return err
			}
			value, err := compute(body, model)
			if err == nil {
				whole, err = x.encodeWhole(value)
			}
			return err
		})
		if err != nil {
			return err
		}
		return whole.send()
	}
}

func (s *server) generate(api *api) handler {
	return func(x *exchange) error {
		var leg *kvconnector.Params
		var reply *reply
		err := x.readFields(func(body *fields) (err error) {
			leg = readTransfer(&fields{values: body.values, fault: new(error)}) // apart from the faults of other fields
			reply, err = s.admit(x, api, body)
			return err
		})
		if err == nil {
			err = fanOut(x.r.Context(), reply.job, reply)
		}
		if err == nil {
			return reply.finish()
		}
		if status := describe(err).Code; leg != nil && s.OnRefusedLeg != nil && (status == http.StatusBadRequest || status == http.StatusNotFound) {
			s.OnRefusedLeg(context.WithoutCancel(x.r.Context()), *leg)
		}
		return err
	}
}

// admit makes a job of a body, and a reply for it.
func (s *server) admit(x *exchange, api *api, body *fields) (*reply, error) {
	model, err := s.modelFor(body)
	if err != nil {
		return nil, err
	}
	if !s.AcceptTransferParams && body.has(transferField) {
		return nil, request.Invalid(transferField, transferField+" is not accepted here: the proxy arranges each hand-off itself")
	}
	if priority, err := strconv.ParseInt(x.r.Header.Get(priorityHeader), 10, 64); err == nil {
		body.values["priority"] = strconv.AppendInt(nil, priority, 10)
	}
	job, err := newJob(x.r.Context(), api, model, body, x.id, x.arrived, x.memory.MaxReply())
	if err != nil && model.Larger != nil && request.AsError(err).Param == request.ContextParam {
		*body.fault = nil
		job, err = newJob(x.r.Context(), api, model.Larger, body, x.id, x.arrived, x.memory.MaxReply())
	}
	if err != nil {
		return nil, err
	}
	for _, req := range job.requests {
		req.Traceparent = x.r.Header.Get("Traceparent")
	}
	return newReply(x, job)
}
