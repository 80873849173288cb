package cuda

import (
	"container/list"
	"sync"
	"time"
)

// copies is shared by the whole process, since connectors open a GPU for themselves.
var copies copiesUnderWay

// copiesUnderWay has the times at which unfinished copies began, the earliest first.
type copiesUnderWay struct {
	mu    sync.Mutex
	began list.List
}

func (c *copiesUnderWay) begin() (end func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry := c.began.PushBack(time.Now())
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.began.Remove(entry)
	}
}

// OldestCopy returns when the oldest unfinished copy or checksum on any of this process's GPUs began, or
// the zero time if there is none. These wait for no peer, so one that does not end means that a GPU has hung.
func OldestCopy() time.Time {
	copies.mu.Lock()
	defer copies.mu.Unlock()
	if oldest := copies.began.Front(); oldest != nil {
		return oldest.Value.(time.Time)
	}
	return time.Time{}
}
