package kvtier

import (
	"bytes"
	"context"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/engine/kvpool"
)

const (
	pageBytes  = 2048
	blockBytes = 2 * pageBytes
	poolBlocks = 32
)

// memoryKV is a pool of blocks of two pages.
type memoryKV struct {
	device.KVCache
	layout *device.KVLayout
	// beforeRead, if set, is called in the midst of a copy.
	beforeRead func()

	mu     sync.Mutex
	blocks [poolBlocks][]byte
}

func (m *memoryKV) Layout() *device.KVLayout { return m.layout }

func (m *memoryKV) ReadBlocks(page int, ids []device.BlockID, _ int, dst []byte) error {
	if m.beforeRead != nil {
		m.beforeRead()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for i, id := range ids {
		copy(dst[i*pageBytes:], m.blocks[id][m.layout.Pages[page].Index*pageBytes:][:pageBytes])
	}
	return nil
}

func newKV(t testing.TB, windows ...int) *memoryKV {
	var layers []device.KVLayer
	for _, window := range append([]int{0}, windows...) {
		layers = append(layers, slices.Repeat([]device.KVLayer{{Heads: 1, HeadSize: 32, Window: window}}, 2)...)
	}
	layout, err := device.KVShape{Layers: layers, Blocks: poolBlocks, BlockSize: 8, DType: device.Float32}.Layout()
	assert.NilError(t, err)
	assert.Equal(t, layout.BlockBytes(), int64(blockBytes))
	return &memoryKV{layout: layout}
}

// kvOf spells a block's name, and differs from page to page.
func kvOf(name blockname.Name) []byte {
	return bytes.Repeat(append(name[:], 1), blockBytes/32)[:blockBytes]
}

func conversation(id, blocks int) []blockname.Name {
	names := make([]blockname.Name, blocks)
	var name blockname.Name
	for i := range names {
		name = name.Extend([]int32{int32(id)})
		names[i] = name
	}
	return names
}

// worker is a real pool over tiers. Unless a test calls Run, it does their background work itself, in settle.
type worker struct {
	*Tiers
	t    testing.TB
	kv   *memoryKV
	pool *kvpool.Pool

	mu       sync.Mutex
	observed map[holding]bool
}

type holding struct {
	blockname.Block
	medium blockname.Medium
}

func diskOf(dir string, blocks int) Config {
	return Config{Dir: dir, DiskBytes: int64(blocks) * blockBytes, Identity: "model"}
}

func newWorker(t testing.TB, cfg Config, windows ...int) *worker {
	w := &worker{t: t, kv: newKV(t, windows...), observed: map[holding]bool{}}
	cfg.KV, cfg.Log, cfg.Observer = w.kv, slog.New(slog.DiscardHandler), w.observe
	var err error
	w.Tiers, err = Open(cfg)
	assert.NilError(t, err)
	w.pool = kvpool.New(poolBlocks, w.Changed, w.Released)
	return w
}

// newStepped returns a worker with no goroutines.
func newStepped(t testing.TB, cfg Config, windows ...int) *worker {
	w := newWorker(t, cfg, windows...)
	if w.folder != nil {
		close(w.folder.stop)
		<-w.folder.done
	}
	return w
}

func (w *worker) observe(change blockname.Change) {
	w.mu.Lock()
	defer w.mu.Unlock()
	held := holding{change.Block, change.Medium}
	assert.Check(w.t, w.observed[held] == change.Removed, "changes must alternate")
	w.observed[held] = true
	if change.Removed {
		delete(w.observed, held)
	}
}

func (w *worker) publish(block blockname.Block) device.BlockID {
	id := w.pool.Take()
	w.kv.mu.Lock()
	w.kv.blocks[id] = kvOf(block.Name())
	w.kv.mu.Unlock()
	w.pool.Publish(id, block, blockname.Origin{})
	return id
}

func (w *worker) compute(names []blockname.Name) {
	var ids []device.BlockID
	for _, name := range names {
		ids = append(ids, w.publish(blockname.Block{Prefix: name}))
	}
	w.pool.Release(ids...)
}

func (w *worker) settle() {
	assert.NilError(w.t, w.copier.drain())
	if w.folder != nil {
		w.folder.drain()
	}
}

func (w *worker) serve(names []blockname.Name) {
	w.compute(names)
	w.settle()
}

// read fails the test if a wrong block passes.
func (w *worker) read(name blockname.Name) error {
	dst := make([]byte, blockBytes)
	err := w.Read(context.Background(), name, dst)
	assert.Check(w.t, err != nil || bytes.Equal(dst, kvOf(name)), "a wrong block was read")
	return err
}

// prefix counts the leading blocks that can be read.
func (w *worker) prefix(names []blockname.Name) int {
	for i, name := range names {
		if w.read(name) != nil {
			return i
		}
	}
	return len(names)
}

func (w *worker) readable(names []blockname.Name) (count int) {
	for _, name := range names {
		if w.read(name) == nil {
			count++
		}
	}
	return count
}

// checkObserver compares what the observer has heard with what the tiers hold.
func (w *worker) checkObserver() {
	held := 0
	for _, tier := range w.tiers {
		blocks, _, _ := tier.usage()
		held += blocks
		for heard := range w.observed {
			assert.Assert(w.t, heard.medium != tier.medium || tier.has(heard.Name()))
		}
	}
	assert.Equal(w.t, len(w.observed), held)
}

func filesIn(t testing.TB, dir string) []string {
	paths, err := filepath.Glob(filepath.Join(dir, folderName, "*.kv"))
	assert.NilError(t, err)
	return paths
}
