// Package frontend owns the model API over HTTP. Workers and the proxy put this one front end
// over a request.Generator, so their answers cannot drift apart.
//
// It checks the key, reads the body, finds the model, and joins each route to its dialect.
// A dialect parses a body into a generate.Request and encodes the reply. Package generate
// does all that lies between.
package frontend

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"

	"github.com/baton-serving/baton/internal/api/anthropic"
	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/api/generate"
	"github.com/baton-serving/baton/internal/api/membudget"
	"github.com/baton-serving/baton/internal/api/openai"
	"github.com/baton-serving/baton/internal/api/responses"
	"github.com/baton-serving/baton/internal/api/route"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/kvconnector"
)

// Config says what the front end serves, and to whom.
type Config struct {
	// Models is called for each request, concurrently. While it returns none,
	// requests get 503.
	Models func() []*generate.Model
	// Absent, if set, reports whether a name that Models lacks is of a model that
	// is down. That gets 503, which clients retry, and not 404.
	Absent func(name string) bool
	// Keys say who may call, and which tenant a caller is.
	Keys exchange.Keys
	// Admit, if set, may refuse a call that Keys let in.
	Admit func(context.Context) error
	// AcceptTransferParams lets a request be one leg of a hand-off. Workers set
	// it; the proxy does not, since it alone chooses transfer ids.
	AcceptTransferParams bool
	// OnRefusedLeg, if set, is told of a leg that can never be served, so that its other half is not kept waiting.
	OnRefusedLeg func(context.Context, kvconnector.Params)
	// OnRefused, if set, is told of each request that has an API key and gets an error status.
	OnRefused func(context.Context, Refusal)
	// OnOmission, if set, is told of each request whose output leaves out a part of its schema.
	OnOmission func()
	// Upstream, if set, may take requests from the front end.
	Upstream Upstream
	// Memory bounds what requests make the front end keep.
	Memory *membudget.Budget
	// Log gets one line for each refused or failed request.
	Log *slog.Logger
}

// Upstream is other servers of the same API, to which requests are relayed as they came.
type Upstream interface {
	// Select is asked about each POST once its body is parsed. It returns a function that
	// serves the request, or nil to leave it to the front end. It must not block.
	Select(x *exchange.Exchange, model string, body map[string]json.RawMessage) (serve func() error, err error)
	// Cards returns the names that it serves now, each with its entry for /v1/models.
	Cards() (names []string, cards []json.RawMessage)
}

// Register adds the API to mux, with an OpenAI-shaped 404 for paths that nothing
// else on mux claims.
func Register(mux *http.ServeMux, cfg Config) {
	s := &server{Config: cfg, timeouts: exchange.DefaultTimeouts}
	s.register(mux)
}

type server struct {
	Config
	timeouts  exchange.Timeouts
	responses responses.Dialect
}

// A handler that returns an error leaves it to the caller to tell the client.
type handler func(*exchange.Exchange) error

func (s *server) register(mux *http.ServeMux) {
	handlers := map[route.Route]handler{
		route.Completions:    s.generate(openai.ReadCompletion),
		route.Chat:           s.generate(openai.ReadChat),
		route.CreateResponse: s.generate(s.responses.Read),
		route.Messages:       s.generate(anthropic.Read),
		route.CountTokens:    s.answer(anthropic.CountTokens),
		route.Models:         s.listModels,
		route.Model:          s.showModel,
		route.Tokenize:       s.answer(openai.Tokenize),
		route.Detokenize:     s.answer(openai.Detokenize),
		route.TokenizerInfo:  s.tokenizerInfo,
	}
	for _, r := range route.All {
		mux.Handle(r.Path, s.endpoint(r.Method, handlers[r]))
	}
	mux.Handle("/", s.serve(func(x *exchange.Exchange) error {
		return request.Errorf(request.KindNotFound, "nothing is served at %.100q; the OpenAI API is under /v1", x.Request.URL.Path)
	}))
}

// endpoint guards handle with the API key and the method.
func (s *server) endpoint(method string, handle handler) http.Handler {
	return s.serve(func(x *exchange.Exchange) (err error) {
		if x.Request, err = s.Keys.Admit(x.Request); err != nil {
			return err
		}
		if s.Admit != nil {
			if err := s.Admit(x.Request.Context()); err != nil {
				return err
			}
		}
		if x.Request.Method != method && (x.Request.Method != http.MethodHead || method != http.MethodGet) {
			x.Header().Set("Allow", method)
			return exchange.Errorf(http.StatusMethodNotAllowed, "%s takes %s requests", x.Request.URL.Path, method)
		}
		return handle(x)
	})
}

// serve gives handle an exchange with an id, and reports and logs its failure.
func (s *server) serve(handle handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x, err := exchange.New(w, r, s.timeouts)
		x.Claim = s.Memory.Claim()
		defer x.Claim.Release()
		if err == nil {
			err = handle(x)
		}
		if err != nil {
			x.LogFailure(s.Log, err)
			s.reportRefusal(x, err)
			x.Fail(err)
		}
	})
}
