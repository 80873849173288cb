package metrics

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// RegisterGPUFallback exports the count of one kind, which the device keeps.
func RegisterGPUFallback(registry prometheus.Registerer, kind string, count func() int64) {
	promauto.With(registry).NewCounterFunc(prometheus.CounterOpts{
		Name: "baton_gpu_fallbacks_total", Help: "Times that the GPU fell back to a slower path. " +
			"graph_capture counts steps whose CUDA graph could not be captured; the worker tries again later. " +
			"cublaslt is 1 if that library is missing or failed its check, which makes long prompts slower.",
		ConstLabels: prometheus.Labels{"kind": kind},
	}, func() float64 { return float64(count()) })
}

// OfRank labels a GPU's series with the rank that uses it.
func OfRank(registry prometheus.Registerer, rank int) prometheus.Registerer {
	return prometheus.WrapRegistererWith(prometheus.Labels{"rank": strconv.Itoa(rank)}, registry)
}

// GPUGauges describes the readings of one GPU, which come from NVML.
type GPUGauges struct {
	MemoryUsed, MemoryTotal, Utilization, Power, Temperature *prometheus.Desc
}

// NewGPUGauges returns the descriptions for the GPU with this UUID.
func NewGPUGauges(uuid string) GPUGauges {
	gauge := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc("baton_gpu_"+name, help, nil, prometheus.Labels{"gpu": uuid})
	}
	return GPUGauges{
		MemoryUsed:  gauge("memory_used_bytes", "GPU memory that any process or the driver has taken."),
		MemoryTotal: gauge("memory_total_bytes", "All of the GPU's memory."),
		Utilization: gauge("utilization_ratio", "Share of the driver's last sampling period in which a kernel ran, from 0 to 1."),
		Power:       gauge("power_watts", "Power that the GPU and its memory draw."),
		Temperature: gauge("temperature_celsius", "Temperature of the GPU's die."),
	}
}

// Describe is the method of prometheus.Collector.
func (g GPUGauges) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{g.MemoryUsed, g.MemoryTotal, g.Utilization, g.Power, g.Temperature} {
		out <- desc
	}
}
