package kvtier

import (
	"bytes"
	"context"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"gotest.tools/v3/assert"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/device"
)

func TestWhatIsQueuedAtAStopIsThereAfterARestart(t *testing.T) {
	cfg, names := diskOf(filepath.Join(t.TempDir(), "new", "folder"), 1000), conversation(1, 20)
	cfg.Key = []byte("key")
	w := newWorker(t, cfg)
	w.compute(names)
	stopped, stop := context.WithCancel(t.Context())
	stop()
	assert.NilError(t, w.Run(stopped))
	assert.Equal(t, newStepped(t, cfg).prefix(names), len(names))

	assert.NilError(t, filepath.Walk(cfg.Dir, func(path string, info fs.FileInfo, err error) error {
		assert.Check(t, info.Mode().Perm()&0o077 == 0, "%s has the mode %v", path, info.Mode())
		data, _ := os.ReadFile(path)
		assert.Check(t, !bytes.Contains(data, names[0][:8]), "%s shows a name or its KV", path)
		return err
	}))
}

func TestAnotherKeyOrModelReadsNothing(t *testing.T) {
	for name, change := range map[string]func(*Config){"key": func(c *Config) { c.Key = []byte("other") }, "model": func(c *Config) { c.Identity = "other" }} {
		cfg, names := diskOf(t.TempDir(), 1000), conversation(1, 5)
		newStepped(t, cfg).serve(names)
		change(&cfg)
		other := newStepped(t, cfg)
		assert.Equal(t, other.readable(names), 0, name)

		// Nor if the file is given a name of its own space.
		assert.NilError(t, os.Rename(filesIn(t, cfg.Dir)[0], filepath.Join(other.folder.path, other.folder.space.newFileName(other.folder.slots))))
		other.folder.poll()
		other.folder.poll()
		assert.Equal(t, other.readable(names), 0, name)
		assert.Equal(t, other.Stats()[0].Damaged, int64(len(names)), name)
	}
}

func TestDamageIsCountedAndRepaired(t *testing.T) {
	const slots = 16
	record := func(slot int) int { return int(space{blockBytes: blockBytes}.recordOffset(slots, slot)) }
	flip := func(at int) func([]byte) []byte { return func(b []byte) []byte { b[at] ^= 1; return b } }
	for name, c := range map[string]struct {
		damage func([]byte) []byte
		left   int
	}{
		"a bit of KV":         {flip(record(1) + 9), 3},
		"a bit of an entry":   {flip(int(entryOffset(1))), 3},
		"a bit of the last":   {flip(int(entryOffset(3))), 3},
		"another version":     {flip(len(magic)), 0},
		"cut in a record":     {func(b []byte) []byte { return b[:record(2)+7] }, 2},
		"cut in the table":    {func(b []byte) []byte { return b[:40] }, 0},
		"emptied":             {func([]byte) []byte { return nil }, 0},
		"a record in another": {func(b []byte) []byte { copy(b[record(0):], b[record(1):record(2)]); return b }, 3},
	} {
		t.Run(name, func(t *testing.T) {
			cfg, names := diskOf(t.TempDir(), 1000), conversation(1, 4)
			newStepped(t, cfg).serve(names)
			path := filesIn(t, cfg.Dir)[0]
			data, err := os.ReadFile(path)
			assert.NilError(t, err)
			assert.NilError(t, os.WriteFile(path, c.damage(data), 0o600))

			w := newStepped(t, cfg)
			w.folder.poll()
			assert.Equal(t, w.readable(names), c.left)
			assert.Assert(t, w.Stats()[0].Damaged > 0)
			w.serve(names)
			w.folder.poll()
			w.checkObserver()
			assert.Equal(t, newStepped(t, cfg).prefix(names), len(names))
		})
	}
}

