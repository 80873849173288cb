package history

import (
	"slices"
	"time"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/internal/load/measure"
)

// Latency sums up the last minute.
func (h *History) Latency(now time.Time) clusterapi.Latency {
	var firstToken, perToken, total measure.Sample
	h.mu.Lock()
	latency := clusterapi.Latency{WindowSeconds: windowSeconds, Requests: h.ended.countInWindow(now), Refused: h.refused.countInWindow(now)}
	for t := range h.ended.newestFirst {
		if !inWindow(endOf(t).Unix(), now) {
			continue
		}
		// One that no worker was asked for ends at once, and would make an outage look fast.
		latency.Sampled++
		if len(t.Attempts) > 0 {
			total = append(total, t.Seconds)
		}
		if t.OutputTokens > 0 {
			firstToken = append(firstToken, t.FirstTokenSeconds)
		}
		if t.OutputTokens > 1 {
			perToken = append(perToken, (t.Seconds-t.FirstTokenSeconds)/float64(t.OutputTokens-1))
		}
	}
	h.mu.Unlock()
	latency.FirstToken, latency.PerToken, latency.Total = quantiles(firstToken), quantiles(perToken), quantiles(total)
	return latency
}

func quantiles(sample measure.Sample) clusterapi.Quantiles {
	slices.Sort(sample)
	return clusterapi.Quantiles{P50: sample.Median(), P99: sample.Percentile(99)}
}
