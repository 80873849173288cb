package kvtier

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/engine/eviction"
)

const (
	// WriteQueueBytes bounds the host memory of the blocks that wait for the disk, unless one recurrent state is larger.
	WriteQueueBytes = 256 << 20
	maxQueuedWrites = 1 << 14
	// maxReads bounds the threads and memory that a hung disk can keep.
	maxReads = 16
	// A file is what is evicted, so there are many. Each costs a read at start-up, so there are not too many.
	usualFiles, leastFiles, usualSlots = 4096, 32, 16
)

// disk is the tier in files. This part keeps the accounts and reads blocks.
// Whatever changes the folder is left to the goroutine of a [folder].
type disk struct {
	layout *device.KVLayout
	space  space
	path   string
	limit  int64
	// slots is the number of blocks in a file that this worker starts.
	slots    int
	ledger   *ledger
	log      *slog.Logger
	warnings rate.Sometimes
	// queue holds the KV of the blocks in writes.
	queue       slab
	writes      chan *write
	readBuffers chan []byte

	mu     sync.Mutex
	byName map[blockname.Name]location
	// files has every file of Baton's in the folder, of any space, by its id. A free id has nil.
	files   []*file
	freeIDs []int32
	// bytes is the most that files will take.
	bytes     int64
	order     *eviction.Order
	unwritten map[blockname.Name]*write
	freeQueue []int32
	// lastPart is the block of a snapshot that last asked for a place in the queue, and partsFit is the answer that it got.
	lastPart blockname.Block
	partsFit bool
	// used and damaged are what the folder has yet to note in the files.
	used    map[*file]time.Time
	damaged []record
}

type location struct {
	file int32
	slot uint16
	// known says that a sequence has been done with the block before.
	known bool
}

type file struct {
	id   int32
	name string
	size int64
	// slots is 0 until the file's header has been read. Those of another space never are.
	slots  int
	sealer sealer
	// blocks has one for each slot that is known to be filled.
	blocks []blockname.Block
	// unproven says that this worker wrote the file, and has reused nothing in it.
	unproven bool
	// writing says that this worker is filling the file, which keeps it from being evicted.
	writing bool
}

type record struct {
	*file
	slot int
}

// write is a block on its way to the disk.
type write struct {
	block blockname.Block
	place int32
	known bool
}

func newDisk(cfg Config, book *ledger) (*disk, error) {
	layout := cfg.KV.Layout()
	blockBytes := layout.BlockBytes()
	d := &disk{
		layout: layout, space: newSpace(cfg.Key, cfg.Identity, int(blockBytes)), path: filepath.Join(cfg.Dir, folderName), limit: cfg.DiskBytes,
		ledger: book, log: cfg.Log, warnings: rate.Sometimes{Interval: time.Minute}, readBuffers: make(chan []byte, maxReads),
		byName: map[blockname.Name]location{}, unwritten: map[blockname.Name]*write{}, used: map[*file]time.Time{},
	}
	if least := 2 * d.space.fileBytes(1); d.limit < least {
		return nil, fmt.Errorf("%d bytes are less than two KV blocks, which take %d", d.limit, least)
	}
	blocks := int(min(d.limit/blockBytes, maxBlocks))
	d.slots = min(max(blocks/usualFiles, min(blocks/leastFiles, usualSlots), 1), maxSlots)
	d.order = eviction.New(blocks)

	var err error
	places := max(int(min(WriteQueueBytes/blockBytes, maxQueuedWrites)), layout.State.Blocks, 1)
	if d.queue, err = newSlab(places, int(blockBytes)+tagBytes); err != nil {
		return nil, err
	}
	d.writes = make(chan *write, d.queue.slots)
	for place := d.queue.slots - 1; place >= 0; place-- {
		d.freeQueue = append(d.freeQueue, int32(place))
	}
	for range maxReads {
		d.readBuffers <- nil
	}
	return d, nil
}

func (d *disk) pathOf(f *file) string { return filepath.Join(d.path, f.name) }

// fail counts an error of the file system.
func (d *disk) fail(err error) {
	d.ledger.failures.Add(1)
	d.warnings.Do(func() {
		d.log.Warn("the KV disk tier has failed; what it cannot keep will be computed again", "cause", err)
	})
}

func (d *disk) noteDamage(f *file) {
	d.ledger.damaged.Add(1)
	d.warnings.Do(func() { d.log.Warn("KV on disk failed its check, and will be computed again", "file", d.pathOf(f)) })
}

func (d *disk) has(name blockname.Name) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	_, found := d.byName[name]
	return found
}

