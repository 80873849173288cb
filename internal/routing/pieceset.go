package routing

import (
	"math/bits"
	"math/rand/v2"
	"sort"
)

// pieceSet is a set of hashes, by linear probing. A route may look in the sets of all
// workers, where a Go map would cost several cache misses and this costs one.
type pieceSet struct {
	// An empty slot is 0, so hashes are stored with their lowest bit set.
	slots []uint64
	count int
}

// scatter keeps clients from choosing prompts that collide. It changes no route.
var scatter = rand.Uint64() | 1

// find returns the slot that has hash, or the empty one that would.
func (s *pieceSet) find(hash uint64) *uint64 {
	size := uint64(len(s.slots))
	i, _ := bits.Mul64((hash|1)*scatter, size)
	for s.slots[i] != 0 && s.slots[i] != hash|1 {
		i = (i + 1) & (size - 1)
	}
	return &s.slots[i]
}

func (s *pieceSet) has(hash uint64) bool { return s.count > 0 && *s.find(hash) != 0 }

func (s *pieceSet) add(hashes []uint64) {
	if needed := 2 * (s.count + len(hashes)); needed > len(s.slots) {
		old := s.slots
		s.slots = make([]uint64, 1<<bits.Len(uint(needed-1)))
		for _, hash := range old {
			if hash != 0 {
				*s.find(hash) = hash
			}
		}
	}
	for _, hash := range hashes {
		if slot := s.find(hash); *slot == 0 {
			*slot = hash | 1
			s.count++
		}
	}
}

// longest counts the leading pieces of prefix that the set has.
func (s *pieceSet) longest(prefix Prefix) int {
	lacks := func(i int) bool { return !s.has(prefix[i]) }
	if len(prefix) == 0 || lacks(0) {
		return 0
	}
	return sort.Search(len(prefix), lacks)
}
