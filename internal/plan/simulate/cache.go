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

// stateGroup follows the one group of layers that a simulated pool has.
const stateGroup = 1

// tier has the names of the blocks in host memory or on disk, and evicts them by the real policy.
type tier struct {
	medium blockname.Medium
	// workers can all read it.
	workers         []*worker
	secondsPerBlock float64
	reads           channel

	capacity int
	slots    []blockname.Block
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
func (t *tier) keep(blocks []blockname.Block) {
	for _, block := range blocks {
		if slot, found := t.byName[block.Name()]; found {
			t.order.Remove(slot)
		}
	}
	uses, reused := make([]eviction.Use, 0, len(blocks)), true
	for _, block := range blocks {
		name := block.Name()
		t.order.Observe(name)
		slot, found := t.byName[name]
		reused = reused && found
		if !found {
			slot, found = t.store(block)
		}
		if found {
			uses = append(uses, eviction.Use{Slot: slot, Reused: reused})
		}
	}
	t.order.Add(uses...)
}

func (t *tier) store(block blockname.Block) (slot int32, stored bool) {
	switch {
	case len(t.slots) < t.capacity:
		slot, t.slots = int32(len(t.slots)), append(t.slots, block)
	case t.order.Len() > 0:
		slot = t.order.Victim(t.order.Len())
		t.order.Remove(slot)
		delete(t.byName, t.slots[slot].Name())
		t.changed(t.slots[slot])
	default:
		return 0, false
	}
	t.slots[slot], t.byName[block.Name()] = block, slot
	t.changed(block)
	return slot, true
}

func (t *tier) changed(block blockname.Block) {
	for _, w := range t.workers {
		w.reportBlock(block, w.inPool[block.Name()])
	}
}

// addTier takes the quickest first. t may be nil.
func (w *worker) addTier(t *tier) {
	if t != nil {
		w.tiers, t.workers = append(w.tiers, t), append(t.workers, w)
		w.contents, w.inPool = make([]blockname.Block, w.hardware.PoolTokens/defaults.BlockSize), map[blockname.Name]bool{}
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
	if change.Removed {
		delete(w.inPool, change.Name())
	} else if w.tiers != nil {
		w.contents[change.ID], w.inPool[change.Name()] = change.Block, true
	}
	w.reportBlock(change.Block, !change.Removed)
}

// copyDown takes no time, since real copies are made beside the steps.
func (w *worker) copyDown(ids []device.BlockID) {
	if w.tiers == nil {
		return
	}
	blocks := make([]blockname.Block, len(ids))
	for i, id := range ids {
		blocks[i] = w.contents[id]
	}
	for _, t := range w.tiers {
		t.keep(blocks)
	}
}

// reportBlock tells the router's index where the worker has a block now. The last block of a snapshot stands for all.
func (w *worker) reportBlock(block blockname.Block, inPool bool) {
	place := blockname.Placement{Key: block.Prefix.Key(), Medium: blockname.Nowhere}
	if block.Group == stateGroup {
		if block.Index < w.hardware.StateTokens/defaults.BlockSize-1 {
			return
		}
		place.Key = place.Key.Within(blockname.StateWindow)
	}
	if inPool {
		place.Medium = blockname.Pool
	} else if t := w.tierOf(block.Name()); t != nil {
		place.Medium = t.medium
	}
	w.routed.Holder.Update([]blockname.Placement{place})
}
