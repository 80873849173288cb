package kubediscovery

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// reminder is how often an outage that goes on is logged again.
const reminder = time.Minute

// contact logs and counts the calls to the API server that fail.
type contact struct {
	log      *slog.Logger
	up       prometheus.Gauge
	failures prometheus.Counter

	mu sync.Mutex
	// lostAt and loggedAt are zero unless the last call failed.
	lostAt, loggedAt time.Time
}

func newContact(log *slog.Logger) *contact {
	return &contact{
		log: log,
		up: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "baton_proxy_kubernetes_up", Help: "1 while the proxy watches pods, and 0 while its list of workers may be stale.",
		}),
		failures: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "baton_proxy_kubernetes_failures_total", Help: "Calls to the Kubernetes API server that failed.",
		}),
	}
}

func (c *contact) lost(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if c.lostAt.IsZero() {
		c.lostAt = now
	}
	if now.Sub(c.loggedAt) >= reminder {
		c.loggedAt = now
		c.log.Warn("cannot watch pods; going on with the workers that are known", "error", err)
	}
	c.up.Set(0)
	c.failures.Inc()
}

func (c *contact) made() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.lostAt.IsZero() {
		c.log.Info("watching pods again", "after", time.Since(c.lostAt).Round(time.Millisecond))
	}
	c.lostAt, c.loggedAt = time.Time{}, time.Time{}
	c.up.Set(1)
}
