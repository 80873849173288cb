// Package kvindex owns a proxy's record of the KV blocks that workers have reported,
// and finds how much of a prompt each of them holds. It does no I/O. It is safe for
// concurrent use, and no call keeps the others waiting for long.
//
// An index stays within its bound by thinning: where it is full it keeps only every
// second block, chosen by key, then every fourth, and so on. As a block's name covers
// all before it, every prefix is still found, short by the blocks after the last one kept.
package kvindex

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/baton-serving/baton/internal/blockname"
)

const (
	// MinBytes is the least bound.
	MinBytes = 1 << 20
	// Keys are spread over so many tables that work on a whole one takes little time.
	tableBits = 10
	// setShare is the part of the bound, one byte in so many, that is kept for the sets of holders.
	setShare = 8
	// updateBatch is how many blocks are updated before lookups get their turn.
	updateBatch = 256
	maxWindows  = 8
)

// Layout says how a worker cuts a prompt into blocks, and names them.
type Layout struct {
	Fingerprint [32]byte
	BlockSize   int
	// Windows are the distinct windows of its groups of layers, in rising order. 0 is no window,
	// and [blockname.StateWindow] stands for a recurrent state.
	Windows []int
}

// Validate refuses a layout that no worker has.
func (l *Layout) Validate() error {
	if l.BlockSize < 1 || len(l.Windows) == 0 || len(l.Windows) > maxWindows || !slices.IsSorted(l.Windows) {
		return errors.New("its block size or its windows make no sense")
	}
	return nil
}

func (l *Layout) equal(other *Layout) bool {
	return l.Fingerprint == other.Fingerprint && l.BlockSize == other.BlockSize && slices.Equal(l.Windows, other.Windows)
}

// Index maps blocks to the workers that hold them.
type Index struct {
	maxSlots   int
	multiplier uint32
	// sweeping is held while closed holders are taken out of the tables.
	sweeping sync.Mutex

	mu     sync.RWMutex
	tables [1 << tableBits]table
	sets   sets
	// holders is by number. A number is nil, and can be used again, once no set has it.
	holders []*Holder
	// layouts are those of the holders, each once. The slice is replaced and never changed.
	layouts []*Layout
	dropped uint64
	scratch []member
}

// New returns an empty index that takes at most maxBytes, which must be MinBytes or more.
// Its memory is given back as its holders are closed.
func New(maxBytes int) *Index {
	x := &Index{sets: newSets(maxBytes / setShare), multiplier: rand.Uint32() | 1}
	x.maxSlots = (maxBytes - x.sets.maxBytes) / len(x.tables) / slotBytes
	for i := range x.tables {
		x.tables[i] = table{slots: make([]slot, minSlots), multiplier: rand.Uint64() | 1}
	}
	return x
}

func (x *Index) tableOf(key blockname.Key) *table {
	return &x.tables[uint32(key>>32)*x.multiplier>>(32-tableBits)]
}

// Stats describes an index.
type Stats struct {
	// Blocks counts a block once, however many workers hold it.
	Blocks, Bytes int
	// Dropped counts the blocks that were ever left out or forgotten for lack of room.
	Dropped uint64
}

// Stats returns the present figures.
func (x *Index) Stats() Stats {
	x.mu.RLock()
	defer x.mu.RUnlock()
	stats := Stats{Bytes: x.sets.bytes, Dropped: x.dropped}
	for i := range x.tables {
		stats.Blocks += x.tables[i].used
		stats.Bytes += len(x.tables[i].slots) * slotBytes
	}
	return stats
}

// Holder is one worker's part of an index.
type Holder struct {
	index  *Index
	number int
	layout *Layout
	// closed is guarded by the index.
	closed bool
}

