package nvml

import (
	"maps"
	"strings"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/prometheus/client_golang/prometheus"
)

func scrape(t *testing.T, gpu *GPU) map[string]float64 {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(gpu)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	values := map[string]float64{}
	for _, family := range families {
		metric := family.GetMetric()[0]
		if labels := metric.GetLabel(); len(labels) != 1 || labels[0].GetName() != "gpu" || labels[0].GetValue() != gpu.uuid {
			t.Errorf("%s has labels %v", family.GetName(), labels)
		}
		values[family.GetName()] = metric.GetGauge().GetValue()
	}
	return values
}

func TestMetricsAreInBaseUnitsAndUnsupportedOnesAreLeftOut(t *testing.T) {
	h := newHost(t, 2)
	gpu := h.watch(t, quiet)
	want := map[string]float64{
		"baton_gpu_memory_used_bytes": 1000, "baton_gpu_memory_total_bytes": 4000, "baton_gpu_utilization_ratio": 0.75,
		"baton_gpu_power_watts": 312.5, "baton_gpu_temperature_celsius": 61,
	}
	if got := scrape(t, gpu); !maps.Equal(got, want) {
		t.Errorf("metrics = %v, want %v", got, want)
	}
	h.gpus[0].GetPowerUsageFunc = returns[uint32](0, nvml.ERROR_NOT_SUPPORTED)
	delete(want, "baton_gpu_power_watts")
	if got := scrape(t, gpu); !maps.Equal(got, want) {
		t.Errorf("metrics = %v, want %v", got, want)
	}
}

func TestWatchNamesAnUnknownGPU(t *testing.T) {
	if _, err := newHost(t, 1).open(t).Watch("GPU-nowhere", quiet); err == nil || !strings.Contains(err.Error(), "GPU-nowhere") {
		t.Errorf("Watch = %v", err)
	}
}