func TestWorkersShareAFolderWithinItsLimit(t *testing.T) {
	cfg, random := diskOf(t.TempDir(), 120), rand.New(rand.NewPCG(1, 2))
	otherModel := cfg
	otherModel.Identity = "other"
	workers := []*worker{newStepped(t, cfg), newStepped(t, cfg), newStepped(t, otherModel)}
	strangers := []string{filepath.Join(cfg.Dir, "notes"), filepath.Join(cfg.Dir, folderName, "mine.kv")}
	for _, path := range strangers {
		assert.NilError(t, os.WriteFile(path, nil, 0o600))
	}
	for id := range 100 {
		i, names := random.IntN(len(workers)), conversation(id, 1+random.IntN(10))
		workers[i].serve(names)
		if i < 2 {
			workers[1-i].folder.poll()
			assert.Equal(t, workers[1-i].prefix(names), len(names))
		}
		var size int64
		for _, path := range filesIn(t, cfg.Dir) {
			info, err := os.Stat(path)
			assert.NilError(t, err)
			size += info.Size()
		}
		assert.Assert(t, size <= cfg.DiskBytes)
	}
	for _, w := range workers {
		w.checkObserver()
		assert.Equal(t, w.Stats()[0].Damaged, int64(0))
		assert.Assert(t, w.Stats()[0].Evicted > 0)
	}
	for _, path := range strangers {
		assert.NilError(t, os.Remove(path))
	}
}

func TestAFileThatAnotherWorkerUsesIsKept(t *testing.T) {
	cfg, used := diskOf(t.TempDir(), 120), conversation(0, 6)
	writer, user := newStepped(t, cfg), newStepped(t, cfg)
	writer.serve(used)
	user.folder.poll()
	for id := range 40 {
		assert.Equal(t, user.prefix(used), len(used))
		user.serve(used)
		user.folder.poll()
		writer.serve(conversation(1+id, 6))
	}
	assert.Assert(t, writer.Stats()[0].Evicted > 0)
}

func TestAFolderThatIsDeletedIsMadeAgain(t *testing.T) {
	cfg, names := diskOf(t.TempDir(), 1000), conversation(1, 4)
	w := newStepped(t, cfg)
	w.serve(names)
	assert.NilError(t, os.RemoveAll(cfg.Dir))
	assert.ErrorIs(t, w.read(names[0]), ErrMissing)
	w.folder.poll()
	w.serve(names)
	assert.Equal(t, w.prefix(names), len(names))
}

func TestAFailingDiskIsLeftAloneUntilTheNextPoll(t *testing.T) {
	w, first, second := newStepped(t, diskOf(t.TempDir(), 1000)), conversation(1, 20), conversation(2, 4)
	w.serve(first)
	w.folder.abandonFile(syscall.ENOSPC)
	w.serve(second)
	stats := w.Stats()[0]
	assert.Assert(t, stats.Failures == 1 && stats.Skipped == 4 && stats.Evicted > 0, "%+v", stats)
	w.folder.poll()
	w.serve(second)
	assert.Equal(t, w.prefix(second), len(second))
}

func TestAHungReadEndsWithItsContext(t *testing.T) {
	cfg, names := diskOf(t.TempDir(), 1000), conversation(1, 1)
	w := newStepped(t, cfg)
	w.serve(names)
	// Opening a pipe waits for its other end.
	path := filesIn(t, cfg.Dir)[0]
	assert.NilError(t, os.Remove(path))
	assert.NilError(t, syscall.Mkfifo(path, 0o600))
	for range maxReads + 1 {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
		assert.ErrorIs(t, w.Read(ctx, names[0], make([]byte, blockBytes)), context.DeadlineExceeded)
		cancel()
	}
	assert.Assert(t, w.Cost(blockname.Disk) > time.Millisecond)
	end, err := os.OpenFile(path, os.O_RDWR, 0)
	assert.NilError(t, err)
	defer end.Close()
	for range maxReads {
		<-w.folder.readBuffers
	}
}

func TestAHungWriterDelaysNeitherThePoolNorTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newStepped(t, diskOf(t.TempDir(), 1000))
		w.folder.stop, w.folder.done, w.folder.freeQueue = make(chan struct{}), make(chan struct{}), w.folder.freeQueue[:5]
		defer close(w.folder.done)
		ctx, stop := context.WithCancel(t.Context())
		ended, began := make(chan error), time.Now()
		go func() { ended <- w.Run(ctx) }()
		for id := range 5 {
			w.compute(conversation(id, poolBlocks))
		}
		stop()
		assert.NilError(t, <-ended)
		assert.Equal(t, time.Since(began), flushTimeout)
		assert.Assert(t, w.Stats()[0].Skipped > 0)
	})
}

