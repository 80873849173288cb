package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/baton-serving/baton/internal/request"
)

// Fallback says why a request was not served by a hand-off.
type Fallback string

// The fallbacks.
const (
	NoPrefill      Fallback = "no_prefill"
	NoDecode       Fallback = "no_decode"
	BrokenLink     Fallback = "broken_link"
	TransferFailed Fallback = "transfer_failed"
	// Isolated: a worker crashed as the request reached it, so it is not sent to two at once.
	Isolated Fallback = "isolated"
)

// Retry says why an attempt after the first was started.
type Retry string

// The causes of a retry.
const (
	WorkerLost    Retry = "worker_lost"
	WorkerDrained Retry = "drained"
	WorkerFull    Retry = "overloaded"
)

// Refusal says why the proxy turned a well-formed request away.
type Refusal string

// The refusals.
const (
	Overloaded Refusal = "overloaded"
	NoWorker   Refusal = "no_worker"
	Poisonous  Refusal = "kills_workers"
)

// Departure says how a worker left.
type Departure string

// The departures.
const (
	Drained      Departure = "drained"
	Disconnected Departure = "disconnected"
	Silent       Departure = "silent"
	Stalled      Departure = "stalled"
)

// Proxy holds the client's view of the cluster. A request is one choice.
type Proxy struct {
	latencies
	inFlight, waiting, brokenPairs prometheus.Gauge
	workers                        *prometheus.GaugeVec
	finishes, fallbacks            *prometheus.CounterVec
	retries, refusals, departures  *prometheus.CounterVec
	snapshots                      prometheus.Counter
	notWorthIt, roleSwitches       prometheus.Counter
}

// NewProxy registers a proxy's series, with one of workers for each role.
func NewProxy(registry prometheus.Registerer, roles ...string) *Proxy {
	with := promauto.With(registry)
	return &Proxy{
		latencies: newLatencies(with, "baton_proxy_"),
		inFlight:  gauge(with, "baton_proxy_requests_in_flight", "Requests being served."),
		workers:   gaugeBy(with, "baton_proxy_workers", "Workers that are ready.", "role", roles...),
		finishes:  counterBy(with, "baton_proxy_requests_total", "Requests that passed validation and have ended.", "finished_reason", finishReasons...),
		fallbacks: counterBy(with, "baton_proxy_fallbacks_total", "Attempts in which one worker did both prefill and decode because a hand-off was not possible.",
			"reason", string(NoPrefill), string(NoDecode), string(BrokenLink), string(TransferFailed), string(Isolated)),
		retries: counterBy(with, "baton_proxy_retries_total", "Attempts after a request's first.",
			"cause", string(WorkerLost), string(WorkerDrained), string(WorkerFull)),
		refusals: counterBy(with, "baton_proxy_refusals_total", "Valid requests that were turned away. While no worker at all is ready, requests are refused before they are counted.",
			"reason", string(Overloaded), string(NoWorker), string(Poisonous)),
		departures: counterBy(with, "baton_proxy_worker_departures_total", "Workers that have left.",
			"cause", string(Drained), string(Disconnected), string(Silent), string(Stalled)),
		waiting:      gauge(with, "baton_proxy_requests_resuming", "Requests that have lost a worker and have had no token since."),
		brokenPairs:  gauge(with, "baton_proxy_broken_pairs", "Pairs of workers whose last transfer failed."),
		notWorthIt:   counter(with, "baton_proxy_unsplit_total", "Attempts that --split auto gave to a decode worker alone. They do not count as fallbacks."),
		snapshots:    counter(with, "baton_proxy_kv_snapshots_total", "Snapshots of a worker's KV blocks: one when it joins, and one whenever the proxy falls behind its reports."),
		roleSwitches: counter(with, "baton_proxy_rebalances_total", "Roles that --rebalance has switched."),
	}
}

// Started counts a request as in flight until Finished.
func (p *Proxy) Started() { p.inFlight.Inc() }

// Token records a token that is being passed to the client.
func (p *Proxy) Token(t *Timeline, now time.Time) { p.token(t, now) }

// Finished records a request's end.
func (p *Proxy) Finished(t *Timeline, reason request.FinishReason, now time.Time) {
	p.finished(t, reason, now)
	p.finishes.WithLabelValues(string(reason)).Inc()
	p.inFlight.Dec()
}

// FellBack counts a fallback.
func (p *Proxy) FellBack(reason Fallback) { p.fallbacks.WithLabelValues(string(reason)).Inc() }

// Retried counts an attempt after the first.
func (p *Proxy) Retried(cause Retry) { p.retries.WithLabelValues(string(cause)).Inc() }

// Refused counts a refusal.
func (p *Proxy) Refused(reason Refusal) { p.refusals.WithLabelValues(string(reason)).Inc() }

// Departed counts a worker that has left.
func (p *Proxy) Departed(cause Departure) { p.departures.WithLabelValues(string(cause)).Inc() }

// AddResuming changes the count of requests between workers.
func (p *Proxy) AddResuming(change int) { p.waiting.Add(float64(change)) }

// AddBrokenPairs changes the count of broken pairs.
func (p *Proxy) AddBrokenPairs(change int) { p.brokenPairs.Add(float64(change)) }

// LeftOnDecode counts an attempt whose hand-off would not have paid.
func (p *Proxy) LeftOnDecode() { p.notWorthIt.Inc() }

// Rebalanced counts a switch of role.
func (p *Proxy) Rebalanced() { p.roleSwitches.Inc() }

// SnapshotBegan counts a snapshot of a worker's blocks.
func (p *Proxy) SnapshotBegan() { p.snapshots.Inc() }

// WatchKVIndex registers the series of a proxy's index of KV blocks.
func WatchKVIndex(registry prometheus.Registerer, read func() (blocks, bytes int, dropped uint64)) {
	with := promauto.With(registry)
	with.NewGaugeFunc(
		prometheus.GaugeOpts{Name: "baton_proxy_kv_index_blocks", Help: "Distinct KV blocks that the proxy knows workers to hold."},
		func() float64 { blocks, _, _ := read(); return float64(blocks) })
	with.NewGaugeFunc(
		prometheus.GaugeOpts{Name: "baton_proxy_kv_index_bytes", Help: "Bytes that the index of KV blocks takes of --max-kv-index-memory."},
		func() float64 { _, bytes, _ := read(); return float64(bytes) })
	with.NewCounterFunc(
		prometheus.CounterOpts{Name: "baton_proxy_kv_index_dropped_blocks_total", Help: "Reported blocks that the index left out or forgot for lack of room."},
		func() float64 { _, _, dropped := read(); return float64(dropped) })
}

// SetWorkers records how many workers of a role are ready.
func (p *Proxy) SetWorkers(role string, ready int) {
	p.workers.WithLabelValues(role).Set(float64(ready))
}

// Kubernetes holds the series of a proxy that finds its workers by watching pods.
type Kubernetes struct {
	Up       prometheus.Gauge
	Failures prometheus.Counter
}

// NewKubernetes returns the series, which the caller registers.
func NewKubernetes() Kubernetes {
	with := promauto.With(nil)
	return Kubernetes{
		Up:       gauge(with, "baton_proxy_kubernetes_up", "1 while the API server answers the watch on pods, and 0 while the list of workers may be stale."),
		Failures: counter(with, "baton_proxy_kubernetes_failures_total", "Calls to the Kubernetes API server that failed."),
	}
}
