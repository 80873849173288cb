package nvml

import (
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/prometheus/client_golang/prometheus"
)

// Describe implements prometheus.Collector.
func (g *GPU) Describe(out chan<- *prometheus.Desc) { g.gauges.Describe(out) }

// Collect implements prometheus.Collector. A reading that the GPU does not give
// is left out. So are all if NVML hangs, since that is when the worker's other
// series are needed most; and then one thread waits for it, not one per scrape.
func (g *GPU) Collect(out chan<- prometheus.Metric) {
	select {
	case result := <-g.scrapes.DoChan("", func() (any, error) { return g.read(), nil }):
		for _, reading := range result.Val.([]prometheus.Metric) {
			out <- reading
		}
	case <-time.After(patience):
	}
}

func (g *GPU) read() (readings []prometheus.Metric) {
	add := func(desc *prometheus.Desc, value float64) {
		readings = append(readings, prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value))
	}
	l := g.library
	if memory, err := get(l, "nvmlDeviceGetMemoryInfo", g.device.GetMemoryInfo); err == nil {
		add(g.gauges.MemoryUsed, float64(memory.Used))
		add(g.gauges.MemoryTotal, float64(memory.Total))
	}
	if percent, err := get(l, "nvmlDeviceGetUtilizationRates", g.device.GetUtilizationRates); err == nil {
		add(g.gauges.Utilization, float64(percent.Gpu)/100)
	}
	if milliwatts, err := get(l, "nvmlDeviceGetPowerUsage", g.board.GetPowerUsage); err == nil {
		add(g.gauges.Power, float64(milliwatts)/1000)
	}
	// Its successor, nvmlDeviceGetTemperatureV, is missing from drivers that Baton runs on.
	if celsius, err := get(l, "nvmlDeviceGetTemperature", func() (uint32, nvml.Return) {
		return g.board.GetTemperature(nvml.TEMPERATURE_GPU)
	}); err == nil {
		add(g.gauges.Temperature, float64(celsius))
	}
	return readings
}
