package kvtier

import (
	"math"
	"sync"
	"time"
)

// These are assumed of a tier until it has been read.
const (
	hostBytesPerSecond = 5e9
	diskBytesPerSecond = 1e9
)

// cost is a moving average of the time that a read takes. While nothing is read, it
// returns to the assumed time, or a tier that was slow once would never be tried again.
type cost struct {
	mu               sync.Mutex
	assumed, average float64
	measuredAt       time.Time
}

func newCost(blockBytes int64, bytesPerSecond float64) *cost {
	assumed := float64(blockBytes) / bytesPerSecond * float64(time.Second)
	return &cost{assumed: assumed, average: assumed}
}

func (c *cost) estimate(now time.Time) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Duration(c.estimateLocked(now))
}

func (c *cost) estimateLocked(now time.Time) float64 {
	const halfLife = 10 * time.Second
	return c.assumed + (c.average-c.assumed)*math.Exp2(-float64(now.Sub(c.measuredAt))/float64(halfLife))
}

// observe takes in a read. One that did not finish would have taken at least as long.
func (c *cost) observe(began, ended time.Time, finished bool) {
	const weight = 1.0 / 16
	c.mu.Lock()
	defer c.mu.Unlock()
	took, before := float64(ended.Sub(began)), c.estimateLocked(ended)
	if finished || took > before {
		c.average, c.measuredAt = before+(took-before)*weight, ended
	}
}
