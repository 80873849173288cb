package kvindex

import (
	"math/bits"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/baton-serving/baton/internal/blockname"
)

const (
	slotBytes = int(unsafe.Sizeof(slot{}))
	minSlots  = 16
	// From mappedSlots on, a table is outside Go's heap, which the collector would let grow to twice the index.
	mappedSlots = 1024
)

// slot splits its key so that it needs no padding. It is empty if set is noHolders.
type slot struct {
	low, high uint32
	set       setID
}

func (s slot) key() blockname.Key { return blockname.Key(s.high)<<32 | blockname.Key(s.low) }

// table maps keys to sets, by linear probing. Unlike a Go map it has a known size,
// gives memory back, and costs one cache miss for each lookup.
type table struct {
	slots []slot
	used  int
	// multiplier is odd and random, so that clients cannot choose prompts that collide.
	multiplier uint64
	// thinning says that only one key in 2^thinning is kept.
	thinning int
}

// keeps gives the same answer for all the keys of one prefix.
func (t *table) keeps(key blockname.Key) bool {
	return bits.TrailingZeros32(uint32(key>>32)) >= t.thinning
}

func (t *table) home(key blockname.Key) int {
	place, _ := bits.Mul64(uint64(key)*t.multiplier, uint64(len(t.slots)))
	return int(place)
}

func (t *table) next(i int) int {
	if i+1 == len(t.slots) {
		return 0
	}
	return i + 1
}

// find returns the slot that has key, or the empty one that would.
func (t *table) find(key blockname.Key) int {
	i := t.home(key)
	for t.slots[i].set != noHolders && t.slots[i].key() != key {
		i = t.next(i)
	}
	return i
}

func (t *table) get(key blockname.Key) setID { return t.slots[t.find(key)].set }

func (t *table) full() bool { return 5*t.used >= 4*len(t.slots) }

// put must not add a key to a full table. With noHolders it deletes the key.
func (t *table) put(key blockname.Key, set setID) {
	i := t.find(key)
	switch present := t.slots[i].set != noHolders; {
	case set != noHolders:
		t.slots[i] = slot{uint32(key), uint32(key >> 32), set}
		if !present {
			t.used++
		}
	case present:
		t.vacate(i)
	}
}

// vacate moves later keys back, so that none has an empty slot between it and its home.
func (t *table) vacate(hole int) {
	distance := func(from, to int) int { return (to - from + len(t.slots)) % len(t.slots) }
	for i := t.next(hole); t.slots[i].set != noHolders; i = t.next(i) {
		if distance(t.home(t.slots[i].key()), i) >= distance(hole, i) {
			t.slots[hole], hole = t.slots[i], i
		}
	}
	t.slots[hole] = slot{}
	t.used--
}

// rewrite replaces the set of each key. It may ask twice about a key whose set it has replaced.
func (t *table) rewrite(replace func(slot) setID) {
	for i := 0; i < len(t.slots); {
		if t.slots[i].set == noHolders {
			i++
		} else if set := replace(t.slots[i]); set != noHolders {
			t.slots[i].set = set
			i++
		} else {
			t.vacate(i)
		}
	}
}

func (t *table) resize(slots int) {
	old := t.slots
	defer freeSlots(old)
	t.slots = newSlots(slots)
	for _, s := range old {
		if s.set != noHolders {
			t.slots[t.find(s.key())] = s
		}
	}
}

func newSlots(count int) []slot {
	if count < mappedSlots {
		return make([]slot, count)
	}
	memory, err := unix.Mmap(-1, 0, count*slotBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		panic("kvindex: out of memory: " + err.Error())
	}
	return unsafe.Slice((*slot)(unsafe.Pointer(&memory[0])), count)
}

func freeSlots(slots []slot) {
	if len(slots) >= mappedSlots {
		_ = unix.Munmap(unsafe.Slice((*byte)(unsafe.Pointer(&slots[0])), len(slots)*slotBytes)) // it fails only for what was never mapped
	}
}
