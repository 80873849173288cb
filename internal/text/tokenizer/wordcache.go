package tokenizer

import (
	"hash/maphash"
	"slices"
	"strings"
	"sync/atomic"
)

// These bound the cache to about 4 MB.
const (
	cacheSlots         = 1 << 14
	maxCachedWordBytes = 40
)

// wordCache remembers the tokens of recent words. A word has one slot and
// evicts whatever was there, so there is no lock and no bookkeeping.
type wordCache struct {
	seed  maphash.Seed
	slots [cacheSlots]atomic.Pointer[cachedWord]
}

type cachedWord struct {
	word string
	ids  []int32
}

func newWordCache() *wordCache { return &wordCache{seed: maphash.MakeSeed()} }

func (c *wordCache) slot(word string) *atomic.Pointer[cachedWord] {
	return &c.slots[maphash.String(c.seed, word)%cacheSlots]
}

// get returns ids that the caller must not change.
func (c *wordCache) get(word string) ([]int32, bool) {
	if entry := c.slot(word).Load(); entry != nil && entry.word == word {
		return entry.ids, true
	}
	return nil, false
}

func (c *wordCache) put(word string, ids []int32) {
	if len(word) <= maxCachedWordBytes {
		// The copy keeps the cache from pinning the prompt that word is part of.
		c.slot(word).Store(&cachedWord{strings.Clone(word), slices.Clone(ids)})
	}
}
