package metrics

import (
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// CountResponses counts all that handler answers, by status.
func CountResponses(registry prometheus.Registerer, handler http.Handler) http.Handler {
	var usual []string
	for _, status := range []int{200, 400, 401, 403, 404, 405, 408, 413, 429, 499, 500, 503, 504} {
		usual = append(usual, strconv.Itoa(status))
	}
	responses := counterBy(promauto.With(registry), "baton_http_responses_total",
		"HTTP responses on every route, probes and scrapes included. A stream that fails after its first token counts as 200.", "code", usual...)
	return promhttp.InstrumentHandlerCounter(responses, handler)
}

// WatchRequestMemory registers the use of --max-request-memory.
func WatchRequestMemory(registry prometheus.Registerer, used func() int) {
	promauto.With(registry).NewGaugeFunc(
		prometheus.GaugeOpts{Name: "baton_request_memory_bytes", Help: "Bytes that HTTP requests have claimed of --max-request-memory."},
		func() float64 { return float64(used()) })
}

// CountSchemaOmissions returns a function that counts one.
func CountSchemaOmissions(registry prometheus.Registerer) func() {
	return promauto.With(registry).NewCounter(prometheus.CounterOpts{
		Name: "baton_schema_omissions_total", Help: "Requests whose output leaves out a part of a schema that cannot be enforced.",
	}).Inc
}
