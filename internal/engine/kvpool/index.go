package kvpool

import (
	"hash/maphash"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/device"
)

// index finds named blocks. It is a hash table with linear probing that leaves the names in the blocks.
// A map would copy them, and at a real pool's size its cache misses were a quarter of the scheduler's time.
type index struct {
	// slots is never more than half full, since it has two for each block.
	slots  []slot
	blocks []block
	// seed keeps clients, who choose the tokens, from choosing the slots.
	seed maphash.Seed
}

// slot is empty if its hash is 0.
type slot struct {
	hash uint32
	id   device.BlockID
}

func newIndex(blocks []block) index {
	return index{slots: make([]slot, 2*len(blocks)+1), blocks: blocks, seed: maphash.MakeSeed()}
}

func (x *index) home(hash uint32) int { return int(uint64(hash) * uint64(len(x.slots)) >> 32) }

func (x *index) after(at int) int {
	if at+1 == len(x.slots) {
		return 0
	}
	return at + 1
}

// find returns the slot that has a name, or else the empty one where it belongs.
func (x *index) find(name blockname.Name) (at int, hash uint32) {
	hash = uint32(maphash.Bytes(x.seed, name[:])) | 1
	for at = x.home(hash); x.slots[at].hash != 0; at = x.after(at) {
		if s := x.slots[at]; s.hash == hash && x.blocks[s.id].content.Name() == name {
			break
		}
	}
	return at, hash
}

func (x *index) lookup(name blockname.Name) (id device.BlockID, known bool) {
	at, _ := x.find(name)
	return x.slots[at].id, x.slots[at].hash != 0
}

// add takes a block that has its content, and whose name no other has.
func (x *index) add(id device.BlockID) {
	at, hash := x.find(x.blocks[id].content.Name())
	x.slots[at] = slot{hash, id}
}

// remove moves later slots back into the gap, so that no search ends there too soon.
func (x *index) remove(id device.BlockID) {
	gap, _ := x.find(x.blocks[id].content.Name())
	for at := x.after(gap); x.slots[at].hash != 0; at = x.after(at) {
		if x.distance(x.home(x.slots[at].hash), at) >= x.distance(gap, at) {
			x.slots[gap], gap = x.slots[at], at
		}
	}
	x.slots[gap] = slot{}
}

func (x *index) distance(from, to int) int {
	if to < from {
		return to - from + len(x.slots)
	}
	return to - from
}
