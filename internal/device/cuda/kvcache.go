package cuda

// #include "arguments.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"sync"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/nvidia/driver"
)

var errCacheClosed = errors.New("the KV cache is closed")

const blockIDBytes = 4

// kvCache is [depth][blocks] pages, with each layer laid out as KVLayer in arguments.h.
// Pages leave and arrive in the CPU's byte order, so that the two kinds of worker can pair.
type kvCache struct {
	gpu     *gpu
	layout  *device.KVLayout
	kinds   []layerKind
	delta   []deltaKernels
	staging *stagingPool

	// mu is held for reading during a copy, so that Close cannot free memory under it.
	mu   sync.RWMutex
	pool *allocation
}

func (g *gpu) NewKVCache(shape device.KVShape) (device.KVCache, error) {
	// The driver shares memory with other processes in pages of this size.
	const sharingUnit = 2 << 20
	const stagingCount, stagingBytes = 2, 4 << 20
	layout, err := shape.Layout()
	if err != nil {
		return nil, err
	}
	kinds, err := g.loadKinds(layout)
	if err != nil {
		return nil, err
	}
	delta, err := g.loadDeltaKernels(layout)
	if err != nil {
		return nil, err
	}
	pool, err := g.allocate("the KV pool", roundUp(layout.Blocks*int(layout.BlockBytes()), sharingUnit))
	if err != nil {
		return nil, err
	}
	perBlock := layout.PageBytes + blockIDBytes
	staging, err := g.newStagingPool(stagingCount, min(divideUp(stagingBytes, perBlock), layout.Blocks)*perBlock, driver.HighPriority)
	if err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	return &kvCache{gpu: g, layout: layout, kinds: kinds, delta: delta, staging: staging, pool: pool}, nil
}

func (c *kvCache) Layout() *device.KVLayout { return c.layout }

func (c *kvCache) Pool() device.GPUPool {
	l := c.layout
	return device.GPUPool{
		Ordinal: c.gpu.Ordinal, Base: uint64(c.pool.base), Blocks: l.Blocks, LayerStride: int64(l.Blocks * l.PageBytes),
		Layout: l.Whole.Describe(func(g device.KVGroup) string { return fmt.Sprintf("(k,v)[slot:%d][dim:%d]", l.BlockSize, g.HeadSize) }),
	}
}

func (c *kvCache) ReadBlocks(page int, blocks []device.BlockID, tokens int, dst []byte) error {
	l := c.layout
	if err := l.CheckCopy(page, blocks, tokens, len(dst)); err != nil {
		return err
	}
	// A page's layers are alike, so either all of its runs are replicas or none is.
	if l.Runs[page][0].Replica {
		return nil
	}
	l.ClearUnused(page, dst)
	return c.inRuns(blocks, dst, func(b *stagingBuffer, first int, run []device.BlockID, data []byte) error {
		size := len(run) * l.PageBytes
		if err := b.send(b.device.base+address(size), bytesOf(run)); err != nil {
			return err
		}
		export := c.exchange(c.gpu.kernels.exportBlocks, b, page, len(run), tokens-first*l.BlockSize)
		if err := cmp.Or(export.enqueue(b.stream), b.fetch(b.device.base, size)); err != nil {
			return err
		}
		c.eachHeadRun(page, b.host.bytes, data, func(own, whole []byte) { copy(whole, own) })
		return nil
	})
}

func (c *kvCache) WriteBlocks(page int, blocks []device.BlockID, src []byte) error {
	if err := c.layout.CheckCopy(page, blocks, 0, len(src)); err != nil {
		return err
	}
	return c.inRuns(blocks, src, func(b *stagingBuffer, _ int, run []device.BlockID, data []byte) error {
		c.eachHeadRun(page, b.host.bytes, data, func(own, whole []byte) { copy(own, whole) })
		size := len(run) * c.layout.PageBytes
		size += copy(b.host.bytes[size:], bytesOf(run))
		if err := b.flush(b.device.base, size); err != nil {
			return err
		}
		return c.exchange(c.gpu.kernels.importBlocks, b, page, len(run), 0).enqueue(b.stream)
	})
}

