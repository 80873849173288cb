package metrics

import "time"

// Tier is the state of one KV tier. The counts from Stored on only rise.
type Tier struct {
	Name              string
	Blocks            int
	Bytes, LimitBytes int64
	ReadCost          time.Duration

	Stored, Loaded, Evicted, Damaged, Skipped, Failures int64
}
