package kvtier

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/device"
)

const (
	// A GPU's copies cost by the call, so each reads a page of many blocks.
	batchBytes, maxBatch = 4 << 20, 64
	// The engine waits for copies for at most one part in waitShare of the time, and maxWait at once.
	waitShare, maxWait = 20, 100 * time.Millisecond
)

// copier takes what the pool reports, in order, and copies blocks to the tiers that lack them.
type copier struct {
	kv    device.KVCache
	tiers []tier
	// pool has an entry for each of the pool's blocks.
	pool []poolBlock
	// handled counts the sources that run is done with.
	handled        atomic.Uint64
	wake, advanced chan struct{}
	pages          []byte

	// Owned by the engine's goroutine.
	queued      uint64
	allowance   time.Duration
	allowanceAt time.Time

	mu   sync.Mutex
	jobs []job
}

type poolBlock struct {
	block blockname.Block
	// generation rises when the block loses its name, before anything else is written to it.
	generation atomic.Uint32
	// queuedAs is the value of handled from which on no job has this block.
	queuedAs uint64
}

// job is blocks that were published, or that one sequence released.
type job struct {
	sources  []source
	released bool
}

type source struct {
	block      blockname.Block
	id         device.BlockID
	generation uint32
}

func newCopier(kv device.KVCache, tiers []tier) *copier {
	layout := kv.Layout()
	return &copier{
		kv: kv, tiers: tiers, pool: make([]poolBlock, layout.Blocks), wake: make(chan struct{}, 1), advanced: make(chan struct{}, 1),
		pages: make([]byte, min(max(batchBytes/layout.PageBytes, 1), maxBatch)*layout.PageBytes),
	}
}

func (c *copier) changed(change blockname.Change) {
	b := &c.pool[change.ID]
	if change.Removed {
		c.awaitCopy(b)
		b.generation.Add(1)
		return
	}
	b.block = change.Block
	// Most of a window's blocks are never looked up again. The others are copied once they are released, and so are snapshots.
	if groups := c.kv.Layout().Groups; change.Group < len(groups) && groups[change.Group].Window == 0 {
		c.enqueue(false, device.BlockID(change.ID))
	}
}

func (c *copier) released(ids []device.BlockID) { c.enqueue(true, ids...) }

func (c *copier) enqueue(released bool, ids ...device.BlockID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.jobs) == 0 || released || c.jobs[len(c.jobs)-1].released {
		c.jobs = append(c.jobs, job{make([]source, 0, len(ids)), released})
	}
	last := &c.jobs[len(c.jobs)-1]
	for _, id := range ids {
		b := &c.pool[id]
		c.queued++
		b.queuedAs = c.queued
		last.sources = append(last.sources, source{b.block, id, b.generation.Load()})
	}
	signal(c.wake)
}

func signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

// awaitCopy is for a block that is evicted right after it was computed. Copying it takes far less than computing it again.
func (c *copier) awaitCopy(b *poolBlock) {
	if c.handled.Load() >= b.queuedAs || !slices.ContainsFunc(c.tiers, func(t tier) bool { return !t.has(b.block.Name()) }) {
		return
	}
	began := time.Now()
	c.allowance, c.allowanceAt = min(maxWait, c.allowance+began.Sub(c.allowanceAt)/waitShare), began
	if c.allowance <= 0 {
		return
	}
	defer func() { c.allowance -= time.Since(began) }()
	spent := time.After(c.allowance)
	for c.handled.Load() < b.queuedAs {
		select {
		case <-c.advanced:
		case <-spent:
			return
		}
	}
}

func (c *copier) run(ctx context.Context) error {
	for stopping := false; !stopping; {
		select {
		case <-c.wake:
		case <-ctx.Done():
			stopping = true
		}
		if err := c.drain(); err != nil {
			return fmt.Errorf("copying KV out of the pool: %w", err)
		}
	}
	return nil
}

func (c *copier) drain() error {
	c.mu.Lock()
	jobs := c.jobs
	c.jobs = nil
	c.mu.Unlock()
	for _, j := range jobs {
		if err := c.do(j); err != nil {
			return err
		}
	}
	return nil
}

func (c *copier) do(j job) error {
	for batch := range slices.Chunk(j.sources, len(c.pages)/c.kv.Layout().PageBytes) {
		if err := c.copyDown(batch); err != nil {
			return err
		}
		c.handled.Add(uint64(len(batch)))
		signal(c.advanced)
	}
	if j.released {
		blocks := make([]blockname.Block, len(j.sources))
		for i, s := range j.sources {
			blocks[i] = s.block
		}
		for _, t := range c.tiers {
			t.release(blocks)
		}
	}
	return nil
}

// transfer is one block on its way. It has a destination for each tier, which is nil if that takes no copy.
type transfer struct {
	source
	destinations [blockname.Media][]byte
}

func (c *copier) inPool(s source) bool { return c.pool[s.id].generation.Load() == s.generation }

func (c *copier) copyDown(batch []source) error {
	var transfers []transfer
	for _, s := range batch {
		move, wanted := transfer{source: s}, false
		for i, t := range c.tiers {
			if c.inPool(s) {
				move.destinations[i] = t.reserve(s.block)
				wanted = wanted || move.destinations[i] != nil
			} else if !t.has(s.block.Name()) {
				t.skipped.Add(1)
			}
		}
		if wanted {
			transfers = append(transfers, move)
		}
	}
	err := c.readPages(transfers)
	for _, move := range transfers {
		good := err == nil && c.inPool(move.source)
		for i, t := range c.tiers {
			if move.destinations[i] == nil {
				continue
			}
			t.commit(move.block, good)
			if !good {
				t.skipped.Add(1)
			}
		}
	}
	return err
}

func (c *copier) readPages(transfers []transfer) error {
	layout := c.kv.Layout()
	var ids []device.BlockID
	var moves []*transfer
	for page, place := range layout.Pages {
		if place.Index == 0 {
			ids, moves = ids[:0], moves[:0]
			for i := range transfers {
				if move := &transfers[i]; move.block.Group == place.Group {
					ids, moves = append(ids, move.id), append(moves, move)
				}
			}
		}
		if len(ids) == 0 {
			continue
		}
		if err := c.kv.ReadBlocks(page, ids, len(ids)*layout.BlockSize, c.pages[:len(ids)*layout.PageBytes]); err != nil {
			return err
		}
		for i, move := range moves {
			for _, dst := range move.destinations {
				if dst != nil {
					copy(dst[place.Index*layout.PageBytes:], c.pages[i*layout.PageBytes:][:layout.PageBytes])
				}
			}
		}
	}
	return nil
}
