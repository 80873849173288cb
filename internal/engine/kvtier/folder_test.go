package kvtier

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
)

// On a network volume, other hosts need not see a write until its file has been closed.
func TestNoFileStaysOpenBetweenWrites(t *testing.T) {
	cfg := diskOf(t.TempDir(), 1000)
	w := newStepped(t, cfg)
	w.serve(conversation(1, 2))
	assert.Assert(t, w.folder.current != nil)
	descriptors, err := filepath.Glob("/proc/self/fd/*")
	assert.NilError(t, err)
	for _, descriptor := range descriptors {
		path, _ := os.Readlink(descriptor)
		assert.Check(t, !strings.HasSuffix(path, w.folder.current.name), "%s is open", path)
	}
}

func TestAFileThatIsBeingStartedIsNotTakenForDamaged(t *testing.T) {
	w := newStepped(t, diskOf(t.TempDir(), 1000))
	headless := filepath.Join(w.folder.path, w.folder.space.newFileName(w.folder.slots))
	assert.NilError(t, os.WriteFile(headless, nil, 0o600))
	for id := range 3 { // each file that is started makes the worker look at the folder
		w.serve(conversation(id, w.folder.slots))
	}
	assert.Equal(t, w.Stats()[0].Damaged, int64(0))
	w.folder.poll()
	assert.Equal(t, w.Stats()[0].Damaged, int64(1))
}

func TestWritingGoesOnWhenAnotherWorkerEvictsTheFile(t *testing.T) {
	cfg, names := diskOf(t.TempDir(), 1000), conversation(2, 2)
	w := newStepped(t, cfg)
	w.serve(conversation(1, 2))
	assert.NilError(t, os.Remove(filesIn(t, cfg.Dir)[0]))
	w.serve(names)
	assert.Equal(t, w.prefix(names), len(names))
	assert.Equal(t, w.Stats()[0].Failures, int64(0))
	w.checkObserver()
}
