package kvtier

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"
	"golang.org/x/sys/unix"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/engine/eviction"
	"github.com/baton-serving/baton/internal/host/hugepages"
)

// maxBlocks bounds a tier's accounts, which take about 200 bytes of heap for each block.
const maxBlocks = 1 << 23

// host is the tier in host memory. A block cannot be evicted from it while the sequence that
// stored it runs, or a prompt would make room for its end by evicting its start.
type host struct {
	layout *device.KVLayout
	memory slab
	ledger *ledger
	// reserved has the slots that are being copied to.
	reserved map[blockname.Name]int32

	mu     sync.Mutex
	byName map[blockname.Name]int32
	// slots grows to the slab's size.
	slots []hostSlot
	free  []int32
	order *eviction.Order
}

type hostSlot struct {
	block blockname.Block
	sum   uint64
	// generation rises when the block goes, which tells a reader that its copy may be torn.
	generation uint32
	// known says that a sequence has been done with the block before.
	known bool
}

func newHost(layout *device.KVLayout, bytes int64, book *ledger) (*host, error) {
	if bytes < layout.BlockBytes() {
		return nil, fmt.Errorf("%d bytes are less than one KV block, which takes %d", bytes, layout.BlockBytes())
	}
	memory, err := newSlab(int(min(bytes/layout.BlockBytes(), maxBlocks)), int(layout.BlockBytes()))
	if err != nil {
		return nil, err
	}
	// The first write to a page can cost sixty times as much as a copy to it, above all in a virtual machine.
	for page := range slices.Chunk(memory.data, os.Getpagesize()) {
		page[0] = 0
	}
	return &host{
		layout: layout, memory: memory, ledger: book, order: eviction.New(memory.slots),
		reserved: map[blockname.Name]int32{}, byName: map[blockname.Name]int32{},
	}, nil
}

func (h *host) bytes(slot int32, block blockname.Block) []byte {
	return h.memory.slot(slot)[:h.layout.GroupBytes(block.Group)]
}

func checksum(name blockname.Name, data []byte) uint64 { return xxh3.Hash(data) ^ xxh3.Hash(name[:]) }

func (h *host) has(name blockname.Name) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	_, found := h.byName[name]
	return found
}

func (h *host) read(_ context.Context, name blockname.Name, dst []byte) error {
	h.mu.Lock()
	slot, found := h.byName[name]
	if !found {
		h.mu.Unlock()
		return ErrMissing
	}
	before := h.slots[slot]
	h.mu.Unlock()

	copy(dst, h.bytes(slot, before.block))
	if checksum(name, dst) == before.sum {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.slots[slot].generation != before.generation {
		return ErrMissing
	}
	h.ledger.damaged.Add(1)
	h.dropLocked(slot)
	return ErrDamaged
}

func (h *host) reserve(block blockname.Block) []byte {
	h.mu.Lock()
	defer h.mu.Unlock()
	if slot, found := h.byName[block.Name()]; found {
		h.order.Remove(slot)
		return nil
	}
	if len(h.free) == 0 {
		h.makeRoomLocked()
	}
	last := len(h.free) - 1
	if last < 0 {
		h.ledger.skipped.Add(1)
		return nil
	}
	slot := h.free[last]
	h.free, h.reserved[block.Name()] = h.free[:last], slot
	return h.bytes(slot, block)
}

func (h *host) makeRoomLocked() {
	if len(h.slots) < h.memory.slots {
		h.free = append(h.free, int32(len(h.slots)))
		h.slots = append(h.slots, hostSlot{})
	} else if h.order.Len() > 0 {
		h.ledger.evicted.Add(1)
		h.dropLocked(h.order.Victim(h.order.Len()))
	}
}

func (h *host) dropLocked(slot int32) {
	s := &h.slots[slot]
	delete(h.byName, s.block.Name())
	h.ledger.report(s.block, true)
	*s = hostSlot{generation: s.generation + 1}
	h.order.Remove(slot)
	h.free = append(h.free, slot)
}

func (h *host) commit(block blockname.Block, good bool) {
	name := block.Name()
	slot := h.reserved[name]
	delete(h.reserved, name)
	sum := checksum(name, h.bytes(slot, block))

	h.mu.Lock()
	defer h.mu.Unlock()
	if !good {
		h.free = append(h.free, slot)
		return
	}
	s := &h.slots[slot]
	s.block, s.sum, h.byName[name] = block, sum, slot
	h.ledger.stored.Add(1)
	h.ledger.report(block, false)
}

func (h *host) release(blocks []blockname.Block) {
	uses := make([]eviction.Use, 0, len(blocks))
	h.mu.Lock()
	defer h.mu.Unlock()
	reused := true // only as far as the prefix is unbroken
	for _, block := range blocks {
		h.order.Observe(block.Name())
		slot, found := h.byName[block.Name()]
		reused = reused && found && h.slots[slot].known
		if found {
			uses = append(uses, eviction.Use{Slot: slot, Reused: reused})
			h.slots[slot].known = true
		}
	}
	h.order.Add(uses...)
}

func (h *host) usage() (blocks int, bytes, limit int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.byName), int64(len(h.byName) * h.memory.slotBytes), int64(len(h.memory.data))
}

// slab is slots of memory outside the Go heap. On the heap they would count as live, and let as much garbage pile up.
type slab struct {
	data             []byte
	slots, slotBytes int
}

func newSlab(slots, slotBytes int) (slab, error) {
	data, err := unix.Mmap(-1, 0, slots*slotBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	if err != nil {
		return slab{}, fmt.Errorf("allocating %d bytes: %w", slots*slotBytes, err)
	}
	hugepages.Advise(data)
	return slab{data, slots, slotBytes}, nil
}

func (s slab) slot(i int32) []byte { return s.data[int(i)*s.slotBytes:][:s.slotBytes:s.slotBytes] }
