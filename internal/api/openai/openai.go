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
	"encoding/json"
	"log/slog"
	"net/http"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/api/membudget"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/kvconnector"
)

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
	Select(x *exchange.Exchange, model string, body map[string]json.RawMessage, generates bool) (serve func() error, err error)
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
	timeouts exchange.Timeouts
}

// A handler that returns an error leaves it to the caller to tell the client.
type handler func(*exchange.Exchange) error

func (s *server) register(mux *http.ServeMux) {
	mux.Handle("/v1/completions", s.endpoint(http.MethodPost, s.generate(completions)))
	mux.Handle("/v1/chat/completions", s.endpoint(http.MethodPost, s.generate(chat)))
	mux.Handle("/v1/models", s.endpoint(http.MethodGet, s.listModels))
	mux.Handle("/tokenize", s.endpoint(http.MethodPost, s.answer(tokenize)))
	mux.Handle("/detokenize", s.endpoint(http.MethodPost, s.answer(detokenize)))
	mux.Handle("/tokenizer_info", s.endpoint(http.MethodGet, s.tokenizerInfo))
	mux.Handle("/", s.serve(func(x *exchange.Exchange) error {
		return request.Errorf(request.KindNotFound, "nothing is served at %.100q; the OpenAI API is under /v1", x.Request.URL.Path)
	}))
}

// endpoint guards handle with the API key and the method.
func (s *server) endpoint(method string, handle handler) http.Handler {
	return s.serve(func(x *exchange.Exchange) error {
		if err := exchange.CheckKey(s.APIKey, x.Request); err != nil {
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