// Open adds a worker that holds nothing yet. Its layout must be valid.
func (x *Index) Open(layout Layout) *Holder {
	x.mu.Lock()
	defer x.mu.Unlock()
	h := &Holder{index: x, number: slices.Index(x.holders, nil), layout: &layout}
	if i := slices.IndexFunc(x.layouts, layout.equal); i >= 0 {
		h.layout = x.layouts[i]
	} else {
		x.layouts = append(slices.Clip(x.layouts), h.layout)
	}
	if h.number < 0 {
		h.number, x.holders = len(x.holders), append(x.holders, nil)
	}
	x.holders[h.number] = h
	return h
}

// Update records where the worker now has some blocks. It must not follow Close.
func (h *Holder) Update(placements []blockname.Placement) {
	for batch := range slices.Chunk(placements, updateBatch) {
		h.index.mu.Lock()
		for _, p := range batch {
			h.index.place(h.number, p)
		}
		h.index.mu.Unlock()
	}
}

func (x *Index) place(holder int, p blockname.Placement) {
	t := x.tableOf(p.Key)
	if p.Medium != blockname.Nowhere && !x.makeRoom(t, p.Key) {
		x.dropped++
		return
	}
	old := t.get(p.Key)
	x.scratch = placed(append(x.scratch[:0], x.sets.all[old].members...), holder, p.Medium)
	t.put(p.Key, x.replace(old, x.scratch))
}

// replace moves a block to the set of members. With no room for that set the block
// is forgotten, since its old set may name a worker that no longer has it.
func (x *Index) replace(old setID, members []member) setID {
	x.sets.release(old)
	id, ok := x.sets.acquire(members)
	if !ok {
		x.dropped++
	}
	return id
}

// makeRoom reports whether t can now take key.
func (x *Index) makeRoom(t *table, key blockname.Key) bool {
	for t.keeps(key) && t.full() && t.get(key) == noHolders {
		if len(t.slots) < x.maxSlots {
			t.resize(min(x.maxSlots, len(t.slots)*5/4))
			continue
		}
		t.thinning++
		t.rewrite(func(s slot) setID {
			if t.keeps(s.key()) {
				return s.set
			}
			x.dropped++
			return x.replace(s.set, nil)
		})
	}
	return t.keeps(key)
}

// Close forgets the worker. It goes through the whole index, a table at a time, so
// call it where it may take a while. Holders that close together share one pass.
func (h *Holder) Close() {
	x := h.index
	x.mu.Lock()
	h.closed = true
	x.mu.Unlock()
	x.sweeping.Lock()
	defer x.sweeping.Unlock()
	leaving := x.closedHolders()
	if len(leaving) == 0 {
		return
	}
	for i := range x.tables {
		x.sweep(&x.tables[i], leaving)
	}
	x.free(leaving)
}

func (x *Index) closedHolders() (closed []int) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for number, h := range x.holders {
		if h != nil && h.closed {
			closed = append(closed, number)
		}
	}
	return closed
}

func (x *Index) sweep(t *table, leaving []int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	leaves := func(m member) bool {
		_, found := slices.BinarySearch(leaving, m.holder())
		return found
	}
	t.rewrite(func(s slot) setID {
		members := x.sets.all[s.set].members
		if !slices.ContainsFunc(members, leaves) {
			return s.set
		}
		x.scratch = slices.DeleteFunc(append(x.scratch[:0], members...), leaves)
		return x.replace(s.set, x.scratch)
	})
	if fitting := max(minSlots, 2*t.used); 2*fitting <= len(t.slots) {
		t.resize(fitting)
	}
}

func (x *Index) free(numbers []int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, number := range numbers {
		x.holders[number] = nil
	}
	x.layouts = slices.DeleteFunc(slices.Clone(x.layouts), func(l *Layout) bool {
		return !slices.ContainsFunc(x.holders, func(h *Holder) bool { return h != nil && h.layout == l })
	})
	// While a holder remains, keys that were left out would be taken for blocks that it lacks.
	if len(x.layouts) == 0 {
		for i := range x.tables {
			x.tables[i].thinning = 0
		}
	}
}
