package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Tier is the state of one KV tier. The counts from Stored on only rise.
type Tier struct {
	Name              string
	Blocks            int
	Bytes, LimitBytes int64
	ReadCost          time.Duration

	Stored, Loaded, Evicted, Damaged, Skipped, Failures int64
}

func tierDesc(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("baton_kv_tier_"+name, help, []string{"tier"}, nil)
}

var tierSeries = []struct {
	desc  *prometheus.Desc
	kind  prometheus.ValueType
	value func(Tier) float64
}{
	{tierDesc("blocks", "Blocks that this worker can find in the tier."), prometheus.GaugeValue, func(t Tier) float64 { return float64(t.Blocks) }},
	{tierDesc("used_bytes", "Room that is taken. On disk this counts the files of every worker that shares the folder, each at its full size."),
		prometheus.GaugeValue, func(t Tier) float64 { return float64(t.Bytes) }},
	{tierDesc("limit_bytes", "The tier's size."), prometheus.GaugeValue, func(t Tier) float64 { return float64(t.LimitBytes) }},
	{tierDesc("block_read_seconds", "The recent mean time to read a block, by which the worker chooses between loading and computing."),
		prometheus.GaugeValue, func(t Tier) float64 { return t.ReadCost.Seconds() }},
	{tierDesc("stored_blocks_total", "Blocks that this worker has copied to the tier."), prometheus.CounterValue, func(t Tier) float64 { return float64(t.Stored) }},
	{tierDesc("loaded_blocks_total", "Blocks that were read and passed their check."), prometheus.CounterValue, func(t Tier) float64 { return float64(t.Loaded) }},
	{tierDesc("evicted_blocks_total", "Blocks that were removed to make room, by any worker."), prometheus.CounterValue, func(t Tier) float64 { return float64(t.Evicted) }},
	{tierDesc("damaged_blocks_total", "Blocks that failed their check and were dropped. A file that cannot be read at all counts as one."),
		prometheus.CounterValue, func(t Tier) float64 { return float64(t.Damaged) }},
	{tierDesc("skipped_blocks_total", "Copies that were not made, because the tier was too slow, was failing, or was full of running requests' blocks."),
		prometheus.CounterValue, func(t Tier) float64 { return float64(t.Skipped) }},
	{tierDesc("errors_total", "Errors of the file system, such as a full disk."), prometheus.CounterValue, func(t Tier) float64 { return float64(t.Failures) }},
}

// WatchTiers registers the series of a worker's KV tiers.
func WatchTiers(registry prometheus.Registerer, read func() []Tier) {
	registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for _, tier := range read() {
			for _, series := range tierSeries {
				out <- prometheus.MustNewConstMetric(series.desc, series.kind, series.value(tier), tier.Name)
			}
		}
	}))
}
