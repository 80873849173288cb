package metrics

import (
	"cmp"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/baton-serving/baton/internal/request"
)

var finishReasons = []string{
	string(request.FinishStop), string(request.FinishLength), string(request.FinishAbort), string(request.FinishError),
}

// WorkerInfo is what a worker's series say about its settings.
type WorkerInfo struct {
	ModelName         string
	MaxModelLen       int
	Blocks, BlockSize int
	// KVGroups counts the groups of layers that have blocks of their own.
	KVGroups int
	// StateBlocks is the size of a recurrent state, or 0 if the model has none.
	StateBlocks   int
	KVDType       string
	PrefixCaching bool
	Ranks         int
}

// Worker holds an engine's series: vLLM's, and Baton's own.
type Worker struct {
	latencies
	loads
	queue, inference, prefill, decode prometheus.Histogram
	promptSizes, outputSizes          prometheus.Histogram

	running, waiting, cacheUsage prometheus.Gauge
	waitingBy, blocks            *prometheus.GaugeVec

	promptTokens, promptTokensCached, outputTokens, preemptions prometheus.Counter
	cacheQueries, cacheHits, externalQueries, externalHits      prometheus.Counter
	finishes, vllmSources, sources                              *prometheus.CounterVec
	unsplit, overloaded                                         prometheus.Counter

	snapshots                        prometheus.Gauge
	snapshotsTaken, snapshotsSkipped prometheus.Counter
}

func withVLLMLabels(registry prometheus.Registerer, modelName string) promauto.Factory {
	return promauto.With(prometheus.WrapRegistererWith(prometheus.Labels{"model_name": modelName, "engine": "0"}, registry))
}

// NewWorker registers a worker's series.
func NewWorker(registry prometheus.Registerer, info WorkerInfo) *Worker {
	own := promauto.With(registry)
	vllm := withVLLMLabels(registry, info.ModelName)
	phase := func(name, help string) prometheus.Histogram {
		return vllm.NewHistogram(latencyOpts("vllm:request_"+name+"_time_seconds", help, vllmRequestEdges))
	}
	size := func(name, help string) prometheus.Histogram {
		return vllm.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: tokenEdges(info.MaxModelLen)})
	}
	own.NewGauge(prometheus.GaugeOpts{
		Name: "vllm:cache_config_info", Help: "The KV cache's settings, as labels.",
		ConstLabels: prometheus.Labels{
			"engine": "0", "block_size": strconv.Itoa(info.BlockSize), "num_gpu_blocks": strconv.Itoa(info.Blocks),
			"cache_dtype": info.KVDType, "enable_prefix_caching": map[bool]string{true: "True", false: "False"}[info.PrefixCaching],
		},
	}).Set(1)
	gauge(own, "baton_kv_groups", "Groups of layers that have KV blocks of their own. It is 1 unless layers differ in size or sliding window. "+
		"A run of tokens takes one block in each group that still attends to it.").Set(float64(info.KVGroups))
	gauge(own, "baton_kv_state_blocks", "KV blocks that each sequence takes for its recurrent state. It is 0 unless the model has recurrent layers.").Set(float64(info.StateBlocks))
	gauge(own, "baton_tensor_parallel_size", "GPUs, or groups of cores, that the worker splits the model over.").Set(float64(info.Ranks))
	return &Worker{
		latencies:   newLatencies(vllm, "vllm:"),
		loads:       newLoads(own),
		queue:       phase("queue", "From a request's arrival until the model first ran for it, aborted requests included. On a decode worker this includes the wait for prefill and its KV."),
		inference:   phase("inference", "From when the model first ran for a request to its last token: the prefill time plus the decode time."),
		prefill:     phase("prefill", "From when the model first ran for a request to its first token on this worker. On a decode worker that is one step, or the whole prompt if it is recomputed."),
		decode:      phase("decode", "From a request's first token on this worker to its last. It is 0 on a prefill worker."),
		promptSizes: size("vllm:request_prompt_tokens", "Prompt tokens of each request."),
		outputSizes: size("vllm:request_generation_tokens", "Tokens that this worker generated for each request."),

		running:    gauge(vllm, "vllm:num_requests_running", "Requests being computed."),
		waiting:    gauge(vllm, "vllm:num_requests_waiting", "Requests that wait for room or for KV."),
		cacheUsage: gauge(vllm, "vllm:kv_cache_usage_perc", "Share of KV blocks that are held, from 0 to 1."),
		waitingBy: gaugeBy(vllm, "vllm:num_requests_waiting_by_reason",
			"Requests that wait for room (capacity) or for another worker or a tier (deferred).", "reason", "capacity", "deferred"),
		blocks: gaugeBy(own, "baton_kv_blocks", "KV blocks in each state; they add up to the pool. held returns to 0 when the worker is idle.", "state", "free", "cached", "held"),

		promptTokens:       counter(vllm, "vllm:prompt_tokens_total", "Prompt tokens, from any source."),
		promptTokensCached: counter(vllm, "vllm:prompt_tokens_cached_total", "Prompt tokens from the prefix cache, a tier, a peer or a transfer."),
		outputTokens:       counter(vllm, "vllm:generation_tokens_total", "Tokens generated. A prefill leg counts one."),
		preemptions:        counter(vllm, "vllm:num_preemptions_total", "Times that a request lost its blocks to an older one."),
		cacheQueries:       counter(vllm, "vllm:prefix_cache_queries_total", "Prompt tokens looked for in the prefix cache."),
		cacheHits:          counter(vllm, "vllm:prefix_cache_hits_total", "Prompt tokens found in the prefix cache."),
		externalQueries:    counter(vllm, "vllm:external_prefix_cache_queries_total", "Prompt tokens that decode legs lacked."),
		externalHits:       counter(vllm, "vllm:external_prefix_cache_hits_total", "Prompt tokens that decode legs imported."),
		finishes:           counterBy(vllm, "vllm:request_success_total", "Requests that have ended. A prefill leg counts as length, unless its token is a stop token.", "finished_reason", finishReasons...),
		vllmSources: counterBy(vllm, "vllm:prompt_tokens_by_source_total", "Prompt tokens by where their KV came from. Tiers and peers count as external.",
			"source", "local_compute", "local_cache_hit", "external_kv_transfer"),
		sources: counterBy(own, "baton_prompt_tokens_total", "Prompt tokens by where their KV came from. Each counts once, even if its request is preempted. "+
			"cache is the pool's prefix cache, host and disk are its tiers, peer was fetched from another worker's cache, and transfer was handed off. "+
			"After a failover the output so far counts as prompt. On a decode worker, computed stays 0 unless a request fell back or another router drives the legs. "+
			"With recurrent layers, it counts the last token of each prompt.",
			"source", "computed", "cache", "host", "disk", "peer", "transfer"),
		overloaded: counter(own, "baton_overloaded_requests_total", "Requests that were refused because the queue was full, or ended by a limit on memory."),
		unsplit:    counter(own, "baton_unsplit_requests_total", "Requests that a decode worker served whole, with no hand-off."),

		snapshots:        gauge(own, "baton_kv_state_snapshots", "Snapshots of recurrent state in the pool. They take at most half of it."),
		snapshotsTaken:   counter(own, "baton_kv_state_snapshots_taken_total", "Snapshots of recurrent state that this worker computed and put in its prefix cache."),
		snapshotsSkipped: counter(own, "baton_kv_state_snapshots_skipped_total", "Snapshots of recurrent state that were not taken for lack of room."),
	}
}

