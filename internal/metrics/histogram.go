// Package metrics owns every Prometheus series that a Baton process exports:
// their names, labels and bucket edges. docs/reference/metrics.md is generated from them.
// Series with a fixed set of labels exist from the start, at zero. Everything
// here is safe for concurrent use, except a Timeline.
package metrics

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/baton-serving/baton/internal/host/logqueue"
	"github.com/baton-serving/baton/internal/request"
)

// vLLM's edges, which ours include so that the two can be summed by `le`.
var (
	vllmRequestEdges    = []float64{0.3, 0.5, 0.8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60, 120, 240, 480, 960, 1920, 7680}
	vllmFirstTokenEdges = []float64{
		0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80, 160, 640, 2560,
	}
	vllmPerTokenEdges = []float64{0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80}
	vllmTransferEdges = []float64{0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.2, 0.3, 0.5, 0.75, 1, 5}
)

// commonEdges span 1 ms to over four hours, so no real request is clipped.
var commonEdges = []float64{
	0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 60,
	120, 240, 480, 960, 1920, 3840, 7680, 15360,
}

// NewRegistry returns a registry with the Go runtime's and the process's series.
func NewRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registry.MustRegister(prometheus.NewCounterFunc(
		prometheus.CounterOpts{Name: "baton_log_lines_dropped_total", Help: "Log lines that were dropped because standard error was not read fast enough."},
		func() float64 { return float64(logqueue.Stderr.Dropped()) }))
	return registry
}

// latencyOpts describes a histogram of seconds that is both classic and native.
func latencyOpts(name, help string, vllmEdges []float64) prometheus.HistogramOpts {
	return prometheus.HistogramOpts{
		Name: name, Help: help,
		Buckets: slices.Compact(slices.Sorted(slices.Values(slices.Concat(commonEdges, vllmEdges)))),
		// Eight buckets for each doubling. 1 µs to a day takes under 300, so
		// the cap is never reached and resolution is never given up.
		NativeHistogramBucketFactor:    1.1,
		NativeHistogramZeroThreshold:   1e-6,
		NativeHistogramMaxBucketNumber: 512,
	}
}

// tokenEdges are vLLM's 1, 2, 5, 10, ... and then limit itself.
func tokenEdges(limit int) []float64 {
	var edges []float64
	for scale := 1; ; scale *= 10 {
		for _, step := range []int{1, 2, 5} {
			if step*scale >= limit {
				return append(edges, float64(limit))
			}
			edges = append(edges, float64(step*scale))
		}
	}
}

// latencies are the histograms that a client could measure too. Workers and the
// proxy share this code, and so their edges.
type latencies struct{ total, firstToken, interToken, perToken prometheus.Histogram }

func newLatencies(with promauto.Factory, prefix string) latencies {
	return latencies{
		total: with.NewHistogram(latencyOpts(prefix+"e2e_request_latency_seconds",
			"From a request's arrival to its end, aborted requests included.", vllmRequestEdges)),
		firstToken: with.NewHistogram(latencyOpts(prefix+"time_to_first_token_seconds",
			"TTFT: from a request's arrival to the first token that this process produced or passed on.", vllmFirstTokenEdges)),
		interToken: with.NewHistogram(latencyOpts(prefix+"inter_token_latency_seconds",
			"ITL: each gap between two tokens of a request.", vllmPerTokenEdges)),
		perToken: with.NewHistogram(latencyOpts(prefix+"request_time_per_output_token_seconds",
			"TPOT: the mean gap between tokens, for each request that had two or more in this process.", vllmPerTokenEdges)),
	}
}

func (l latencies) token(t *Timeline, now time.Time) {
	t.Tokens++
	if t.Tokens == 1 {
		t.First = now
		t.observe(l.firstToken, now.Sub(t.Arrived))
	} else if gap := now.Sub(t.Last); gap > t.longestGap {
		// Only a request's worst gaps carry an exemplar, which is not free.
		t.longestGap = gap
		t.observe(l.interToken, gap)
	} else {
		l.interToken.Observe(gap.Seconds())
	}
	t.Last = now
}

func (l latencies) finished(t *Timeline, reason request.FinishReason, now time.Time) {
	t.Ended, t.Finish = now, reason
	t.observe(l.total, now.Sub(t.Arrived))
	if t.Tokens > 1 {
		t.observe(l.perToken, t.PerToken())
	}
}

func counter(with promauto.Factory, name, help string) prometheus.Counter {
	return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
}

func gauge(with promauto.Factory, name, help string) prometheus.Gauge {
	return with.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
}

// counterBy returns a counter with one label, whose values start at zero.
func counterBy(with promauto.Factory, name, help, label string, values ...string) *prometheus.CounterVec {
	vec := with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	for _, value := range values {
		vec.WithLabelValues(value)
	}
	return vec
}

// gaugeBy is counterBy for a gauge.
func gaugeBy(with promauto.Factory, name, help, label string, values ...string) *prometheus.GaugeVec {
	vec := with.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, []string{label})
	for _, value := range values {
		vec.WithLabelValues(value)
	}
	return vec
}
