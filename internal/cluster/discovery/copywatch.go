package discovery

import (
	"sync"
	"time"
)

// slowCopy is far longer than a device needs for one copy of KV.
const slowCopy = time.Second

// CopyWatch makes a device copy that does not end look like a stuck engine, whether or not steps
// run beside it. Other copies do not count as progress, since they would hide a step that is stuck.
// It is safe for concurrent use.
type CopyWatch struct {
	mu sync.Mutex
	// slow is when the slow copy began, or zero. held is the engine's count when it was found.
	slow          time.Time
	held, changes uint64
}

// Progress takes the engine's reading, and the time at which the oldest unfinished copy began,
// which is zero if there is none. It returns the reading for a [StallDetector].
func (w *CopyWatch) Progress(count uint64, busy bool, oldest, now time.Time) (uint64, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if now.Sub(oldest) < slowCopy {
		oldest = time.Time{}
	}
	if !oldest.Equal(w.slow) {
		w.slow, w.held = oldest, count
		w.changes++
	}
	if w.slow.IsZero() {
		return count + w.changes, busy
	}
	return w.held + w.changes, true
}
