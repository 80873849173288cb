package metrics

import (
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"gotest.tools/v3/assert"
	"gotest.tools/v3/golden"

	"github.com/baton-serving/baton/internal/cluster/discovery"
	"github.com/baton-serving/baton/kvconnector"
)

const referenceHead = `<!-- Generated from internal/metrics by "make generate-docs". Do not edit. -->

# Metrics

This page is generated from the code by ` + "`make generate-docs`. Every process serves its own `/metrics`" + `, with no key.
Series with a fixed set of labels exist from the start, at zero. A *request* is one choice of one prompt. On a worker it is only
that worker's *leg*: the prefill or the decode half. A latency therefore differs by role, so select one role before you sum it.
`

const bucketsHead = `
## Buckets

A quantile that falls in the +Inf bucket reads as the highest finite edge, so a low top edge would hide slow requests.
Each latency histogram therefore has all of vLLM's edges for its name, and more that reach past four hours.
Each is also a native histogram with 9% buckets. Prometheus drops the classic series of a histogram that it scrapes as native,
unless ` + "`always_scrape_classic_histograms` is set. The edges for token counts end at `--max-model-len`" + `, here 4096.

| Histograms | Edges |
|---|---|
`

// anyValue stands for the value of a label that depends on the deployment.
const anyValue = "?"

// linked is a connector with one link, since baton_kv_links has no series until then.
type linked struct{ kvconnector.Connector }

func (linked) Connectors() []string {
	return []string{kvconnector.NCCL, kvconnector.SHM, kvconnector.ZMQ}
}

func (linked) Status() kvconnector.Status {
	return kvconnector.Status{Links: []kvconnector.Link{{Peer: anyValue, Connector: anyValue, Transport: anyValue}}}
}

// gpuAtZero gives every reading of a GPU.
type gpuAtZero struct{ GPUGauges }

func (g gpuAtZero) Collect(out chan<- prometheus.Metric) {
	descs := make(chan *prometheus.Desc)
	go func() { g.Describe(descs); close(descs) }()
	for desc := range descs {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, 0)
	}
}

var exporters = []struct {
	title, note string
	register    func(*prometheus.Registry)
}{
	{"Every process", "The Go client's `go_*` and `process_*` series are exported too.", func(r *prometheus.Registry) {
		r.MustRegister(NewRegistry())
		CountResponses(r, http.NotFoundHandler())
		WatchRequestMemory(r, func() int { return 0 })
		CountSchemaOmissions(r)
	}},
	{"Workers", "The `vllm:` series have vLLM's names and labels. An aborted request counts in each latency whose end it reached.\n" +
		"On a prefill worker a request ends at its first token, so there are no samples of ITL or TPOT.\n" +
		"On a decode worker, TTFT is the time to the client's second token.", func(r *prometheus.Registry) {
		NewWorker(r, WorkerInfo{ModelName: anyValue, MaxModelLen: 4096})
		NewTransfers(r, linked{})
		NewFetches(r)
		WatchKVEvents(r, func() uint64 { return 0 })
		WatchRoleAndState(r, discovery.RoleNames(), func() (string, bool, bool) { return "", false, false })
	}},
	{"Workers with KV tiers", "These need `--kv-offloading-size` or `--kv-offloading-dir`. See [Reusing KV](../kv-cache.md).", func(r *prometheus.Registry) {
		WatchTiers(r, func() []Tier { return []Tier{{Name: "host"}, {Name: "disk"}} })
	}},
	{"Workers that speculate", "These need `--speculative-config`, and have vLLM's names. See [Speculative decoding](../speculation.md#metrics).", func(r *prometheus.Registry) {
		NewSpeculation(r, anyValue, 1)
	}},
	{"Workers on a GPU", "The gauges come from NVML. A reading that the GPU does not give is left out.", func(r *prometheus.Registry) {
		OfRank(r, 0).MustRegister(gpuAtZero{NewGPUGauges(anyValue)})
		RegisterGPUFallback(r, anyValue, func() int64 { return 0 })
	}},
	{"The proxy", "Its latencies are those that clients see.", func(r *prometheus.Registry) {
		NewProxy(r, discovery.RoleNames()...)
		WatchKVIndex(r, func() (int, int, uint64) { return 0, 0, 0 })
	}},
	{"A proxy with vLLM workers", "These need `--backend vllm-nixl` or `vllm-mooncake`.", func(r *prometheus.Registry) { NewPools(r) }},
	{"A proxy that watches Kubernetes", "These need `--discover kubernetes`.", func(r *prometheus.Registry) {
		series := NewKubernetes()
		r.MustRegister(series.Up, series.Failures)
	}},
}

// labelsOf lists a family's labels, with the values of each that has a fixed choice of them.
func labelsOf(family *dto.MetricFamily) string {
	var labels []string
	for i, label := range family.GetMetric()[0].GetLabel() {
		var values []string
		for _, metric := range family.GetMetric() {
			values = append(values, metric.GetLabel()[i].GetValue())
		}
		text := "`" + label.GetName() + "`"
		if choices := slices.Compact(slices.Sorted(slices.Values(values))); len(choices) > 1 {
			text += " (" + strings.Join(choices, ", ") + ")"
		}
		labels = append(labels, text)
	}
	return strings.Join(labels, ", ")
}

func TestReferenceIsFresh(t *testing.T) {
	text, flags := referenceHead, regexp.MustCompile(`--[a-z-]+`)
	var edgeSets []string
	histograms := map[string][]string{}
	for _, exporter := range exporters {
		registry := prometheus.NewRegistry()
		exporter.register(registry)
		families, err := registry.Gather()
		assert.NilError(t, err)
		text += "\n## " + exporter.title + "\n\n" + exporter.note + "\n\n| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n"
		for _, family := range families {
			name := family.GetName()
			if strings.HasPrefix(name, "go_") || strings.HasPrefix(name, "process_") {
				continue
			}
			text += fmt.Sprintf("| `%s` | %s | %s | %s |\n",
				name, strings.ToLower(family.GetType().String()), labelsOf(family), flags.ReplaceAllString(family.GetHelp(), "`$0`"))
			if histogram := family.GetMetric()[0].GetHistogram(); histogram != nil {
				edges := strings.Trim(fmt.Sprint(edgesOf(histogram)), "[]")
				if histograms[edges] == nil {
					edgeSets = append(edgeSets, edges)
				}
				histograms[edges] = append(histograms[edges], name)
			}
		}
	}
	text += bucketsHead
	for _, edges := range edgeSets {
		text += fmt.Sprintf("| `%s` | %s |\n", strings.Join(histograms[edges], "`, `"), edges)
	}
	page, err := filepath.Abs("../../docs/reference/metrics.md")
	assert.NilError(t, err)
	golden.Assert(t, text, page, "run make generate-docs")
}
