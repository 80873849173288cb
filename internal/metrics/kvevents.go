package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// WatchKVEvents registers the series of a worker that publishes KV events.
func WatchKVEvents(registry prometheus.Registerer, dropped func() uint64) {
	promauto.With(registry).NewCounterFunc(
		prometheus.CounterOpts{Name: "baton_kv_events_dropped_total", Help: "Changes to blocks that a full queue of KV events lost. It needs --kv-events-config."},
		func() float64 { return float64(dropped()) })
}