func TestUnusableSettingsAreNamed(t *testing.T) {
	file, linked := filepath.Join(t.TempDir(), "file"), t.TempDir()
	assert.NilError(t, os.WriteFile(file, nil, 0o600))
	assert.NilError(t, os.Symlink(t.TempDir(), filepath.Join(linked, folderName)))
	for want, cfg := range map[string]Config{
		"less than one KV block": {HostBytes: 1}, "less than two KV blocks": diskOf(linked, 1),
		"not a directory": diskOf(file, 100), "is a link": diskOf(linked, 100),
	} {
		cfg.KV, cfg.Log = newKV(t), slog.New(slog.DiscardHandler)
		_, err := Open(cfg)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzFile(f *testing.F) {
	cfg, names := diskOf(f.TempDir(), 64), conversation(1, 2)
	newStepped(f, cfg).serve(names)
	path := filesIn(f, cfg.Dir)[0]
	good, err := os.ReadFile(path)
	assert.NilError(f, err)
	f.Add(uint(0), []byte{}, uint(len(good)))
	f.Add(uint(12), []byte{0xff, 1}, uint(100))
	f.Fuzz(func(t *testing.T, at uint, patch []byte, length uint) {
		data := bytes.Clone(good)
		copy(data[at%uint(len(data)):], patch)
		data = data[:min(length, uint(len(data)))]
		assert.NilError(t, os.WriteFile(path, data, 0o600))
		w := newStepped(t, cfg)
		w.folder.poll()
		assert.Equal(t, w.readable(names) == len(names), bytes.Equal(data, good))
	})
}

// BenchmarkOpen times a start on a million blocks. It writes their tables alone.
func BenchmarkOpen(b *testing.B) {
	const blocks = 1 << 20
	cfg := diskOf(b.TempDir(), 2*blocks)
	d := newStepped(b, cfg).folder
	for id := range blocks / maxSlots {
		name, head := d.space.newFileName(maxSlots), emptyHead(maxSlots)
		sealer := d.space.sealer(name)
		for slot, prefix := range conversation(id, maxSlots) {
			copy(head[entryOffset(slot):], sealer.sealEntry(slot, blockname.Block{Prefix: prefix}))
		}
		assert.NilError(b, os.WriteFile(filepath.Join(d.path, name), head, 0o600))
	}
	cfg.KV, cfg.Log = newKV(b), slog.New(slog.DiscardHandler)
	for b.Loop() {
		tiers, err := Open(cfg)
		assert.NilError(b, err)
		assert.Equal(b, tiers.Stats()[0].Blocks, blocks)
		close(tiers.folder.stop)
	}
}

func TestABusyDiskGetsWholeSnapshots(t *testing.T) {
	const stateBlocks, places, writtenBetween = 6, 8, 2
	w, prefixes := newStepped(t, diskOf(t.TempDir(), 1000)), conversation(1, 12)
	w.kv.layout.State = device.StateGroup{Blocks: stateBlocks, Pages: 2}
	w.kv.layout.Pages = append(w.kv.layout.Pages, device.KVPage{Group: 1}, device.KVPage{Group: 1, Index: 1})
	w.folder.freeQueue = w.folder.freeQueue[:places]
	partsOf := func(prefix blockname.Name) (parts []blockname.Block, names []blockname.Name) {
		for index := range stateBlocks {
			part := blockname.Block{Prefix: prefix, Group: 1, Index: index}
			parts, names = append(parts, part), append(names, part.Name())
		}
		return parts, names
	}
	for _, prefix := range prefixes {
		var ids []device.BlockID
		parts, _ := partsOf(prefix)
		for _, part := range parts {
			ids = append(ids, w.publish(part))
		}
		w.pool.Release(ids...)
		assert.NilError(t, w.copier.drain())
		for range writtenBetween {
			w.folder.store(<-w.folder.writes)
		}
	}
	w.settle()
	var kept []int
	for _, prefix := range prefixes {
		_, names := partsOf(prefix)
		kept = append(kept, w.readable(names))
	}
	assert.DeepEqual(t, kept, []int{6, 0, 6, 0, 0, 6, 0, 0, 6, 0, 0, 6})
}