// Load is an engine's requests and blocks at one moment.
type Load struct {
	Running, Queued, Deferred            int
	FreeBlocks, CachedBlocks, HeldBlocks int
}

// SetLoad sets the gauges.
func (w *Worker) SetLoad(load Load) {
	w.running.Set(float64(load.Running))
	w.waiting.Set(float64(load.Queued + load.Deferred))
	w.waitingBy.WithLabelValues("capacity").Set(float64(load.Queued))
	w.waitingBy.WithLabelValues("deferred").Set(float64(load.Deferred))
	w.blocks.WithLabelValues("free").Set(float64(load.FreeBlocks))
	w.blocks.WithLabelValues("cached").Set(float64(load.CachedBlocks))
	w.blocks.WithLabelValues("held").Set(float64(load.HeldBlocks))
	w.cacheUsage.Set(float64(load.HeldBlocks) / float64(load.FreeBlocks+load.CachedBlocks+load.HeldBlocks))
}

// PromptTokens counts prompt tokens that have just got their KV. importLeg says that
// the request expected it from a prefill worker.
func (w *Worker) PromptTokens(tokens request.PromptSources, importLeg bool) {
	for source, count := range map[string]int{
		"computed": tokens.Computed, "cache": tokens.Cache, "host": tokens.Host, "disk": tokens.Disk, "peer": tokens.Peer, "transfer": tokens.Transfer,
	} {
		w.sources.WithLabelValues(source).Add(float64(count))
	}
	total, computed, cache := float64(tokens.Total()), float64(tokens.Computed), float64(tokens.Cache)
	w.vllmSources.WithLabelValues("local_compute").Add(computed)
	w.vllmSources.WithLabelValues("local_cache_hit").Add(cache)
	w.vllmSources.WithLabelValues("external_kv_transfer").Add(total - computed - cache)
	w.promptTokens.Add(total)
	w.promptTokensCached.Add(total - computed)
	w.cacheQueries.Add(total)
	w.cacheHits.Add(cache)
	if importLeg {
		w.externalQueries.Add(total - cache)
		w.externalHits.Add(float64(tokens.Transfer))
	}
}

// Snapshots sets how many snapshots of recurrent state the pool holds, and counts those that are newly taken or skipped.
func (w *Worker) Snapshots(held, taken, skipped int) {
	w.snapshots.Set(float64(held))
	w.snapshotsTaken.Add(float64(taken))
	w.snapshotsSkipped.Add(float64(skipped))
}

// Preempted counts a preemption.
func (w *Worker) Preempted() { w.preemptions.Inc() }

// Unsplit counts a request that a decode worker served with no hand-off.
func (w *Worker) Unsplit() { w.unsplit.Inc() }

// Overloaded counts a request that the queue, or a bound on memory, had no room for.
func (w *Worker) Overloaded() { w.overloaded.Inc() }

// Token records a generated token.
func (w *Worker) Token(t *Timeline, now time.Time) {
	w.token(t, now)
	w.outputTokens.Inc()
}

// Finished records a request's end, and each phase that it got through.
// Requests that were given up count too: they are often the slowest.
func (w *Worker) Finished(t *Timeline, reason request.FinishReason, now time.Time) {
	w.finished(t, reason, now)
	t.observe(w.queue, cmp.Or(t.Scheduled, now).Sub(t.Arrived))
	if t.Tokens > 0 {
		t.observe(w.prefill, t.First.Sub(t.Scheduled))
		t.observe(w.decode, t.Last.Sub(t.First))
		t.observe(w.inference, t.Last.Sub(t.Scheduled))
	}
	w.promptSizes.Observe(float64(t.PromptTokens))
	w.outputSizes.Observe(float64(t.Tokens))
	w.finishes.WithLabelValues(string(reason)).Inc()
}
