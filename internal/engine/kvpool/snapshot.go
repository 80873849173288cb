package kvpool

import (
	"container/list"
	"slices"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/device"
)

// snapshot is the named blocks of one recurrent state. They are of no use apart, so
// callers share and release all of them at once, and the pool evicts all at once.
type snapshot struct {
	blocks []device.BlockID
	// cachedAt is its place among the cached snapshots, or nil while it is held.
	cachedAt *list.Element
}

// Snapshots counts those that are held or cached.
func (p *Pool) Snapshots() int { return p.snapshots }

// LookupSnapshot is Lookup for the snapshot whose first block has a name. The caller must not change the list.
func (p *Pool) LookupSnapshot(first blockname.Name) []device.BlockID {
	if id, known := p.byName.lookup(first); known {
		return p.blocks[id].snapshot.blocks
	}
	return nil
}

// PublishSnapshot is Publish for the blocks of a state, of which first describes the first.
// It does nothing if the pool has that snapshot.
func (p *Pool) PublishSnapshot(ids []device.BlockID, first blockname.Block) {
	if p.LookupSnapshot(first.Name()) != nil {
		return
	}
	whole := &snapshot{blocks: slices.Clone(ids)}
	for i, id := range ids {
		p.blocks[id].snapshot = whole
		p.Publish(id, blockname.Block{Prefix: first.Prefix, Group: first.Group, Index: i}, blockname.Origin{})
	}
	p.snapshots++
}

// IsHeld reports whether a block has references.
func (p *Pool) IsHeld(id device.BlockID) bool { return p.blocks[id].references > 0 }

// Unpublish lets the only holder of a snapshot's blocks write to them.
func (p *Pool) Unpublish(ids []device.BlockID) {
	for _, id := range ids {
		p.unname(id)
		p.blocks[id].snapshot = nil
	}
	p.snapshots--
}

// EvictSnapshot frees the cached snapshot that has gone unused for longest, and reports whether there was one.
func (p *Pool) EvictSnapshot() bool {
	oldest := p.cachedSnapshots.Front()
	if oldest != nil {
		p.evictSnapshot(oldest.Value.(*snapshot))
	}
	return oldest != nil
}

func (p *Pool) evictSnapshot(whole *snapshot) {
	for _, id := range whole.blocks {
		p.hold(id)
	}
	p.Unpublish(whole.blocks)
	p.Release(whole.blocks...)
}

func (p *Pool) noteHeld(whole *snapshot) {
	if whole != nil && whole.cachedAt != nil {
		p.cachedSnapshots.Remove(whole.cachedAt)
		whole.cachedAt = nil
	}
}

func (p *Pool) noteCached(whole *snapshot) {
	if whole != nil && whole.cachedAt == nil {
		whole.cachedAt = p.cachedSnapshots.PushBack(whole)
	}
}