// eachHeadRun pairs the heads in this rank's pages with their places in whole pages.
func (c *kvCache) eachHeadRun(page int, own, whole []byte, visit func(own, whole []byte)) {
	l := c.layout
	for block := range len(whole) / l.Whole.PageBytes {
		for _, run := range l.Runs[page] {
			visit(own[block*l.PageBytes+run.Offset:][:run.Bytes], whole[block*l.Whole.PageBytes+run.WholeOffset:][:run.Bytes])
		}
	}
}

// inRuns calls move for each run of blocks that a staging buffer can hold. data has their whole pages.
func (c *kvCache) inRuns(blocks []device.BlockID, data []byte, move func(b *stagingBuffer, first int, run []device.BlockID, data []byte) error) (err error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.pool.memory == nil {
		return errCacheClosed
	}
	size := c.layout.Whole.PageBytes
	atOnce := c.staging.bytes / (c.layout.PageBytes + blockIDBytes)
	for first := 0; first < len(blocks) && err == nil; first += atOnce {
		end := min(first+atOnce, len(blocks))
		err = c.staging.use(func(b *stagingBuffer) error { return move(b, first, blocks[first:end], data[first*size:end*size]) })
	}
	return err
}

// exchange converts between the pool and a staging buffer, which holds count pages and then their blocks' ids.
func (c *kvCache) exchange(k kernel, b *stagingBuffer, page, count, liveSlots int) work {
	var kv C.struct_KVLayer
	if c.layout.HoldsState(page) {
		kv, liveSlots = c.piecesAsHeads(page), count
	} else {
		kv = c.heads(device.KVPlace{Page: page}, c.layout.Pages[page].Heads)
	}
	threads, keyGroup := threadsFor(divideUp(int(kv.head_size<<kv.block_shift), 8), 256), c.layout.KeyGroup()
	if kv.value_offset == 0 {
		keyGroup = 1
	}
	return launch(k, grid{X: count, Y: int(kv.heads)}, threads, C.struct_ExchangeArguments{
		run: b.device.base, blocks: b.device.base + address(count*c.layout.PageBytes), kv: kv, live_slots: C.int(liveSlots), key_group: C.int(keyGroup),
	})
}

// heads describes so many heads from a place on: those of a layer, or of a whole page.
func (c *kvCache) heads(from device.KVPlace, count int) C.struct_KVLayer {
	l := c.layout
	layer := l.Groups[l.Pages[from.Page].Group].KVLayer
	kv := C.struct_KVLayer{
		data: c.pool.base + address(l.PageOffset(from.Page)+from.Offset), page_bytes: C.int(l.PageBytes),
		heads: C.int(count), head_size: C.int(layer.HeadSize), element_bytes: C.int(l.Stored().Size()),
		block_shift: C.int(bits.TrailingZeros(uint(l.BlockSize))),
	}
	if !layer.IsLatent() {
		kv.value_offset = kv.head_size * kv.element_bytes << kv.block_shift
	}
	return kv
}

// piecesAsHeads describes a page of recurrent state as latent heads in a single slot, which no layout rearranges.
func (c *kvCache) piecesAsHeads(page int) C.struct_KVLayer {
	l := c.layout
	return C.struct_KVLayer{
		data: c.pool.base + address(l.PageOffset(page)), page_bytes: C.int(l.PageBytes),
		heads: C.int(l.State.Heads), head_size: C.int(l.State.PieceBytes / halfBytes), element_bytes: halfBytes,
	}
}

// kindOf returns the index of a group's kind.
func (c *kvCache) kindOf(group int) int {
	return slices.IndexFunc(c.kinds, func(k layerKind) bool { return group < k.firstGroup+k.groups })
}

func (c *kvCache) openOn(g *gpu) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.pool.openOn(g)
}

func (c *kvCache) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return errors.Join(c.staging.Close(), c.pool.Close())
}
