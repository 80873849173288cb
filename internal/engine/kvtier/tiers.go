// Package kvtier keeps copies of a worker's KV blocks in host memory and on disk, so
// that a block which has left the pool need not be computed again.
//
// The pool tells [Tiers.Changed] and [Tiers.Released] what happens to its blocks, on the
// engine's goroutine. Run copies them down in the background. A copy pins nothing: it is
// thrown away if its block left the pool meanwhile. Each tier evicts on its own.
//
// A block's bytes are the pages of its group, end to end, as [device.KVCache.ReadBlocks]
// gives them. They are the same at every tensor-parallel size.
//
// Locate, Cost and Read are safe for concurrent use, and only Read does I/O.
package kvtier

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/device"
)

// These bound the waits for a disk, at the start and at the end.
const openTimeout, flushTimeout = 10 * time.Second, 5 * time.Second

// Errors of Read. Either way, the block must be computed.
var (
	ErrMissing = errors.New("the block is in no tier")
	ErrDamaged = errors.New("the block failed its check, and has been dropped")
)

// Config describes the tiers. A size of 0 leaves a tier out.
type Config struct {
	KV        device.KVCache
	HostBytes int64
	// DiskBytes bounds the files of all the workers that share Dir.
	Dir       string
	DiskBytes int64
	// Identity spells out the model, format and numerics. Only a worker with the same one, and the same Key, can read a file.
	Identity string
	// Key seals the files. Without one they are only checked.
	Key []byte
	// Observer, if set, is told of each block that a tier gains or loses, starting with those that Open finds on disk.
	Observer blockname.Observer
	Log      *slog.Logger
}

// store is one tier. Only the goroutine of Run calls reserve, commit and release.
type store interface {
	has(name blockname.Name) bool
	// read fills dst, which has the block's size, and never touches it after it has returned.
	read(ctx context.Context, name blockname.Name, dst []byte) error
	// reserve returns the memory to copy a block to, or nil if the tier has it or cannot take it now.
	reserve(block blockname.Block) []byte
	// commit follows each reserve that returned memory, and says whether the copy is good.
	commit(block blockname.Block, good bool)
	// release notes that a sequence is done with blocks, which are listed from its start.
	release(blocks []blockname.Block)
	usage() (blocks int, bytes, limit int64)
}

type tier struct {
	store
	*ledger
	cost *cost
}

// Tiers are a worker's tiers, the quickest first.
type Tiers struct {
	tiers  []tier
	copier *copier
	// folder is nil without a disk tier.
	folder *folder
	log    *slog.Logger
}

// Open prepares the tiers. The host tier's memory is taken at once. All is kept until the process ends.
// The caller must go on to Run.
func Open(cfg Config) (*Tiers, error) {
	t, layout := &Tiers{log: cfg.Log}, cfg.KV.Layout()
	if cfg.HostBytes > 0 {
		book := &ledger{medium: blockname.Host, observer: cfg.Observer}
		host, err := newHost(layout, cfg.HostBytes, book)
		if err != nil {
			return nil, fmt.Errorf("--kv-offloading-size: %w", err)
		}
		t.tiers = append(t.tiers, tier{host, book, newCost(layout.BlockBytes(), hostBytesPerSecond)})
	}
	if cfg.Dir != "" {
		if err := t.openDisk(cfg); err != nil {
			return nil, err
		}
	}
	t.copier = newCopier(cfg.KV, t.tiers)
	return t, nil
}

func (t *Tiers) openDisk(cfg Config) error {
	book := &ledger{medium: blockname.Disk, observer: cfg.Observer}
	d, err := newDisk(cfg, book)
	if err != nil {
		return fmt.Errorf("--kv-offloading-dir-size: %w", err)
	}
	t.tiers = append(t.tiers, tier{d, book, newCost(d.layout.BlockBytes(), diskBytesPerSecond)})
	t.folder = newFolder(d)
	began := time.Now()
	go t.folder.run()
	select {
	case <-t.folder.ready:
		if t.folder.unusable != nil {
			return fmt.Errorf("--kv-offloading-dir: %w", t.folder.unusable)
		}
		blocks, bytes, _ := d.usage()
		t.log.Info("the KV disk tier is open", "folder", d.path, "blocks", blocks, "bytes", bytes, "took", time.Since(began).Round(time.Millisecond))
	case <-time.After(openTimeout):
		t.log.Warn("the KV disk tier is slow to open; its blocks will be used once they are found", "folder", d.path)
	}
	return nil
}

// Run copies blocks down until ctx ends, and then, for a bounded time, what is still queued.
// It fails only if the pool cannot be read.
func (t *Tiers) Run(ctx context.Context) error {
	ended := make(chan error, 1)
	go func() {
		err := t.copier.run(ctx)
		if t.folder != nil {
			close(t.folder.stop)
			<-t.folder.done
		}
		ended <- err
	}()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-ended:
		return err
	case <-time.After(flushTimeout):
		t.log.Warn("some KV was not written to its tier in time, and will be computed again", "waited", flushTimeout)
		return nil
	}
}

// Changed is the pool's observer. If a block leaves the pool before it has been copied,
// Changed waits for the copy, though never for a disk, and for at most a small share of the time.
func (t *Tiers) Changed(change blockname.Change) { t.copier.changed(change) }

// Released is told of the blocks that a sequence has left in the pool's cache, from its start on.
// It does not keep ids.
func (t *Tiers) Released(ids []device.BlockID) { t.copier.released(ids) }

// Locate returns the quickest tier that has a block. The block may be gone by the time it is read.
func (t *Tiers) Locate(name blockname.Name) (medium blockname.Medium, found bool) {
	for _, tier := range t.tiers {
		if tier.has(name) {
			return tier.medium, true
		}
	}
	return 0, false
}

// Cost is the measured time that Read takes for a block of a tier.
func (t *Tiers) Cost(medium blockname.Medium) time.Duration {
	for _, tier := range t.tiers {
		if tier.medium == medium {
			return tier.cost.estimate(time.Now())
		}
	}
	return 0
}

// Read fills dst, of [device.KVLayout.GroupBytes], with a verified block from the quickest tier that has a good copy.
// It returns as soon as ctx ends, even if a disk hangs, and never touches dst afterwards.
func (t *Tiers) Read(ctx context.Context, name blockname.Name, dst []byte) error {
	err := ErrMissing
	for _, tier := range t.tiers {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if !tier.has(name) {
			continue
		}
		began := time.Now()
		err = tier.read(ctx, name, dst)
		tier.cost.observe(began, time.Now(), err == nil)
		if err == nil {
			tier.loaded.Add(1)
			break
		}
	}
	return err
}
