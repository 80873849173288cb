package pool

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/api/frontend"
	"github.com/baton-serving/baton/internal/api/membudget"
	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/routing"
)

const (
	patience = time.Minute

	plainRequest  = `{"model":"m","prompt":"hello"}`
	streamRequest = `{"model":"m","prompt":"hello","stream":true}`

	pullParams   = `{"do_remote_prefill":true,"remote_block_ids":[[9007199254740993]],"remote_engine_id":"e"}`
	prefillReply = `{"choices":[{"text":"a","finish_reason":"length"}],"kv_transfer_params":` + pullParams + `}`
	plainReply   = `{"choices":[{"text":"ab","finish_reason":"length"}],"novel":18446744073709551616}`
	tokenEvent   = `data: {"choices":[{"text":"a","finish_reason":null}]}` + "\n\n"
	streamReply  = tokenEvent + `data: {"choices":[{"text":"b","finish_reason":"length"}]}` + "\n\n" +
		`data: {"choices":[],"usage":{}}` + "\n\ndata: [DONE]\n\n"
)

// received is one leg as a worker saw it.
type received struct {
	header http.Header
	fields map[string]json.RawMessage
}

func (r received) params() (params map[string]any) {
	_ = json.Unmarshal(r.fields[transferField], &params)
	return params
}

type script func(http.ResponseWriter, *http.Request, received)

// fakeWorker answers as a vLLM server does, unless it has a script.
type fakeWorker struct {
	*httptest.Server
	legs    chan received
	script  atomic.Pointer[script]
	frozen  atomic.Bool
	engine  atomic.Int64
	hangUps chan struct{}
}

func newFakeWorker(t *testing.T, owner string) *fakeWorker {
	f := &fakeWorker{legs: make(chan received, 100), hangUps: make(chan struct{}, 100)}
	f.follow(behave)
	mux := http.NewServeMux()
	mux.HandleFunc("GET /health", func(_ http.ResponseWriter, r *http.Request) {
		if f.frozen.Load() {
			<-r.Context().Done()
		}
	})
	mux.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"data":[{"id":"m","owned_by":%q}]}`, owner)
	})
	mux.HandleFunc("GET /query", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"0":{"engine_id":"engine-%d"}}`, f.engine.Load())
	})
	mux.HandleFunc("POST /", func(w http.ResponseWriter, r *http.Request) {
		leg := received{header: r.Header}
		if data, _ := io.ReadAll(r.Body); json.Unmarshal(data, &leg.fields) == nil {
			f.legs <- leg
			(*f.script.Load())(w, r, leg)
		}
	})
	f.Server = httptest.NewServer(mux)
	t.Cleanup(f.Close)
	return f
}

func (f *fakeWorker) follow(s script) { f.script.Store(&s) }

func behave(w http.ResponseWriter, _ *http.Request, leg received) {
	switch {
	case leg.params()["do_remote_decode"] == true:
		fmt.Fprint(w, prefillReply)
	case string(leg.fields["stream"]) == "true":
		sendEvents(w, streamReply)
	default:
		fmt.Fprint(w, plainReply)
	}
}

func sendEvents(w http.ResponseWriter, events string) {
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprint(w, events)
	w.(http.Flusher).Flush()
}

func errorJSON(status int) string { return fmt.Sprintf(`{"error":{"message":"no","code":%d}}`, status) }

func refuseWith(status int) script {
	return func(w http.ResponseWriter, _ *http.Request, _ received) {
		w.WriteHeader(status)
		fmt.Fprint(w, errorJSON(status))
	}
}

func endAfter(events string) script {
	return func(w http.ResponseWriter, _ *http.Request, _ received) { sendEvents(w, events) }
}

func breakAfter(events string) script {
	return func(w http.ResponseWriter, _ *http.Request, _ received) {
		sendEvents(w, events)
		panic(http.ErrAbortHandler)
	}
}

// stallAfter makes the worker wait for the proxy to hang up.
func (f *fakeWorker) stallAfter(events string) {
	f.follow(func(w http.ResponseWriter, r *http.Request, _ received) {
		sendEvents(w, events)
		<-r.Context().Done()
		f.hangUps <- struct{}{}
	})
}

// rig is a pool behind a real HTTP server.
type rig struct {
	t               *testing.T
	pool            *Pool
	series          *prometheus.Registry
	url, path, key  string
	prefill, decode *fakeWorker
	stop            context.CancelFunc
}

