package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Pools holds the series of a proxy that has a pool of vLLM workers.
type Pools struct {
	requests *prometheus.CounterVec
	workers  *prometheus.GaugeVec
	unsplit  prometheus.Counter
}

// NewPools registers the series.
func NewPools(registry prometheus.Registerer) *Pools {
	with := promauto.With(registry)
	return &Pools{
		requests: counterBy(with, "baton_proxy_pool_requests_total", "Completions and chats given to each pool.", "pool", "vllm", "baton"),
		workers:  gaugeBy(with, "baton_proxy_vllm_workers", "vLLM workers that are ready.", "role", "prefill", "decode", "both"),
		unsplit:  counter(with, "baton_proxy_vllm_unsplit_requests_total", "Requests of a kind that vLLM cannot hand off."),
	}
}

// Assigned counts a request that was given to a pool.
func (p *Pools) Assigned(pool string) { p.requests.WithLabelValues(pool).Inc() }

// SetVLLMWorkers records how many vLLM workers of a role are ready.
func (p *Pools) SetVLLMWorkers(role string, ready int) {
	p.workers.WithLabelValues(role).Set(float64(ready))
}

// Unsplit counts a request that one vLLM worker must serve whole.
func (p *Pools) Unsplit() { p.unsplit.Inc() }
