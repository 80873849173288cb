package metrics

import (
	"strings"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/baton-serving/baton/kvconnector"
)

// Recomputed is the outcome of an import that failed and whose prompt the
// decode worker then computed. Connectors do not know of it.
const Recomputed kvconnector.Outcome = "recomputed"

var (
	inFlightDesc = prometheus.NewDesc("baton_kv_transfers_in_flight",
		"Transfers that are open at this worker. One that has no link yet counts under the worker's first choice of connector.", []string{"connector"}, nil)
	linksDesc = prometheus.NewDesc("baton_kv_links", "Working links to a peer, by the transport that carries the bytes. NET/Socket means that NCCL is using TCP, and deserves an alert.",
		[]string{"peer", "connector", "transport"}, nil)
	declinedDesc = prometheus.NewDesc("baton_kv_link_fallbacks_total",
		"Times that a connector which both ends had did not work between them. This is normal when --connector auto pairs two hosts.", nil, nil)
)

// Transfers holds the series of a worker's hand-offs, in either direction.
type Transfers struct {
	connector kvconnector.Connector
	// names are the connectors that the worker may use, best first.
	names           []string
	open            atomic.Int64
	outcomes, bytes *prometheus.CounterVec
	seconds         *prometheus.HistogramVec
	otherNumerics   prometheus.Counter
}

// NewTransfers registers the series. The connector is nil on an undivided worker.
func NewTransfers(registry prometheus.Registerer, connector kvconnector.Connector) *Transfers {
	with, names := promauto.With(registry), []string{kvconnector.ZMQ}
	if connector != nil {
		names = connector.Connectors()
	}
	t := &Transfers{
		connector: connector, names: names,
		outcomes: counterBy(with, "baton_kv_transfers_total", "Transfers that have ended; both ends count each one. "+
			"recomputed: it failed and decode computed the prompt. aborted: the client left, the request ended at its first token, or the link broke. "+
			"expired: a deadline passed. rejected: a check failed.", "outcome",
			string(kvconnector.OK), string(Recomputed), string(kvconnector.Aborted), string(kvconnector.Expired), string(kvconnector.Rejected)),
		bytes: counterBy(with, "baton_kv_transfer_bytes_total", "KV bytes sent or received.", "connector", names...),
		seconds: with.NewHistogramVec(latencyOpts("baton_kv_transfer_seconds",
			"From decode's request for the KV to the transfer's end, measured at both ends. "+
				"Sending overlaps computing, so this includes what prefill still had to compute, except with --send-type GET.", vllmTransferEdges), []string{"connector"}),
		otherNumerics: counter(with, "baton_kv_transfers_other_numerics_total",
			"Successful transfers with a worker whose kernels round differently."),
	}
	for _, name := range names {
		t.seconds.WithLabelValues(name)
	}
	registry.MustRegister(t)
	return t
}

// Opened counts a transfer as in flight until Ended.
func (t *Transfers) Opened() { t.open.Add(1) }

// Ended records how a transfer ended.
func (t *Transfers) Ended(report kvconnector.Report) {
	if report.Connector != "" && report.Duration > 0 {
		t.bytes.WithLabelValues(report.Connector).Add(float64(report.Bytes))
		t.seconds.WithLabelValues(report.Connector).Observe(report.Duration.Seconds())
	}
	if report.Outcome == kvconnector.OK && !report.SameNumerics {
		t.otherNumerics.Inc()
	}
	t.outcomes.WithLabelValues(string(report.Outcome)).Inc()
	t.open.Add(-1)
}

// Describe implements prometheus.Collector.
func (t *Transfers) Describe(descs chan<- *prometheus.Desc) {
	descs <- inFlightDesc
	descs <- linksDesc
	descs <- declinedDesc
}

// Collect implements prometheus.Collector. A transfer that has no link yet
// counts under the worker's first choice of connector.
func (t *Transfers) Collect(out chan<- prometheus.Metric) {
	var status kvconnector.Status
	if t.connector != nil {
		status = t.connector.Status()
	}
	unplaced, inFlight, links := int(t.open.Load()), map[string]int{}, map[[3]string]int{}
	for _, link := range status.Links {
		handOffs := min(link.Transfers, unplaced) // a link carries fetches too
		unplaced -= handOffs
		inFlight[link.Connector] += handOffs
		links[[3]string{strings.ToValidUTF8(link.Peer, "?"), link.Connector, link.Transport}]++
	}
	inFlight[t.names[0]] += unplaced
	for _, name := range t.names {
		out <- prometheus.MustNewConstMetric(inFlightDesc, prometheus.GaugeValue, float64(inFlight[name]), name)
	}
	for labels, count := range links {
		out <- prometheus.MustNewConstMetric(linksDesc, prometheus.GaugeValue, float64(count), labels[:]...)
	}
	out <- prometheus.MustNewConstMetric(declinedDesc, prometheus.CounterValue, float64(status.Declined))
}
