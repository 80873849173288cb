package responses

import (
	"container/list"
	"sync"
)

// cacheBytes bounds the cache. docs/api.md states it.
const cacheBytes = 32 << 20

// itemCache has the output items that were used last, by id. Ids are random,
// so only the client that was sent an item can refer to it.
type itemCache struct {
	mu    sync.Mutex
	byID  map[string]*list.Element
	byAge list.List // of item, the oldest first
	bytes int
}

func (c *itemCache) put(it item) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byID == nil {
		c.byID = map[string]*list.Element{}
	}
	c.byID[it.id] = c.byAge.PushBack(it)
	c.bytes += it.bytes()
	for c.bytes > cacheBytes {
		oldest := c.byAge.Remove(c.byAge.Front()).(item)
		delete(c.byID, oldest.id)
		c.bytes -= oldest.bytes()
	}
}

func (c *itemCache) get(id string) (item, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry, found := c.byID[id]
	if !found {
		return item{}, false
	}
	c.byAge.MoveToBack(entry)
	return entry.Value.(item), true
}