func (d *disk) read(ctx context.Context, name blockname.Name, dst []byte) error {
	d.mu.Lock()
	at, found := d.byName[name]
	if !found {
		d.mu.Unlock()
		return ErrMissing
	}
	r := record{d.files[at.file], int(at.slot)}
	d.mu.Unlock()

	err := d.readRecord(ctx, r, name, dst)
	switch {
	case err == nil || errors.Is(err, ctx.Err()):
		return err
	case errors.Is(err, fs.ErrNotExist): // another worker has evicted it
		err = ErrMissing
	case !errors.Is(err, ErrDamaged):
		d.fail(err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.dropLocked(r) && errors.Is(err, ErrDamaged) {
		d.noteDamage(r.file)
		d.damaged = append(d.damaged, r)
	}
	return err
}

// readRecord leaves the file to another goroutine, with memory of its own, since a read cannot be interrupted.
func (d *disk) readRecord(ctx context.Context, r record, name blockname.Name, dst []byte) error {
	var buffer []byte
	select {
	case buffer = <-d.readBuffers:
	case <-ctx.Done():
		return ctx.Err()
	}
	if buffer == nil {
		buffer = make([]byte, d.space.blockBytes+tagBytes)
	}
	sealed, read := buffer[:len(dst)+tagBytes], make(chan error)
	go func() {
		_, err := readAt(d.pathOf(r.file), sealed, d.space.recordOffset(r.slots, r.slot))
		select {
		case read <- err:
		case <-ctx.Done():
			d.readBuffers <- buffer
		}
	}()
	select {
	case err := <-read:
		defer func() { d.readBuffers <- buffer }()
		if errors.Is(err, io.EOF) || (err == nil && !r.sealer.openRecord(r.slot, name, sealed, dst)) {
			return ErrDamaged
		}
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func readAt(path string, dst []byte, offset int64) (int, error) {
	opened, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer opened.Close()
	return opened.ReadAt(dst, offset)
}

// indexLocked lets a block be found in the next slot of a file. Of two copies, it keeps the later.
func (d *disk) indexLocked(f *file, block blockname.Block, known bool) {
	name := block.Name()
	if _, found := d.byName[name]; !found {
		d.ledger.report(block, false)
	}
	d.byName[name] = location{f.id, uint16(len(f.blocks)), known}
	f.blocks = append(f.blocks, block)
}

// dropLocked does nothing unless the record is the one by which its block is found.
func (d *disk) dropLocked(r record) (dropped bool) {
	at, found := d.byName[r.blocks[r.slot].Name()]
	if !found || d.files[at.file] != r.file || int(at.slot) != r.slot {
		return false
	}
	delete(d.byName, r.blocks[r.slot].Name())
	d.ledger.report(r.blocks[r.slot], true)
	return true
}

func (d *disk) addFile(f *file) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.freeIDs) == 0 {
		d.freeIDs, d.files = append(d.freeIDs, int32(len(d.files))), append(d.files, nil)
	}
	last := len(d.freeIDs) - 1
	f.id, d.freeIDs = d.freeIDs[last], d.freeIDs[:last]
	d.files[f.id] = f
	d.bytes += f.size
}

// removeFile returns the number of blocks that can no longer be found.
func (d *disk) removeFile(f *file) (blocks int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for slot := range f.blocks {
		if d.dropLocked(record{f, slot}) {
			blocks++
		}
	}
	d.files[f.id], d.freeIDs = nil, append(d.freeIDs, f.id)
	d.bytes -= f.size
	d.order.Remove(f.id)
	delete(d.used, f)
	return blocks
}

// renew makes a file evictable, as the last one used.
func (d *disk) renew(f *file, unproven bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f.writing, f.unproven = false, f.unproven && unproven
	d.order.Add(eviction.Use{Slot: f.id, Reused: !f.unproven})
}

// victim returns nil if no file can be evicted.
func (d *disk) victim() *file {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.order.Len() == 0 {
		return nil
	}
	return d.files[d.order.Victim(len(d.byName))]
}

func (d *disk) queued(w *write) []byte {
	return d.queue.slot(w.place)[:d.layout.GroupBytes(w.block.Group)]
}

func (d *disk) reserve(block blockname.Block) []byte {
	name := block.Name()
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, found := d.byName[name]; found || d.unwritten[name] != nil {
		return nil
	}
	if !d.fitsQueueLocked(block) {
		d.ledger.skipped.Add(1)
		return nil
	}
	last := len(d.freeQueue) - 1
	w := &write{block: block, place: d.freeQueue[last]}
	d.freeQueue, d.unwritten[name] = d.freeQueue[:last], w
	return d.queued(w)
}

// fitsQueueLocked gives all the blocks of a snapshot, which come in order, the same answer. They
// come faster than any disk writes, so a busy one would otherwise get a part of each and keep none.
func (d *disk) fitsQueueLocked(block blockname.Block) bool {
	if block.Group < len(d.layout.Groups) {
		return len(d.freeQueue) > 0
	}
	if block.Prefix != d.lastPart.Prefix || block.Index <= d.lastPart.Index {
		d.partsFit = len(d.freeQueue) >= d.layout.State.Blocks-block.Index
	}
	d.lastPart = block
	return d.partsFit && len(d.freeQueue) > 0
}

func (d *disk) commit(block blockname.Block, good bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	w := d.unwritten[block.Name()]
	if good {
		d.writes <- w // it has room for the whole queue
	} else {
		d.dequeueLocked(w)
	}
}

func (d *disk) dequeueLocked(w *write) {
	delete(d.unwritten, w.block.Name())
	d.freeQueue = append(d.freeQueue, w.place)
}

func (d *disk) release(blocks []blockname.Block) {
	now := time.Now()
	var uses []eviction.Use
	d.mu.Lock()
	defer d.mu.Unlock()
	reused := true // only as far as the prefix is unbroken
	for _, block := range blocks {
		name := block.Name()
		d.order.Observe(name)
		at, found := d.byName[name]
		reused = reused && at.known
		if w := d.unwritten[name]; w != nil {
			w.known = true
		}
		if !found {
			continue
		}
		at.known = true
		d.byName[name] = at
		f := d.files[at.file]
		f.unproven = f.unproven && !reused
		if !f.writing && (len(uses) == 0 || uses[len(uses)-1].Slot != f.id) {
			// The start of a prefix counts as used last, after a restart too.
			d.used[f] = now.Add(-time.Duration(len(uses)) * time.Microsecond)
			uses = append(uses, eviction.Use{Slot: f.id, Reused: !f.unproven})
		}
	}
	d.order.Add(uses...)
}

func (d *disk) usage() (blocks int, bytes, limit int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.byName), d.bytes, d.limit
}
