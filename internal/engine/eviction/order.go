// Package eviction decides which cached KV goes next, for the pool and for each tier under it.
//
// The policy is LRU for as long as LRU does well. LRU fails when blocks come back only just
// after it has evicted them, as when conversations take turns. So the policy measures how long
// blocks take to come back, evicted ones included, and works out whether keeping some for longer
// would hit more. If so, it protects blocks up to that age, and makes room among the newest that
// have never been reused. Either way, the end of a prefix goes before its start.
//
// Time is counted in uses of blocks, so the same calls give the same victims. Every call takes
// constant time for each block, on average. An Order is used by one goroutine.
package eviction

import (
	"encoding/binary"
	"slices"

	"github.com/baton-serving/baton/internal/blockname"
)

// Use is the end of one sequence's use of an item.
type Use struct {
	// Slot is the caller's number for the item. Slots are small, as they index an array.
	Slot int32
	// Reused says that the item had been in the cache before this use.
	Reused bool
}

// Order holds the items that may be evicted.
type Order struct {
	history *history
	// byUse has every item, the longest unused first. unproven has those that
	// have never been reused, the newest last.
	byUse, unproven list
	usedAt          []int64
}

// New returns an empty order for a cache that holds about so many blocks.
func New(blocks int) *Order { return &Order{history: newHistory(blocks)} }

// Len counts the items.
func (o *Order) Len() int { return o.byUse.len }

// Observe notes a use of a block, whether or not the cache has it.
func (o *Order) Observe(name blockname.Name) { o.history.observe(binary.LittleEndian.Uint64(name[:])) }

// Add makes items evictable, or renews them. They are those of one sequence, from its start.
func (o *Order) Add(uses ...Use) {
	for _, use := range slices.Backward(uses) {
		o.Remove(use.Slot)
		o.byUse.push(use.Slot)
		o.usedAt = grown(o.usedAt, int(use.Slot))
		o.usedAt[use.Slot] = o.history.now
	}
	for _, use := range uses {
		if !use.Reused {
			o.unproven.push(use.Slot)
		}
	}
}

// Remove takes an item out, if it is in.
func (o *Order) Remove(slot int32) {
	o.byUse.remove(slot)
	o.unproven.remove(slot)
}

// Victim returns the item to evict from an order that is not empty, and leaves it in.
// blocks is how many blocks the items hold, which is the room that the policy has to work with.
func (o *Order) Victim(blocks int) int32 {
	o.history.noteRoom(blocks)
	oldest := o.byUse.first()
	if o.unproven.len == 0 || o.history.now-o.usedAt[oldest] >= o.history.protection {
		return oldest
	}
	return o.unproven.last()
}

// grown returns items, made long enough to have the index.
func grown[T any](items []T, index int) []T {
	if index < len(items) {
		return items
	}
	return append(items, make([]T, index+1-len(items))...)
}