func newRig(t *testing.T, connector Connector, changes ...func(*Config, *timeouts)) *rig {
	series := prometheus.NewRegistry()
	r := &rig{t: t, series: series, path: "/v1/completions", key: "client-key", prefill: newFakeWorker(t, "vllm"), decode: newFakeWorker(t, "vllm")}
	cfg := Config{
		Connector: connector, Prefill: []string{r.prefill.URL}, Decode: []string{r.decode.URL}, WorkerKey: "worker-key",
		Routing: routing.ByPrefix, Memory: membudget.New(membudget.Default),
		Metrics: metrics.NewProxy(series), PoolMetrics: metrics.NewPools(series), Log: slog.New(slog.DiscardHandler),
	}
	if address, _ := url.Parse(r.prefill.URL); connector == Mooncake {
		cfg.Prefill[0] += "=" + address.Port()
	}
	limits := defaultTimeouts
	limits.interval, limits.check = 20*time.Millisecond, patience
	for _, change := range changes {
		change(&cfg, &limits)
	}
	var ctx context.Context
	var err error
	ctx, r.stop = context.WithCancel(t.Context())
	if r.pool, err = start(ctx, cfg, limits); err != nil {
		t.Fatal(err)
	}
	r.serve(exchange.Keys{})
	r.awaitMetric(len(cfg.Prefill)+len(cfg.Decode), "baton_proxy_vllm_workers")
	return r
}

// serve puts a new server in front of the pool.
func (r *rig) serve(keys exchange.Keys) {
	mux := http.NewServeMux()
	mux.Handle("/metrics", promhttp.HandlerFor(r.series, promhttp.HandlerOpts{}))
	frontend.Register(mux, frontend.Config{Upstream: onlyPool{r.pool}, Keys: keys, Memory: r.pool.cfg.Memory, Log: r.pool.cfg.Log})
	server := httptest.NewServer(mux)
	r.t.Cleanup(server.Close)
	r.url = server.URL
}

// onlyPool gives every request to the pool.
type onlyPool struct{ *Pool }

func (onlyPool) Cards() ([]string, []json.RawMessage) { return nil, nil }

func (p onlyPool) Select(x *exchange.Exchange, _ string, body map[string]json.RawMessage) (func() error, error) {
	return func() error { return p.Serve(x, "m", body) }, nil
}

func noFallback(cfg *Config, _ *timeouts) { cfg.NoFallback = true }

type reply struct {
	status int
	header http.Header
	body   string
}

// begin sends a request. Its reply has status 0 if the client saw a broken connection.
func (r *rig) begin(ctx context.Context, body string) <-chan reply {
	done := make(chan reply, 1)
	go func() {
		var got reply
		defer func() { done <- got }()
		req, _ := http.NewRequestWithContext(ctx, http.MethodPost, r.url+r.path, strings.NewReader(body))
		req.Header.Set("Authorization", "Bearer "+r.key)
		response, err := http.DefaultClient.Do(req)
		if err != nil {
			return
		}
		defer response.Body.Close()
		if data, err := io.ReadAll(response.Body); err == nil {
			got = reply{response.StatusCode, response.Header, string(data)}
		}
	}()
	return done
}

func (r *rig) expect(body string, status int, words string) reply {
	r.t.Helper()
	return expectReply(r.t, r.begin(r.t.Context(), body), status, words)
}

func expectReply(t *testing.T, pending <-chan reply, status int, words string) reply {
	t.Helper()
	got := next(t, pending)
	if got.status != status || !strings.Contains(got.body, words) {
		t.Errorf("got %d %.500q, want %d with %q", got.status, got.body, status, words)
	}
	return got
}

func next[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatal("nothing came")
	}
	return value
}

func (r *rig) awaitMetric(want int, name string, labels ...string) {
	r.t.Helper()
	r.await(fmt.Sprint(name, labels, " is ", want), func() bool {
		series, err := clusterapi.NewClient(r.url, "").Metrics(r.t.Context())
		return err == nil && series.Sum(name, labels...) == float64(want)
	})
}

// awaitIdle waits until no worker has load.
func (r *rig) awaitIdle() {
	r.t.Helper()
	r.await("every assignment is released", func() bool {
		r.pool.mu.Lock()
		defer r.pool.mu.Unlock()
		return !slices.ContainsFunc(r.pool.workers, func(w *worker) bool { return w.load.Load != blankLoad(w.role).Load })
	})
	r.awaitMetric(0, "baton_proxy_requests_in_flight")
}

func (r *rig) await(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatal("waited in vain until " + what)
		}
	}
}
