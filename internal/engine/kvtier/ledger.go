package kvtier

import (
	"sync/atomic"
	"time"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/metrics"
)

// ledger counts what happens in one tier, and tells the observer.
type ledger struct {
	medium   blockname.Medium
	observer blockname.Observer

	stored, loaded, evicted, damaged, skipped, failures atomic.Int64
}

// report is called under the tier's lock, which keeps the changes in order.
func (l *ledger) report(block blockname.Block, removed bool) {
	if l.observer != nil {
		l.observer(blockname.Change{Block: block, Medium: l.medium, Removed: removed})
	}
}

// Stats describes each tier.
func (t *Tiers) Stats() []metrics.Tier {
	stats := make([]metrics.Tier, len(t.tiers))
	for i, tier := range t.tiers {
		blocks, bytes, limit := tier.usage()
		stats[i] = metrics.Tier{
			Name: tier.medium.String(), Blocks: blocks, Bytes: bytes, LimitBytes: limit, ReadCost: tier.cost.estimate(time.Now()),
			Stored: tier.stored.Load(), Loaded: tier.loaded.Load(), Evicted: tier.evicted.Load(),
			Damaged: tier.damaged.Load(), Skipped: tier.skipped.Load(), Failures: tier.failures.Load(),
		}
	}
	return stats
}
