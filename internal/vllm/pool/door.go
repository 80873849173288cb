package pool

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/baton-serving/baton/internal/api/openai"
	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/internal/metrics"
)

// poolHeader tells the client which pool has answered.
const poolHeader = "X-Baton-Pool"

// Neighbour is Baton's own pool.
type Neighbour struct {
	// Handler gets every request that the vLLM pool does not take.
	Handler http.Handler
	Models  func() []*openai.Model
}

// door decides which pool takes each request.
type door struct {
	*Pool
	baton Neighbour
	// batonsOwn has the models that only Baton's pool has served. While their
	// workers are away, it is for that pool to say whether they still exist.
	batonsOwn *sync.Map
}

// Routes serves the API from both pools. apiKey, if set, guards it.
func (p *Pool) Routes(baton Neighbour, apiKey string) *http.ServeMux {
	d, mux := door{p, baton, new(sync.Map)}, http.NewServeMux()
	for pattern, handler := range map[string]http.HandlerFunc{
		"POST /v1/completions":          d.post(true),
		"POST /v1/chat/completions":     d.post(true),
		"POST /tokenize":                d.post(false),
		"POST /detokenize":              d.post(false),
		"GET " + modelsPath:             d.listModels,
		"GET " + clusterapi.ClusterPath: d.listCluster,
	} {
		mux.Handle(pattern, openai.RequireKey(apiKey, handler))
	}
	mux.HandleFunc("GET /ready", d.ready)
	mux.Handle("/", baton.Handler)
	return mux
}

func (d door) post(generates bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		x := newExchange(w, r, &d.timeouts)
		x.claim = d.cfg.Memory.Claim()
		defer x.claim.Release()
		err := d.take(x, generates)
		if err == nil || errors.Is(err, errClientGone) {
			return
		}
		f := asFailure(err)
		log := d.cfg.Log.With("id", x.id.String(), "method", r.Method, "path", r.URL.Path, "status", f.status)
		if f.status < http.StatusInternalServerError {
			log.Info("request refused", "cause", f.outline)
		} else {
			log.Info("request failed", "error", f.cause)
		}
		x.fail(f)
	}
}

func (d door) take(x *exchange, generates bool) error {
	if err := x.adoptID(idHeader, x.r.Header.Get(idHeader)); err != nil {
		return err
	}
	// Counted before the body is read, so that the bound is one on memory too.
	inFlight := d.inFlight.Add(1)
	defer d.inFlight.Add(-1)
	if limit := int64(d.cfg.MaxRequests); limit > 0 && inFlight > limit {
		d.cfg.Metrics.Refused(metrics.Overloaded)
		return failf(http.StatusTooManyRequests, "the proxy has its limit of %d requests in flight", limit)
	}
	if err := x.readRequest(); err != nil {
		return err
	}
	pool, err := d.poolFor(x, generates)
	if err != nil {
		return err
	}
	x.w.Header().Set(poolHeader, pool)
	if generates {
		d.cfg.PoolMetrics.Dealt(pool)
	}
	switch {
	case pool == Baton:
		again := *x.r
		again.Body = io.NopCloser(bytes.NewReader(x.data))
		d.baton.Handler.ServeHTTP(x.w, &again)
		return nil
	case generates:
		return d.generate(x)
	}
	return d.passOn(x)
}

// poolFor gives a model that only one pool has to that pool, whatever the weights.
func (d door) poolFor(x *exchange, generates bool) (string, error) {
	vllm := d.catalog.Load()
	var baton, distinct []string
	for _, model := range d.baton.Models() {
		baton = append(baton, model.Names...)
		if !slices.ContainsFunc(model.Names, vllm.knows) {
			distinct = append(distinct, model.Names[0])
		}
	}
	if distinct = append(distinct, vllm.firstNames...); x.model == "" && len(distinct) == 1 {
		x.model = distinct[0]
	}
	switch inVLLM, inBaton := vllm.knows(x.model), slices.Contains(baton, x.model); {
	case inVLLM && inBaton && generates:
		return d.shares.deal(x.model, vllm.isReady(x.model)), nil
	case inBaton && !vllm.isReady(x.model):
		d.batonsOwn.Store(x.model, nil)
		return Baton, nil
	case inVLLM:
		return VLLM, nil
	}
	switch _, away := d.batonsOwn.Load(x.model); {
	case away:
		return Baton, nil
	case len(distinct) == 0:
		return "", d.noWorker("no worker is ready")
	case x.model == "":
		return "", failParam(http.StatusBadRequest, new("model"), "model is required, since several are served: %q", distinct)
	}
	return "", failParam(http.StatusNotFound, new("model"), "the model %.200q does not exist; this server has %q", x.model, distinct)
}
