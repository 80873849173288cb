package discovery

import "time"

// StallLimit is how long a worker bears with an engine that is busy and finishes no layer.
const StallLimit = 60 * time.Second

// StallDetector tells a stuck engine from a slow or idle one by its progress
// counter.
type StallDetector struct {
	Limit    time.Duration
	progress uint64
	read     time.Time
	still    time.Duration
}

// Stuck takes a reading, at least once each Interval, and reports whether the
// engine has stalled. A long gap is a paused process, not a stall.
func (d *StallDetector) Stuck(progress uint64, busy bool, now time.Time) bool {
	d.still += min(now.Sub(d.read), 2*Interval)
	if !busy || progress != d.progress {
		d.still = 0
	}
	d.progress, d.read = progress, now
	return d.still > d.Limit
}
