// Package kvpool owns the accounts of a worker's KV blocks: who holds each, and
// which complete ones can be found again by the tokens that they stand for. It
// never touches the KV itself. A Pool is used by one goroutine.
//
// Every block is in one state. It is held while it has references, cached if it
// has none but has a name, and otherwise free. The blocks of a snapshot of recurrent
// state are all in the same one.
package kvpool

import (
	"container/list"
	"fmt"
	"slices"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/engine/eviction"
)

// coldShare is the part of the pool, one in so many blocks, that cold blocks may take from warm ones.
const coldShare = 4

// Pool hands out blocks.
type Pool struct {
	blocks []block
	// free is a stack, so that memory that has been touched is used again first.
	free []device.BlockID
	// warm and cold hold the cached blocks. cold has the longest unused first.
	warm     *eviction.Order
	cold     list.List
	byName   index
	observe  blockname.Observer
	onCached func([]device.BlockID)
	// snapshots counts all of them, and cachedSnapshots has the longest unused first.
	snapshots       int
	cachedSnapshots list.List
	// cached and uses are Release's, and are kept so that it does not allocate.
	cached []device.BlockID
	uses   []eviction.Use
}

type block struct {
	references int32
	named      bool
	// reused says that a sequence has found the block by its name.
	reused  bool
	content blockname.Block
	// coldAt is the block's place in the cold list.
	coldAt *list.Element
	// snapshot is the one that a named block is part of, if any.
	snapshot *snapshot
}

// Counts are the blocks in each state. They add up to the pool.
type Counts struct{ Free, Cached, Held int }

// New returns a pool of size free blocks. observe, if not nil, is told of each block
// that gains or loses a name. onCached, if not nil, is told of the blocks that each
// Release leaves cached, in order, and must not keep the slice.
func New(size int, observe blockname.Observer, onCached func([]device.BlockID)) *Pool {
	p := &Pool{
		blocks: make([]block, size), free: make([]device.BlockID, size), warm: eviction.New(size),
		observe: observe, onCached: onCached,
	}
	p.byName = newIndex(p.blocks)
	for i := range p.free {
		p.free[i] = device.BlockID(size - 1 - i)
	}
	return p
}

// Counts returns the accounts.
func (p *Pool) Counts() Counts {
	return Counts{Free: len(p.free), Cached: p.warm.Len() + p.cold.Len(), Held: len(p.blocks) - p.available()}
}

func (p *Pool) available() int { return len(p.free) + p.warm.Len() + p.cold.Len() }

// Lookup finds a block by its name. It takes no reference, so the answer holds
// only until the pool next changes.
func (p *Pool) Lookup(name blockname.Name) (id device.BlockID, known bool) {
	return p.byName.lookup(name)
}

// HasRoom reports whether Take could be called fresh times after Share(shared).
func (p *Pool) HasRoom(shared []device.BlockID, fresh int) bool {
	for _, id := range shared {
		if p.blocks[id].references == 0 {
			fresh++
		}
	}
	return fresh <= p.available()
}

// Share takes a reference on each of the blocks that Lookup has found.
func (p *Pool) Share(ids []device.BlockID) {
	for _, id := range ids {
		p.hold(id)
		p.blocks[id].reused = true
	}
}

func (p *Pool) hold(id device.BlockID) {
	b := &p.blocks[id]
	p.warm.Remove(int32(id))
	if b.coldAt != nil {
		p.cold.Remove(b.coldAt)
		b.coldAt = nil
	}
	p.noteHeld(b.snapshot)
	b.references++
}

// Take returns a block to write, with one reference. The pool must have room for it.
func (p *Pool) Take() device.BlockID {
	if len(p.free) == 0 {
		id := p.nextEvicted()
		if p.blocks[id].snapshot == nil {
			p.unname(id)
			p.hold(id)
			return id
		}
		p.evictSnapshot(p.blocks[id].snapshot)
	}
	last := len(p.free) - 1
	id := p.free[last]
	p.free = p.free[:last]
	p.hold(id)
	return id
}

