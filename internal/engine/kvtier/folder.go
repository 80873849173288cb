package kvtier

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/baton-serving/baton/internal/blockname"
)

// pollInterval is how soon a worker sees what others have written, and tries again after an error.
const pollInterval = time.Second

// folder does the disk tier's writing, on one goroutine that nothing waits for.
//
// Workers share a folder without locks. A file's name says how large it may grow. A worker creates a
// file empty, lists the folder, and evicts until all the names fit the limit, before it writes KV. Of
// two that do so at once, the later to list sees both. A file's time of modification is that of its last use.
//
// A file is closed after each write, since only then must a network volume show the write to other hosts.
type folder struct {
	*disk
	known map[string]*listed
	// current is the file being filled, if any.
	current *listed
	// polls counts those that have begun.
	polls int
	// failing stops writes until the next poll.
	failing bool
	// ready is closed once the folder has first been read, and done once run has returned.
	ready, stop, done chan struct{}
	// unusable is set before ready is closed, if the folder can never work.
	unusable error
}

// listed is what only the folder's goroutine knows of a file.
type listed struct {
	*file
	modified time.Time
	// readable says that the file is of this worker's space.
	readable bool
	// dueAt is 0 unless the file's head has made no sense, perhaps as it was being written. It is the poll by which it must.
	dueAt int
}

// overdue notes that a file's head makes no sense, and reports whether its writer has had time to finish it.
func (f *folder) overdue(l *listed) bool {
	l.dueAt = cmp.Or(l.dueAt, f.polls+1)
	return f.polls >= l.dueAt
}

func newFolder(d *disk) *folder {
	return &folder{disk: d, known: map[string]*listed{}, ready: make(chan struct{}), stop: make(chan struct{}), done: make(chan struct{})}
}

func isFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// makePrivate also narrows a folder that is there, as Kubernetes widens a volume's for its fsGroup.
func (f *folder) makePrivate() error {
	if err := os.MkdirAll(f.path, 0o700); err != nil {
		return err
	}
	info, err := os.Lstat(f.path)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return fmt.Errorf("%s is a link, and must be a folder", f.path)
	}
	return os.Chmod(f.path, 0o700)
}

func (f *folder) run() {
	defer close(f.done)
	// A full disk may yet get room.
	if err := f.makePrivate(); err != nil && !isFull(err) {
		f.unusable = err
		f.fail(err)
		close(f.ready)
		return
	}
	f.check(f.makeRoom())
	close(f.ready)
	ticks := time.NewTicker(pollInterval)
	defer ticks.Stop()
	for {
		select {
		case w := <-f.writes:
			f.store(w)
		case <-ticks.C:
			f.poll()
		case <-f.stop:
			f.drain()
			f.finishFile()
			f.annotate()
			return
		}
	}
}

func (f *folder) poll() {
	f.failing = false
	f.polls++
	f.check(f.refresh())
	f.annotate()
}

func (f *folder) drain() {
	for len(f.writes) > 0 {
		f.store(<-f.writes)
	}
}

// check counts an error, other than that of a file which another worker has evicted.
func (f *folder) check(err error) {
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		f.fail(err)
	}
}

func (f *folder) store(w *write) {
	if !f.failing {
		if err := f.append(w); err != nil {
			f.abandonFile(err)
		}
	}
	f.mu.Lock()
	f.dequeueLocked(w)
	if f.failing {
		f.ledger.skipped.Add(1)
	} else {
		f.indexLocked(f.current.file, w.block, w.known)
		f.ledger.stored.Add(1)
	}
	f.mu.Unlock()
	if f.current != nil && len(f.current.blocks) == f.current.slots {
		f.finishFile()
	}
}

func (f *folder) append(w *write) error {
	if f.current != nil {
		// This is checked first, since a record is sealed in place and cannot go to another file.
		if _, err := os.Lstat(f.pathOf(f.current.file)); errors.Is(err, fs.ErrNotExist) {
			f.forget(f.current) // another worker has evicted it
		}
	}
	if f.current == nil {
		if err := f.startFile(); err != nil {
			return err
		}
	}
	to, slot := f.current, len(f.current.blocks)
	if err := writeAt(f.pathOf(to.file), to.sealer.sealRecord(slot, w.block.Name(), f.queued(w)), f.space.recordOffset(to.slots, slot)); err != nil {
		return err
	}
	return writeAt(f.pathOf(to.file), to.sealer.sealEntry(slot, w.block), entryOffset(slot))
}

