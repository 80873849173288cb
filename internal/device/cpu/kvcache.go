package cpu

// #include "ops.h"
import "C"

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/host/hugepages"
)

var errCacheClosed = errors.New("the KV cache is closed")

// kvCache is a pool of pages, with each layer in them laid out as kv_layer in ops.h.
// It has huge pages, since a sequence's blocks are scattered, and with small ones
// attention would miss the TLB for every head of every block.
type kvCache struct {
	layout *device.KVLayout

	// mu is held for reading by whoever touches the memory, so that Close cannot
	// unmap it under a transfer.
	mu     sync.RWMutex
	memory region
}

func (p *processor) NewKVCache(shape device.KVShape) (device.KVCache, error) {
	layout, err := shape.Layout()
	if err != nil {
		return nil, err
	}
	size, err := byteCount(layout.Depth, layout.Blocks, layout.PageBytes)
	if err != nil {
		return nil, fmt.Errorf("KV cache: %w", err)
	}
	// The last panel of the last value may overhang.
	memory, err := mapRegion(size + C.PANEL*shape.DType.Size())
	if err != nil {
		return nil, fmt.Errorf("KV cache: %w", err)
	}
	hugepages.Advise(memory.data)
	_ = p.place.bind(memory.data) // OpenGroup has warned if this fails
	return &kvCache{layout: layout, memory: memory}, nil
}

func (c *kvCache) Layout() *device.KVLayout { return c.layout }

func (c *kvCache) ReadBlocks(page int, blocks []device.BlockID, tokens int, dst []byte) error {
	l := c.layout
	if err := l.CheckCopy(page, blocks, tokens, len(dst)); err != nil {
		return err
	}
	l.ClearUnused(page, dst)
	return c.whileOpen(func() error {
		for _, run := range l.Runs[page] {
			if run.Replica || len(blocks) == 0 {
				continue
			}
			C.baton_gather_blocks(bytesForC(c.page(page)[run.Offset:]), C.size_t(l.PageBytes), (*C.int32_t)(unsafe.SliceData(blocks)), C.size_t(len(blocks)),
				bytesForC(dst[run.WholeOffset:]), C.size_t(l.Whole.PageBytes), C.size_t(run.Bytes))
			for i := tokens / l.BlockSize; i < len(blocks) && !l.HoldsState(page); i++ {
				copied := dst[i*l.Whole.PageBytes+run.WholeOffset:][:run.Bytes]
				c.clearSlotsFrom(max(tokens-i*l.BlockSize, 0), copied, l.Groups[l.Pages[page].Group].KVLayer)
			}
		}
		return nil
	})
}

func (c *kvCache) clearSlotsFrom(first int, heads []byte, layer device.KVLayer) {
	slots, group, size := c.layout.BlockSize, c.layout.KeyGroup(), c.layout.Stored().Size()
	slotBytes := layer.HeadSize * size
	for head := range slices.Chunk(heads, slots*layer.HeadValues()*size) {
		if layer.IsLatent() {
			clear(head[first*slotBytes:])
			continue
		}
		keys, values := head[:len(head)/2], head[len(head)/2:]
		clear(values[first*slotBytes:])
		for start := first - first%group; start < slots; start += group {
			for lanes := range slices.Chunk(keys[start*slotBytes:][:group*slotBytes], group*size) {
				clear(lanes[max(first-start, 0)*size:])
			}
		}
	}
}

func (c *kvCache) WriteBlocks(page int, blocks []device.BlockID, src []byte) error {
	l := c.layout
	if err := l.CheckCopy(page, blocks, 0, len(src)); err != nil || len(blocks) == 0 {
		return err
	}
	return c.whileOpen(func() error {
		for _, run := range l.Runs[page] {
			C.baton_scatter_blocks(bytesForC(c.page(page)[run.Offset:]), C.size_t(l.PageBytes), (*C.int32_t)(unsafe.SliceData(blocks)), C.size_t(len(blocks)),
				bytesForC(src[run.WholeOffset:]), C.size_t(l.Whole.PageBytes), C.size_t(run.Bytes))
		}
		return nil
	})
}

// page returns the pool from a page of its first block on.
func (c *kvCache) page(index int) []byte { return c.memory.data[c.layout.PageOffset(index):] }

func bytesForC(data []byte) *C.char { return (*C.char)(unsafe.Pointer(unsafe.SliceData(data))) }

func (c *kvCache) layerForC(a device.Attention) (kv C.struct_kv_layer, err error) {
	l := c.layout
	layer, place := l.Layers[a.Layer], l.Places[a.Layer]
	kv = C.struct_kv_layer{
		page_bytes: C.size_t(l.PageBytes), dtype: uint32(l.Stored()), key_scale: 1, value_scale: 1,
		heads: C.int(layer.Heads), head_size: C.int(layer.HeadSize), window: C.int(min(layer.Window, maxDimension)), latent: C.int(layer.Latent),
		block_size: C.int(l.BlockSize), key_group: C.int(l.KeyGroup()), group: C.int(l.GroupOf(a.Layer)), groups: C.int(len(l.Groups)),
	}
	if l.Float8 {
		kv.key_scale, kv.value_scale = factor(a.KeyScale), factor(a.ValueScale)
	}
	err = c.whileOpen(func() error {
		kv.data = bytesForC(c.page(place.Page)[place.Offset:])
		return nil
	})
	return kv, err
}

// whileOpen calls use, and keeps the memory mapped until it returns.
func (c *kvCache) whileOpen(use func() error) error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.memory.data == nil {
		return errCacheClosed
	}
	return use()
}

func (c *kvCache) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.memory.Close()
}
