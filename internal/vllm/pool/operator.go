package pool

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/baton-serving/baton/internal/api/httpserver"
	"github.com/baton-serving/baton/internal/api/openai"
	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/routing"
)

const (
	modelsPath = "/v1/models"
	// WeightsPath answers GET with a WeightTable, and takes a POST of a WeightChange.
	WeightsPath = "/admin/weights"

	maxChangeBytes = 4 << 10
)

type modelCard struct {
	ID      string `json:"id"`
	OwnedBy string `json:"owned_by"`
}

// ready is 200 if either pool can serve.
func (d door) ready(w http.ResponseWriter, r *http.Request) {
	if !d.canServe() {
		d.baton.Handler.ServeHTTP(w, r)
	}
}

func (p *Pool) canServe() bool {
	fleet := p.fleet(true)
	p.mu.Lock()
	defer p.mu.Unlock()
	shape := p.router.Consider(fleet, routing.Request{Avoid: func(i int) bool { return p.workers[i].down != nil }}).Shape
	return shape == routing.Split || (shape != routing.Nowhere && !p.cfg.NoFallback)
}

// listModels has vLLM's card for a name that both pools serve.
func (d door) listModels(w http.ResponseWriter, r *http.Request) {
	vllm := d.catalog.Load()
	if len(vllm.cards) == 0 {
		d.baton.Handler.ServeHTTP(w, r)
		return
	}
	var baton struct{ Data []json.RawMessage }
	if len(d.baton.Models()) > 0 {
		d.askBaton(r, &baton)
	}
	only := slices.DeleteFunc(baton.Data, func(text json.RawMessage) bool {
		var card modelCard
		return json.Unmarshal(text, &card) != nil || vllm.isReady(card.ID)
	})
	answer(w, r, map[string]any{"object": "list", "data": slices.Concat(vllm.cards, only)})
}

func (d door) listCluster(w http.ResponseWriter, r *http.Request) {
	var cluster clusterapi.Cluster
	d.askBaton(r, &cluster)
	d.mu.Lock()
	for _, each := range d.workers {
		row := clusterapi.Worker{HTTPAddress: each.address, Role: string(each.role), State: clusterapi.Ready, Requests: each.load.Load.Requests}
		if each.down != nil {
			row.State, row.Cause = clusterapi.Unreachable, each.down.Error()
		}
		if each.offer != nil {
			row.Model = each.offer.models[0]
		}
		if each.role.Imports() {
			cluster.InFlight += row.Requests
		}
		cluster.Workers = append(cluster.Workers, row)
	}
	d.mu.Unlock()
	cluster.Warn()
	answer(w, r, cluster)
}

// askBaton reads the other pool's answer to r. A refusal leaves target empty.
func (d door) askBaton(r *http.Request, target any) {
	reply := &heldReply{header: http.Header{}}
	d.baton.Handler.ServeHTTP(reply, r)
	_ = json.Unmarshal(reply.Bytes(), target)
}

// heldReply is an http.ResponseWriter that keeps only the body.
type heldReply struct {
	bytes.Buffer
	header http.Header
}

func (h *heldReply) Header() http.Header { return h.header }
func (*heldReply) WriteHeader(int)       {}

// ServeWeights is the handler of WeightsPath. The caller must guard it.
func (p *Pool) ServeWeights(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPost {
		var change WeightChange
		decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxChangeBytes))
		decoder.DisallowUnknownFields()
		err := decoder.Decode(&change)
		if err == nil && change.Model != "" && !p.catalog.Load().knows(change.Model) {
			openai.WriteError(w, request.Errorf(request.KindNotFound, "no vLLM worker has served the model %.200q", change.Model))
			return
		}
		if err == nil {
			err = p.shares.change(change)
		}
		if err != nil {
			openai.WriteError(w, request.Invalid("", "the weights were not changed: %v", err))
			return
		}
		p.cfg.Log.Info("pool weights changed", "model", change.Model, "weights", change.Weights)
	}
	answer(w, r, p.shares.describe())
}

func answer(w http.ResponseWriter, r *http.Request, body any) {
	httpserver.JSON(func() any { return body }).ServeHTTP(w, r)
}