func (f *folder) startFile() error {
	if err := f.makePrivate(); err != nil {
		return err
	}
	name := f.space.newFileName(f.slots)
	started := &file{name: name, size: f.space.fileBytes(f.slots), slots: f.slots, sealer: f.space.sealer(name), unproven: true, writing: true}
	created, err := os.OpenFile(f.pathOf(started), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	f.current = &listed{file: started}
	f.known[name] = f.current
	f.addFile(started)
	_, err = created.Write(emptyHead(f.slots))
	if err := errors.Join(err, created.Close()); err != nil {
		return err
	}
	if err := f.makeRoom(); err != nil {
		return err
	}
	if f.current == nil {
		return fmt.Errorf("%s was removed as soon as it was made", f.pathOf(started))
	}
	return nil
}

// finishFile does not sync. What a power cut loses fails its check.
func (f *folder) finishFile() {
	if f.current == nil {
		return
	}
	f.modifiedSince(f.current)
	f.renew(f.current.file, true)
	f.current = nil
}

// abandonFile never writes a slot again, which would repeat its nonce.
func (f *folder) abandonFile(cause error) {
	f.fail(cause)
	f.failing = true
	abandoned := f.current
	f.finishFile()
	if abandoned != nil && len(abandoned.blocks) == 0 {
		f.check(f.evict(abandoned))
	}
	// Otherwise a disk that is smaller than the limit would keep its first blocks for ever.
	if isFull(cause) {
		_, err := f.evictNext()
		f.check(err)
	}
}

func (f *folder) makeRoom() error {
	err := f.refresh()
	for evicted := true; err == nil && evicted; {
		if blocks, size, _ := f.usage(); size <= f.limit && blocks <= maxBlocks {
			break
		}
		evicted, err = f.evictNext()
	}
	return err
}

// evictNext spares files that another worker has used since this one last looked, each once at most.
func (f *folder) evictNext() (evicted bool, err error) {
	for spared := 0; ; spared++ {
		victim := f.victim()
		if victim == nil {
			return false, nil
		}
		l := f.known[victim.name]
		if spared == len(f.known) || !f.modifiedSince(l) {
			return true, f.evict(l)
		}
		f.renew(victim, false)
	}
}

func (f *folder) modifiedSince(l *listed) bool {
	info, err := os.Lstat(f.pathOf(l.file))
	if err != nil || info.ModTime().Equal(l.modified) {
		return false
	}
	l.modified = info.ModTime()
	return true
}

func (f *folder) evict(l *listed) error {
	if err := os.Remove(f.pathOf(l.file)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	f.forget(l)
	return nil
}

func (f *folder) forget(l *listed) {
	if l == f.current {
		f.finishFile()
	}
	delete(f.known, l.name)
	f.ledger.evicted.Add(f.removeFile(l.file))
}

// refresh brings the accounts up to date with what other workers, or earlier ones, have done.
func (f *folder) refresh() error {
	entries, err := os.ReadDir(f.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	present := make(map[string]bool, len(entries))
	var found, growing []*listed
	for _, entry := range entries {
		present[entry.Name()] = true
		l := f.known[entry.Name()]
		if l == nil {
			found = f.appendIfOurs(found, entry)
		} else if l.readable && (l.slots == 0 || len(l.blocks) < l.slots) {
			growing = append(growing, l)
		}
	}
	for name, l := range f.known {
		if !present[name] {
			f.forget(l)
		}
	}
	slices.SortStableFunc(found, func(a, b *listed) int { return a.modified.Compare(b.modified) })
	for _, l := range found {
		f.known[l.name] = l
		f.addFile(l.file)
		f.renew(l.file, false)
	}
	head := make([]byte, entryOffset(maxSlots))
	for _, l := range slices.Concat(growing, found) {
		if l.readable {
			f.check(f.readTable(l, head))
		}
	}
	return nil
}

func (f *folder) appendIfOurs(found []*listed, entry fs.DirEntry) []*listed {
	spaceID, size, ours := parseFileName(entry.Name())
	if !ours || !entry.Type().IsRegular() {
		return found
	}
	l := &listed{file: &file{name: entry.Name(), size: size}, readable: spaceID == f.space.id}
	f.modifiedSince(l)
	return append(found, l)
}

// readTable takes in the entries of a file that are new. head is memory to read them to.
func (f *folder) readTable(l *listed, head []byte) error {
	length, err := readAt(f.pathOf(l.file), head, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	table, good := f.space.parseHead(head[:length], l.size)
	if !good || (l.slots != 0 && len(table) != l.slots*entryBytes) {
		if f.overdue(l) {
			f.noteDamage(l.file)
			return f.evict(l)
		}
		return nil
	}
	if l.slots == 0 {
		l.slots, l.sealer = len(table)/entryBytes, f.space.sealer(l.name)
	}
	f.readEntries(l, table)
	return nil
}

func (f *folder) readEntries(l *listed, table []byte) {
	entryAt := func(slot int) []byte { return table[slot*entryBytes:][:entryBytes] }
	unwritten := func(slot int) bool { return slot == l.slots || bytes.Equal(entryAt(slot), unwrittenEntry) }
	for slot := len(l.blocks); !unwritten(slot); slot++ {
		block, good := l.sealer.openEntry(slot, entryAt(slot))
		if !good && !bytes.Equal(entryAt(slot), droppedEntry) {
			if unwritten(slot+1) && !f.overdue(l) {
				return
			}
			f.noteDamage(l.file)
		}
		f.takeIn(l, block, good)
		l.dueAt = 0
	}
	l.dueAt = 0
}

func (f *folder) takeIn(l *listed, block blockname.Block, good bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !good {
		l.blocks = append(l.blocks, blockname.Block{})
		return
	}
	f.indexLocked(l.file, block, true)
	select {
	case <-f.ready:
		// What others write takes room too, so it must count as time.
		f.order.Observe(block.Name())
	default:
	}
}

// annotate tells other workers, and later ones, which files were used and which records are damaged.
func (f *folder) annotate() {
	f.mu.Lock()
	used, damaged := f.used, f.damaged
	f.used, f.damaged = map[*file]time.Time{}, nil
	f.mu.Unlock()
	for _, r := range damaged {
		f.check(writeAt(f.pathOf(r.file), droppedEntry, entryOffset(r.slot)))
	}
	for usedFile, at := range used {
		f.check(os.Chtimes(f.pathOf(usedFile), time.Time{}, at))
		f.modifiedSince(f.known[usedFile.name])
	}
}

func writeAt(path string, data []byte, offset int64) error {
	opened, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	_, err = opened.WriteAt(data, offset)
	return errors.Join(err, opened.Close())
}
