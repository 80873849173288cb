// Package route lists the routes of the model API. The server, the guards in front of it,
// tracing and the vLLM pool all read this one list.
package route

import (
	"net/http"
	"slices"
)

// Dialect is a family of routes that spell their errors and their streams alike.
type Dialect int

const (
	// OpenAI is OpenAI's completions and chat, with vLLM's extensions. Routes that are not listed have it too.
	OpenAI Dialect = iota
	// Responses is OpenAI's Responses API.
	Responses
	// Anthropic is Anthropic's Messages API.
	Anthropic
)

// Route is one endpoint.
type Route struct {
	Method string
	// Path is a pattern of http.ServeMux.
	Path    string
	Dialect Dialect
	// Generates says that the route needs a worker.
	Generates bool
}

// The routes.
var (
	Completions    = Route{http.MethodPost, "/v1/completions", OpenAI, true}
	Chat           = Route{http.MethodPost, "/v1/chat/completions", OpenAI, true}
	CreateResponse = Route{http.MethodPost, "/v1/responses", Responses, true}
	Messages       = Route{http.MethodPost, "/v1/messages", Anthropic, true}
	CountTokens    = Route{http.MethodPost, "/v1/messages/count_tokens", Anthropic, false}
	Models         = Route{http.MethodGet, "/v1/models", OpenAI, false}
	Model          = Route{http.MethodGet, "/v1/models/{id...}", OpenAI, false}
	Tokenize       = Route{http.MethodPost, "/tokenize", OpenAI, false}
	Detokenize     = Route{http.MethodPost, "/detokenize", OpenAI, false}
	TokenizerInfo  = Route{http.MethodGet, "/tokenizer_info", OpenAI, false}

	All = []Route{Completions, Chat, CreateResponse, Messages, CountTokens, Models, Model, Tokenize, Detokenize, TokenizerInfo}
)

// Of returns the route whose path is exactly that of r, whatever the method, or else the zero Route.
func Of(r *http.Request) Route {
	if i := slices.IndexFunc(All, func(known Route) bool { return known.Path == r.URL.Path }); i >= 0 {
		return All[i]
	}
	return Route{}
}

// Generates reports whether r asks for tokens.
func Generates(r *http.Request) bool {
	found := Of(r)
	return found.Generates && r.Method == found.Method
}
