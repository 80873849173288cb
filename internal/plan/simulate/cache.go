package simulate

import (
	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/cluster/defaults"
	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/engine/eviction"
	"github.com/baton-serving/baton/internal/plan/costmodel"
)

// maxTierBlocks is as many as a real tier keeps accounts of.
const maxTierBlocks = 1 << 23

// tier has the names of the blocks in host memory or on disk, and evicts them by the real policy.
type tier struct {
	medium blockname.Medium
	// workers can all read it.
	workers         []*worker
	secondsPerBlock float64
	reads           channel

	capacity int
	slots    []blockname.Name
	byName   map[blockname.Name]int32
	order    *eviction.Order
}

// newTier returns nil if not one block would fit.
func newTier(medium blockname.Medium, t costmodel.Tier, bytesPerToken float64) *tier {
	blockBytes := bytesPerToken * defaults.BlockSize
	blocks := t.GiB * (1 << 30) / blockBytes
	if !(blocks >= 1) {
		return nil
	}
	capacity := int(min(blocks, maxTierBlocks))
	return &tier{
		medium: medium, secondsPerBlock: blockBytes / (t.ReadGBps * 1e9),
		capacity: capacity, byName: map[blockname.Name]int32{}, order: eviction.New(capacity),
	}
}

// keep stores or renews the blocks of one sequence, which never evict each other.
func (t *tier) keep(names []blockname.Name) {
	for _, name := range names {
		if slot, found := t.byName[name]; found {
			t.order.Remove(slot)
		}
	}
	uses, reused := make([]eviction.Use, 0, len(names)), true
	for _, name := range names {
		t.order.Observe(name)
		slot, found := t.byName[name]
		reused = reused && found
		if !found {
			slot, found = t.store(name)
		}
		if found {
			uses = append(uses, eviction.Use{Slot: slot, Reused: reused})
		}
	}
	t.order.Add(uses...)
}

func (t *tier) store(name blockname.Name) (slot int32, stored bool) {
	switch {
	case len(t.slots) < t.capacity:
		slot, t.slots = int32(len(t.slots)), append(t.slots, name)
	case t.order.Len() > 0:
		slot = t.order.Victim(t.order.Len())
		t.order.Remove(slot)
		delete(t.byName, t.slots[slot])
		t.changed(t.slots[slot])
	default:
		return 0, false
	}
	t.slots[slot], t.byName[name] = name, slot
	t.changed(name)
	return slot, true
}

func (t *tier) changed(name blockname.Name) {
	for _, w := range t.workers {
		w.reportBlock(name, w.scheduler.Cached([]blockname.Name{name}) == 1)
	}
}

// addTier takes the quickest first. t may be nil.
func (w *worker) addTier(t *tier) {
	if t != nil {
		w.tiers, t.workers = append(w.tiers, t), append(t.workers, w)
		w.names = make([]blockname.Name, w.routed.PoolTokens/defaults.BlockSize)
	}
}

// tierOf returns the quickest of the worker's tiers that has a block, or nil.
func (w *worker) tierOf(name blockname.Name) *tier {
	for _, t := range w.tiers {
		if _, found := t.byName[name]; found {
			return t
		}
	}
	return nil
}

func (w *worker) inTiers(name blockname.Name) bool { return w.tierOf(name) != nil }

func (w *worker) poolChanged(change blockname.Change) {
	if w.tiers != nil {
		w.names[change.ID] = change.Prefix
	}
	w.reportBlock(change.Prefix, !change.Removed)
}

// copyDown takes no time, since real copies are made beside the steps.
func (w *worker) copyDown(ids []device.BlockID) {
	if w.tiers == nil {
		return
	}
	names := make([]blockname.Name, len(ids))
	for i, id := range ids {
		names[i] = w.names[id]
	}
	for _, t := range w.tiers {
		t.keep(names)
	}
}

// reportBlock tells the router's index where the worker has a block now.
func (w *worker) reportBlock(name blockname.Name, inPool bool) {
	place := blockname.Placement{Key: name.Key(), Medium: blockname.Nowhere}
	if inPool {
		place.Medium = blockname.Pool
	} else if t := w.tierOf(name); t != nil {
		place.Medium = t.medium
	}
	w.routed.Holder.Update([]blockname.Placement{place})
}
