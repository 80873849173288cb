package simulate

import "time"

// channel carries one copy at a time, in the order that they were asked for.
type channel struct {
	// free is when those will have passed.
	free time.Duration
}

// wait is how long it would be until a copy that takes so long had passed.
func (c *channel) wait(now, takes time.Duration) time.Duration { return max(c.free-now, 0) + takes }

// book returns when it will have passed.
func (c *channel) book(now, takes time.Duration) time.Duration {
	c.free = now + c.wait(now, takes)
	return c.free
}

// wireTime is what so many bytes take at one end. KV goes from rank to rank, so all of a worker's links carry it.
func (w *worker) wireTime(bytes float64) time.Duration {
	if w.hardware.LinkBytesPerSecond == 0 {
		return 0
	}
	return duration(bytes / (w.hardware.LinkBytesPerSecond * float64(w.hardware.Ranks)))
}

// transferBytes is the size of the KV of so many tokens, with the recurrent state after them.
func (w *worker) transferBytes(tokens int) float64 {
	return float64(tokens+w.hardware.StateTokens) * w.hardware.KVBytesPerToken
}

// receive books both ends' links for a transfer of so many tokens, and returns when it will have passed.
func (w *worker) receive(from *worker, tokens int) time.Duration {
	now, bytes := w.cluster.now, w.transferBytes(tokens)
	return max(from.link.book(now, from.wireTime(bytes)), w.link.book(now, w.wireTime(bytes)))
}

// receiveWait is how long that would take.
func (w *worker) receiveWait(from *worker, tokens int) time.Duration {
	now, bytes := w.cluster.now, w.transferBytes(tokens)
	return max(from.link.wait(now, from.wireTime(bytes)), w.link.wait(now, w.wireTime(bytes)))
}
