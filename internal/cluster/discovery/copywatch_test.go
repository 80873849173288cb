package discovery

import (
	"testing"
	"time"
)

func TestOnlyACopyThatNeverEndsIsAStall(t *testing.T) {
	start := time.Unix(1000, 0)
	none := func(time.Time) time.Time { return time.Time{} }
	quick := func(now time.Time) time.Time { return now.Add(-time.Millisecond) }
	slow := func(now time.Time) time.Time { return now.Truncate(StallLimit / 2).Add(-2 * slowCopy) }
	hung := func(time.Time) time.Time { return start }
	for name, c := range map[string]struct {
		oldest      func(now time.Time) time.Time
		advance     uint64
		busy, stuck bool
	}{
		"idle":                             {none, 0, false, false},
		"quick copies":                     {quick, 0, false, false},
		"one slow copy after another":      {slow, 0, false, false},
		"a hung copy with no step":         {hung, 0, false, true},
		"a hung copy beside steps":         {hung, 1, true, true},
		"a stuck step beside quick copies": {quick, 0, true, true},
	} {
		var watch CopyWatch
		detector, stuck := StallDetector{Limit: StallLimit}, false
		for i := range 2 * StallLimit / Interval {
			now := start.Add(i * Interval)
			count, busy := watch.Progress(uint64(i)*c.advance, c.busy, c.oldest(now), now)
			stuck = detector.Stuck(count, busy, now) || stuck
		}
		if stuck != c.stuck {
			t.Errorf("%s: stuck is %v", name, stuck)
		}
	}
}
