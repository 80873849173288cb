package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/baton-serving/baton/kvconnector"
)

// LoadOutcome says how a load of cached KV ended.
type LoadOutcome string

// The outcomes.
const (
	LoadOK      LoadOutcome = "ok"
	LoadMissed  LoadOutcome = "missed"
	LoadFailed  LoadOutcome = "failed"
	LoadExpired LoadOutcome = "expired"
	LoadAborted LoadOutcome = "aborted"
	loadSkipped LoadOutcome = "skipped"
)

// Declined is the outcome of a call to lend that led to no transfer. Connectors do not know of it.
const Declined kvconnector.Outcome = "declined"

var storeLabel = map[bool]string{false: "tiers", true: "peer"}

// loads are the series of an engine's loads from its tiers and its peers.
type loads struct {
	loadOutcomes *prometheus.CounterVec
	loadSeconds  *prometheus.HistogramVec
	preloaded    prometheus.Counter
}

func newLoads(with promauto.Factory) loads {
	l := loads{
		loadOutcomes: with.NewCounterVec(prometheus.CounterOpts{
			Name: "baton_kv_loads_total",
			Help: "Loads of a cached prefix from the worker's tiers or from a peer. What a load does not bring is computed. " +
				"missed: the peer had nothing to lend. failed: a check or the link failed. expired: it took longer than computing would. " +
				"aborted: the request ended. skipped: it was not tried, since computing has been quicker lately.",
		}, []string{"from", "outcome"}),
		loadSeconds: with.NewHistogramVec(latencyOpts("baton_kv_load_seconds",
			"The time that a load took, whatever its outcome. It is part of a request's queue time.", vllmTransferEdges), []string{"from"}),
		preloaded: counter(with, "baton_kv_preloaded_tokens_total", "Tokens that were fetched for no request: to warm up, or from a peer that was draining."),
	}
	for _, store := range storeLabel {
		l.loadSeconds.WithLabelValues(store)
		for _, outcome := range []LoadOutcome{LoadOK, LoadMissed, LoadFailed, LoadExpired, LoadAborted, loadSkipped} {
			l.loadOutcomes.WithLabelValues(store, string(outcome))
		}
	}
	return l
}

// LoadEnded records a load from a peer or from the tiers.
func (l loads) LoadEnded(peer bool, outcome LoadOutcome, took time.Duration) {
	l.loadOutcomes.WithLabelValues(storeLabel[peer], string(outcome)).Inc()
	l.loadSeconds.WithLabelValues(storeLabel[peer]).Observe(took.Seconds())
}

// LoadSkipped counts a load that would have cost more than computing.
func (l loads) LoadSkipped(peer bool) {
	l.loadOutcomes.WithLabelValues(storeLabel[peer], string(loadSkipped)).Inc()
}

// Preloaded counts tokens that were loaded for no request.
func (l loads) Preloaded(tokens int) { l.preloaded.Add(float64(tokens)) }

// Fetches holds the series of the transfers that fetch and lend, which are apart from those of hand-offs.
type Fetches struct {
	lends, bytes         *prometheus.CounterVec
	lending, connections prometheus.Gauge
}

// NewFetches registers the series.
func NewFetches(registry prometheus.Registerer) *Fetches {
	with := promauto.With(registry)
	return &Fetches{
		lends: counterBy(with, "baton_kv_lends_total", "Times that a peer asked for a cached prefix. "+
			"declined: this worker no longer had it, had no room to pin it, or has other numerics. The rest are as for a transfer.", "outcome",
			string(kvconnector.OK), string(Declined), string(kvconnector.Aborted), string(kvconnector.Expired), string(kvconnector.Rejected)),
		bytes:       counterBy(with, "baton_kv_fetch_bytes_total", "Bytes of cached KV that were fetched from peers or lent to them.", "direction", "fetched", "lent"),
		connections: with.NewGauge(prometheus.GaugeOpts{Name: "baton_kv_peer_connections", Help: "gRPC connections that this worker keeps to peers that it has fetched from."}),
		lending:     with.NewGauge(prometheus.GaugeOpts{Name: "baton_kv_lends_in_flight", Help: "Cached prefixes that are on offer to a peer, or on their way to one."}),
	}
}

// Connected counts connections to peers as they are opened, or with a negative change closed.
func (f *Fetches) Connected(change int) { f.connections.Add(float64(change)) }

// Lending counts a loan as in flight until done is called.
func (f *Fetches) Lending() (done func()) {
	f.lending.Inc()
	return f.lending.Dec
}

// Lent records how a peer's call to lend ended.
func (f *Fetches) Lent(report kvconnector.Report) {
	f.lends.WithLabelValues(string(report.Outcome)).Inc()
	f.bytes.WithLabelValues("lent").Add(float64(report.Bytes))
}

// Fetched records a transfer from a peer.
func (f *Fetches) Fetched(report kvconnector.Report) {
	f.bytes.WithLabelValues("fetched").Add(float64(report.Bytes))
}
