// Package loadgen owns the client's side of a benchmark: it sends a workload to
// any OpenAI-compatible server, on time, and records when each token came back.
//
// Call Connect, then Run as often as needed.
package loadgen

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// The endpoints that generate text.
const (
	Completions = "/v1/completions"
	Chat        = "/v1/chat/completions"
)

const (
	// DefaultSilence is how long a server may send nothing before a request fails.
	DefaultSilence = 10 * time.Minute
	queryTimeout   = 30 * time.Second
	maxReplyBytes  = 16 << 20
)

// Config says where and how to send requests. Only BaseURL is needed.
type Config struct {
	// BaseURL may end in /v1, as OpenAI's clients have it.
	BaseURL string
	// Endpoint is Completions by default. One that ends in chat/completions gets messages.
	Endpoint string
	// Model is by default the first that the server lists.
	Model  string
	Header http.Header
	// Body is added to each request.
	Body map[string]any
	// IgnoreEOS holds real text to its output length too. Made-up prompts always are.
	IgnoreEOS bool
	// TokenIDs sends made-up prompts as ids, for a model that has no tokenizer.
	TokenIDs bool
	// RequestIDPrefix, if set, starts each request's X-Request-Id.
	RequestIDPrefix string
	Silence         time.Duration
	Transport       http.RoundTripper
}

// Server is a server that has answered.
type Server struct {
	Config
	// Notes tell the user what had to be assumed.
	Notes []string

	client    *http.Client
	words     []string
	tokenizes bool
}

// Connect finds the server's model, and the words that are one token each for it.
func Connect(ctx context.Context, cfg Config) (*Server, error) {
	cfg.BaseURL = strings.TrimSuffix(strings.TrimRight(cfg.BaseURL, "/"), "/v1")
	cfg.Endpoint, cfg.Silence = "/"+strings.TrimPrefix(cmp.Or(cfg.Endpoint, Completions), "/"), cmp.Or(cfg.Silence, DefaultSilence)
	if base, err := url.Parse(cfg.BaseURL); err != nil || base.Host == "" || (base.Scheme != "http" && base.Scheme != "https") {
		return nil, errors.New("--base-url must look like http://HOST:PORT or https://HOST")
	}
	if cfg.Transport == nil {
		cfg.Transport = NewTransport()
	}
	s := &Server{Config: cfg, client: &http.Client{
		Transport: cfg.Transport,
		// Following one would time another server, and hand it the headers.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	if s.TokenIDs && s.chat() {
		return nil, errors.New("--token-ids needs the completions endpoint")
	}
	var models struct{ Data []struct{ ID string } }
	err := s.query(ctx, http.MethodGet, "/v1/models", nil, &models)
	if _, unreachable := errors.AsType[*url.Error](err); unreachable {
		return nil, fmt.Errorf("the server cannot be reached: %w", err)
	}
	if s.Model == "" {
		if err != nil || len(models.Data) == 0 {
			return nil, fmt.Errorf("/v1/models names no model, so pass --model: %w", cmp.Or(err, errors.New("the list is empty")))
		}
		s.Model = models.Data[0].ID
	}
	if !s.TokenIDs {
		s.chooseWords(ctx)
	}
	return s, ctx.Err()
}

// NewTransport returns a transport that keeps every connection, and compresses nothing.
func NewTransport() *http.Transport {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost, transport.DisableCompression = 0, math.MaxInt32, true
	// Many servers close an idle connection after 5 s, which would fail a request that had just taken it.
	transport.IdleConnTimeout = 4 * time.Second
	return transport
}

// Close drops the idle connections.
func (s *Server) Close() { s.client.CloseIdleConnections() }

func (s *Server) chat() bool { return strings.HasSuffix(s.Endpoint, "chat/completions") }

// send returns a reply with status 200, or an error that quotes the other reply.
func (s *Server) send(ctx context.Context, method, path string, body []byte, id string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, s.BaseURL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	maps.Copy(req.Header, s.Header)
	req.Host = cmp.Or(s.Header.Get("Host"), req.Host)
	if id != "" {
		req.Header.Set("X-Request-Id", id)
	}
	reply, err := s.client.Do(req)
	if err != nil || reply.StatusCode == http.StatusOK {
		return reply, err
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(reply.Body, 4<<10))
	return nil, fmt.Errorf("%s: %s", reply.Status, errorMessage(text))
}

func (s *Server) query(ctx context.Context, method, path string, body []byte, answer any) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	reply, err := s.send(ctx, method, path, body, "")
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	return json.NewDecoder(io.LimitReader(reply.Body, maxReplyBytes)).Decode(answer)
}

// errorMessage is the message of an OpenAI error, or the start of any other text.
func errorMessage(text []byte) string {
	var reply struct{ Error struct{ Message string } }
	_ = json.Unmarshal(text, &reply) // the message stays empty
	return fmt.Sprintf("%.300s", cmp.Or(reply.Error.Message, string(bytes.TrimSpace(text))))
}
