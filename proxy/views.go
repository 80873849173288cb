package proxy

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/baton-serving/baton/internal/api/httpserver"
	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/proxy/internal/history"
)

// addViews adds the routes that show the cluster to anyone who may use it, with only their own requests.
func (s *server) addViews(mux *http.ServeMux) {
	mux.Handle("GET "+clusterapi.ClusterPath, s.keys.Require(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		cluster := s.fleet.describe()
		if s.pools != nil {
			cluster.Workers = append(cluster.Workers, s.pools.vllm.Workers()...)
		}
		cluster.Warn()
		cluster.InFlight, cluster.Latency = s.streams.count(), s.historyOf(r.Context()).Latency(time.Now())
		httpserver.WriteJSON(w, cluster)
	})))
	mux.Handle("GET "+clusterapi.RecentPath, s.keys.Require(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query := history.Query{ID: r.URL.Query().Get("id"), Troubled: r.URL.Query().Get("troubled") == "true"}
		httpserver.WriteJSON(w, s.historyOf(r.Context()).Find(query, time.Now()))
	})))
}

func (r *registry) describe() clusterapi.Cluster {
	r.mu.Lock()
	defer r.mu.Unlock()
	cluster := clusterapi.Cluster{Workers: []clusterapi.Worker{}, Links: []clusterapi.Link{}, Departed: r.departures.List(time.Now())}
	for _, w := range r.workers {
		if !w.alias {
			cluster.Workers = append(cluster.Workers, r.describeWorker(w))
		}
	}
	for ends, l := range r.links {
		cluster.Links = append(cluster.Links, clusterapi.Link{
			Prefill: ends.prefill.http, Decode: ends.decode.http, Connector: l.connector,
			Transfers: l.transfers, Failures: l.failures, Bytes: l.bytes, Broken: l.backoff > 0, Cause: l.cause,
		})
		if l.backoff > 0 {
			cluster.Links[len(cluster.Links)-1].RetrySeconds = max(0, time.Until(l.retryAt).Seconds())
		}
	}
	slices.SortFunc(cluster.Links, func(a, b clusterapi.Link) int {
		return cmp.Or(cmp.Compare(a.Prefill, b.Prefill), cmp.Compare(a.Decode, b.Decode))
	})
	return cluster
}

// describeWorker is called with the lock held.
func (r *registry) describeWorker(w *worker) clusterapi.Worker {
	load := w.status.Load().GetLoad()
	row := clusterapi.Worker{
		HTTPAddress: w.http, Role: string(w.role()), State: w.state(), GRPCAddress: w.address,
		Model: w.model.name, Fingerprint: w.model.fingerprint, DType: w.model.dtype, TensorParallelSize: w.ranks,
		ContextTokens: min(w.limits.MaxModelLen, w.limits.PoolTokens),
		Requests:      max(w.view.Load.Requests, int(load.GetLiveRequests())),
		Running:       w.view.Load.Running, Queued: w.view.Load.Queued, PromptTokens: w.view.Load.PromptTokens,
		Blocks:     int(load.GetFreeBlocks() + load.GetCachedBlocks() + load.GetHeldBlocks()),
		HeldBlocks: int(load.GetHeldBlocks()), CachedBlocks: int(load.GetCachedBlocks()),
		HostBlocks: int(load.GetHostBlocks()), DiskBlocks: int(load.GetDiskBlocks()), PromptSources: w.sources,
	}
	if w.joined {
		row.Template = templateID(w.textDigest)
	}
	if g := r.group(w.model); g != nil {
		row.TemplateInUse = templateID(g.model.textDigest)
	}
	if w.kv.IsValid() {
		row.KVAddress = w.kv.String()
	}
	if row.State == clusterapi.Unreachable {
		row.Cause = w.absence.Error()
	}
	return row
}
