// Package awake has a timer for deadlines on peers. It counts only the time for
// which this process runs, so that a pause of the process itself (SIGSTOP, a
// suspended virtual machine) is not taken for the silence of another.
package awake

import (
	"sync"
	"time"
)

// steps is how many parts a timeout is counted in. A pause of any length uses up one.
const steps = 16

// Timer is like the result of time.AfterFunc. It is safe for concurrent use.
type Timer struct {
	mu   sync.Mutex
	step *time.Timer
	// left counts the steps still to go, each of the given length. It is 0 if the timer is stopped.
	left   int
	length time.Duration
}

// AfterFunc calls expired on a goroutine of its own once the process has run for timeout.
func AfterFunc(timeout time.Duration, expired func()) *Timer {
	t := &Timer{left: steps, length: timeout / steps}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.step = time.AfterFunc(t.length, func() {
		if t.advance() {
			expired()
		}
	})
	return t
}

// advance reports whether the step that has just passed was the last.
func (t *Timer) advance() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.left == 0 {
		return false
	}
	t.left--
	if t.left > 0 {
		t.step.Reset(t.length)
	}
	return t.left == 0
}

// Restart begins the whole timeout again, even if the timer has expired or been stopped.
func (t *Timer) Restart() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.left = steps
	t.step.Reset(t.length)
}

// Stop keeps the timer from expiring, if it has not yet.
func (t *Timer) Stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.left = 0
	t.step.Stop()
}
