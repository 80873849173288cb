package metrics

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/kvconnector"
)

// latenciesOf gathers every histogram of seconds after one request in which
// each phase took delay.
func latenciesOf(t *testing.T, delay time.Duration) map[string]*dto.Histogram {
	t.Helper()
	registry := prometheus.NewRegistry()
	worker := NewWorker(registry, WorkerInfo{ModelName: "m", MaxModelLen: 2048, Blocks: 8, BlockSize: 16})
	proxy, transfers := NewProxy(registry), NewTransfers(registry, nil)
	start := time.Unix(1, 0)
	onWorker, onProxy := Timeline{Arrived: start, Scheduled: start.Add(delay)}, Timeline{Arrived: start}
	for _, at := range []time.Duration{2 * delay, 3 * delay} {
		worker.Token(&onWorker, start.Add(at))
		proxy.Token(&onProxy, start.Add(at))
	}
	worker.Finished(&onWorker, request.FinishStop, start.Add(3*delay))
	proxy.Finished(&onProxy, request.FinishStop, start.Add(3*delay))
	worker.LoadEnded(true, LoadOK, delay)
	transfers.Opened()
	transfers.Ended(kvconnector.Report{Outcome: kvconnector.OK, Connector: kvconnector.ZMQ, Duration: delay})

	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	found := map[string]*dto.Histogram{}
	for _, family := range families {
		if strings.HasSuffix(family.GetName(), "_seconds") {
			found[family.GetName()] = family.GetMetric()[0].GetHistogram()
		}
	}
	return found
}

func edgesOf(histogram *dto.Histogram) (edges []float64) {
	for _, bucket := range histogram.GetBucket() {
		edges = append(edges, bucket.GetUpperBound())
	}
	return edges
}

// expected gives each histogram's sample as a number of delays, and vLLM's edges for it.
var expected = func() map[string]struct {
	delays float64
	vllm   []float64
} {
	request := []float64{0.3, 0.5, 0.8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60, 120, 240, 480, 960, 1920, 7680}
	first := []float64{0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80, 160, 640, 2560}
	gap := []float64{0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80}
	return map[string]struct {
		delays float64
		vllm   []float64
	}{
		"vllm:e2e_request_latency_seconds":                  {3, request},
		"vllm:request_queue_time_seconds":                   {1, request},
		"vllm:request_inference_time_seconds":               {2, request},
		"vllm:request_prefill_time_seconds":                 {1, request},
		"vllm:request_decode_time_seconds":                  {1, request},
		"vllm:time_to_first_token_seconds":                  {2, first},
		"vllm:inter_token_latency_seconds":                  {1, gap},
		"vllm:request_time_per_output_token_seconds":        {1, gap},
		"baton_kv_load_seconds":                             {1, nil},
		"baton_kv_transfer_seconds":                         {1, nil},
		"baton_proxy_e2e_request_latency_seconds":           {3, request},
		"baton_proxy_time_to_first_token_seconds":           {2, first},
		"baton_proxy_inter_token_latency_seconds":           {1, gap},
		"baton_proxy_request_time_per_output_token_seconds": {1, gap},
	}
}()

func TestEveryLatencyHasThePromisedEdges(t *testing.T) {
	found := latenciesOf(t, time.Second)
	if len(found) != len(expected) {
		t.Errorf("%d latency histograms, want %d", len(found), len(expected))
	}
	for name, want := range expected {
		edges := edgesOf(found[name])
		for _, edge := range append([]float64{0.001, 120, 240, 480, 960, 1920, 3840, 7680}, want.vllm...) {
			if !slices.Contains(edges, edge) {
				t.Errorf("%s lacks the edge %v", name, edge)
			}
		}
		if short, ok := strings.CutPrefix(name, "baton_proxy_"); ok && !slices.Equal(edges, edgesOf(found["vllm:"+short])) {
			t.Errorf("%s has other edges than the workers'", name)
		}
	}
}

func TestKnownDelaysLandInTheRightFiniteBucket(t *testing.T) {
	for _, delay := range []time.Duration{5 * time.Millisecond, 700 * time.Millisecond, 90 * time.Second, 4000 * time.Second} {
		for name, histogram := range latenciesOf(t, delay) {
			want := (time.Duration(expected[name].delays) * delay).Seconds()
			if histogram.GetSampleCount() != 1 || histogram.GetSampleSum() != want {
				t.Errorf("%s after %v: %d samples that sum to %v, want one of %v", name, delay, histogram.GetSampleCount(), histogram.GetSampleSum(), want)
			}
			counted := slices.IndexFunc(histogram.GetBucket(), func(b *dto.Bucket) bool { return b.GetCumulativeCount() == 1 })
			if right, _ := slices.BinarySearch(edgesOf(histogram), want); counted != right {
				t.Errorf("%s put %v s in bucket %d, want %d", name, want, counted, right)
			}
			if len(histogram.GetPositiveDelta()) != 1 {
				t.Errorf("%s is not a native histogram too", name)
			}
		}
	}
}
