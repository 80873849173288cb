package kubediscovery

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/baton-serving/baton/internal/metrics"
)

// reminder is how often an outage that goes on is logged again.
const reminder = time.Minute

// contact logs and counts the calls to the API server that fail.
type contact struct {
	log    *slog.Logger
	series metrics.Kubernetes

	mu sync.Mutex
	// lostAt and loggedAt are zero unless the last call failed.
	lostAt, loggedAt time.Time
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
	c.series.Up.Set(0)
	c.series.Failures.Inc()
}

func (c *contact) made() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.lostAt.IsZero() {
		c.log.Info("watching pods again", "after", time.Since(c.lostAt).Round(time.Millisecond))
	}
	c.lostAt, c.loggedAt = time.Time{}, time.Time{}
	c.series.Up.Set(1)
}
