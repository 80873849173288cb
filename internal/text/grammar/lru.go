package grammar

import (
	"container/list"
	"crypto/sha256"
	"sync"

	"golang.org/x/sync/singleflight"
)

type digest = [sha256.Size]byte

// entryBytes is what an lru takes for each value.
const entryBytes = 200

// lru keeps the most recently used values whose weights add up to capacity. It
// keeps the newest whatever that weighs, so that its users share it.
type lru[V any] struct {
	capacity int
	making   singleflight.Group

	mu      sync.Mutex
	weight  int
	order   list.List
	entries map[digest]*list.Element
}

type lruEntry[V any] struct {
	key    digest
	value  V
	weight int
}

func newLRU[V any](capacity int) *lru[V] {
	return &lru[V]{capacity: capacity, entries: map[digest]*list.Element{}}
}

// load returns key's value, and builds it if it is missing. Callers that miss
// together wait for one build: a list of prompts brings thousands at once.
func (c *lru[V]) load(key digest, build func() (value V, weight int, err error)) (V, error) {
	if value, found := c.get(key); found {
		return value, nil
	}
	made, err, _ := c.making.Do(string(key[:]), func() (any, error) {
		if value, found := c.get(key); found {
			return value, nil
		}
		value, weight, err := build()
		if err == nil {
			c.put(key, value, weight)
		}
		return value, err
	})
	return made.(V), err
}

func (c *lru[V]) get(key digest) (value V, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	element, found := c.entries[key]
	if !found {
		return value, false
	}
	c.order.MoveToFront(element)
	return element.Value.(lruEntry[V]).value, true
}

func (c *lru[V]) put(key digest, value V, weight int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[key] != nil {
		return
	}
	c.entries[key] = c.order.PushFront(lruEntry[V]{key, value, weight})
	c.weight += weight
	for c.weight > c.capacity && c.order.Len() > 1 {
		oldest := c.order.Remove(c.order.Back()).(lruEntry[V])
		delete(c.entries, oldest.key)
		c.weight -= oldest.weight
	}
}