func (p *Pool) nextEvicted() device.BlockID {
	if p.warm.Len() == 0 || p.cold.Len() > len(p.blocks)/coldShare {
		return p.cold.Front().Value.(device.BlockID)
	}
	return device.BlockID(p.warm.Victim(p.warm.Len()))
}

// Publish lets Lookup find a held block, which must be complete and verified and is
// never written again. If another held block has the name, that one keeps it. A
// cached one is freed, as it could be evicted while this one is still in use.
func (p *Pool) Publish(id device.BlockID, content blockname.Block, origin blockname.Origin) {
	other, taken := p.byName.lookup(content.Name())
	if taken && p.blocks[other].references > 0 {
		return
	}
	if taken {
		p.hold(other)
		p.unname(other)
		p.Release(other)
	}
	p.blocks[id].named, p.blocks[id].content, p.blocks[id].reused = true, content, taken
	p.byName.add(id)
	if p.observe != nil {
		p.observe(blockname.Change{Block: content, ID: int32(id), Origin: origin})
	}
}

func (p *Pool) unname(id device.BlockID) {
	b := &p.blocks[id]
	p.byName.remove(id)
	b.named = false
	if p.observe != nil {
		p.observe(blockname.Change{Block: b.content, ID: int32(id), Removed: true})
	}
}

// Release gives back one reference on each block, and passes over NoBlock. The last
// blocks are the first to be evicted, since a prefix is of no use without its start.
func (p *Pool) Release(ids ...device.BlockID) {
	p.cached, p.uses = p.cached[:0], p.uses[:0]
	for _, id := range slices.Backward(ids) {
		if id != device.NoBlock && p.release(id) {
			p.cached = append(p.cached, id)
		}
	}
	slices.Reverse(p.cached)
	for _, id := range p.cached {
		p.noteCached(p.blocks[id].snapshot)
		p.warm.Observe(p.blocks[id].content.Name())
		p.uses = append(p.uses, eviction.Use{Slot: int32(id), Reused: p.blocks[id].reused})
	}
	p.warm.Add(p.uses...)
	if p.onCached != nil && len(p.cached) > 0 {
		p.onCached(p.cached)
	}
}

// ReleaseCold is Release for a block that is unlikely to be looked up. However many
// of those a long prompt leaves behind, they evict only a share of the others.
func (p *Pool) ReleaseCold(id device.BlockID) {
	if p.release(id) {
		p.blocks[id].coldAt = p.cold.PushBack(id)
	}
}

// release gives back a reference, and reports whether the block is now to be cached.
func (p *Pool) release(id device.BlockID) bool {
	b := &p.blocks[id]
	b.references--
	switch {
	case b.references < 0:
		panic(fmt.Sprintf("kvpool: block %d was released more often than acquired", id))
	case b.references > 0:
	case b.named:
		return true
	default:
		p.free = append(p.free, id)
	}
	return false
}

// Audit compares the accounts with the block lists of every owner.
func (p *Pool) Audit(owners [][]device.BlockID) error {
	owned := make([]int32, len(p.blocks))
	for _, ids := range owners {
		for _, id := range ids {
			if id != device.NoBlock {
				owned[id]++
			}
		}
	}
	unreferenced := 0
	for id, b := range p.blocks {
		if b.references != owned[id] {
			return fmt.Errorf("block %d has %d references and %d owners", id, b.references, owned[id])
		}
		if b.snapshot != nil && (b.references != owned[b.snapshot.blocks[0]] || (b.references == 0) != (b.snapshot.cachedAt != nil)) {
			return fmt.Errorf("block %d is not in the same state as the rest of its snapshot", id)
		}
		if b.references == 0 {
			unreferenced++
		}
	}
	if unreferenced != p.available() {
		return fmt.Errorf("%d blocks have no reference, but %d are free or cached", unreferenced, p.available())
	}
	return nil
}
