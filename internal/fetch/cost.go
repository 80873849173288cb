package fetch

import (
	"math"
	"time"
)

const (
	// It takes samples slow fetches in a row to pass a peer over, and they count for sampleLife.
	samples    = 3
	sampleLife = 10 * time.Second
	// After a fetch that ran out of time a peer is left alone, for twice as long each time in a row.
	minBackoff, maxBackoff = time.Second, 5 * time.Minute
	never                  = time.Duration(math.MaxInt64)
)

// costModel is what fetches have shown of one peer. It errs towards fetching, since only
// a fetch can correct it.
type costModel struct {
	last    [samples]sample
	backoff time.Duration
	retryAt time.Time
}

type sample struct {
	runs int
	took time.Duration
	at   time.Time
}

// estimate is the least time that the last fetches allow for one of so many runs. However a
// sample's time was divided between latency and bytes, more runs take no less, and fewer no less each.
func (c *costModel) estimate(runs int, now time.Time) time.Duration {
	if now.Before(c.retryAt) {
		return never
	}
	least := never
	for _, s := range c.last {
		if now.Sub(s.at) > sampleLife {
			return 0
		}
		least = min(least, s.took*time.Duration(min(runs, s.runs))/time.Duration(s.runs))
	}
	return least
}

func (c *costModel) fetched(runs int, took time.Duration, now time.Time) {
	copy(c.last[1:], c.last[:])
	c.last[0], c.backoff = sample{runs, took, now}, 0
}

// expired takes the many fetches that one stall ends as one.
func (c *costModel) expired(now time.Time) {
	if !now.Before(c.retryAt) {
		c.backoff = min(max(minBackoff, 2*c.backoff), maxBackoff)
		c.retryAt = now.Add(c.backoff)
	}
}
