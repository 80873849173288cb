package awake

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// A fake clock cannot pause a process. The e2e tests do that with SIGSTOP.
func TestATimerExpiresOnceUnlessItIsStoppedOrRestarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var expired atomic.Int64
		timer := AfterFunc(8*time.Second, func() { expired.Add(1) })
		expectAfter := func(seconds time.Duration, want int64) {
			t.Helper()
			time.Sleep(seconds * time.Second)
			synctest.Wait()
			if got := expired.Load(); got != want {
				t.Fatalf("it has expired %d times, want %d", got, want)
			}
		}
		expectAfter(7, 0)
		timer.Restart()
		expectAfter(7, 0)
		expectAfter(1, 1)
		expectAfter(60, 1)
		timer.Restart()
		expectAfter(7, 1)
		timer.Stop()
		expectAfter(60, 1)
	})
}
