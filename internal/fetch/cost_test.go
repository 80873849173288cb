package fetch

import (
	"testing"
	"time"
)

func TestAPeerIsPassedOverOnlyWhileItHasJustBeenSlow(t *testing.T) {
	var c costModel
	now := time.Unix(1e9, 0)
	expect := func(when string, runs int, want time.Duration) {
		t.Helper()
		if got := c.estimate(runs, now); got != want {
			t.Errorf("%s, %d runs are to take %v, want %v", when, runs, got, want)
		}
	}
	expect("at first", 10, 0)
	c.fetched(10, 3*time.Second, now)
	c.fetched(10, time.Second, now)
	expect("after two slow fetches", 10, 0)
	c.fetched(10, 2*time.Second, now)
	expect("after three", 10, time.Second)
	expect("after three", 5, time.Second/2)
	expect("after three", 100, time.Second)
	now = now.Add(sampleLife + 1)
	expect("later", 10, 0)

	for _, pause := range []time.Duration{minBackoff, 2 * minBackoff, 4 * minBackoff} {
		c.expired(now)
		c.expired(now)
		now = now.Add(pause - 1)
		expect("during a pause", 1, never)
		now = now.Add(1)
		expect("after a pause", 1, 0)
	}
	c.fetched(1, time.Millisecond, now)
	c.expired(now)
	now = now.Add(minBackoff)
	expect("after a good fetch and one short pause", 1, 0)
}
