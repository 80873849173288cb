package tinymodel

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/baton-serving/baton/internal/model/checkpoint"
)

func setCacheHome(t *testing.T, home string) {
	t.Setenv("HOME", home)
	t.Setenv("XDG_CACHE_HOME", home)
}

// checkedDir calls Dir and compares the folder with the embedded files.
func checkedDir(t *testing.T) string {
	t.Helper()
	dir, err := Dir()
	if err != nil {
		t.Error(err)
	}
	files, err := readEmbedded()
	if err != nil {
		t.Error(err)
	}
	for name, want := range files {
		if got, err := os.ReadFile(filepath.Join(dir, name)); !bytes.Equal(got, want) {
			t.Errorf("%s differs from the embedded file (read error: %v)", name, err)
		}
	}
	return dir
}

func TestModelIsASmallCheckpoint(t *testing.T) {
	setCacheHome(t, t.TempDir())
	weights, err := checkpoint.Open(checkedDir(t))
	if err != nil {
		t.Fatal(err)
	}
	defer weights.Close()
	if tensor, ok := weights.Tensor("model.embed_tokens.weight"); !ok || tensor.DType != checkpoint.BF16 {
		t.Errorf("embedding = %+v, want BF16", tensor)
	}
	files, err := readEmbedded()
	if err != nil {
		t.Fatal(err)
	}
	total := 0
	for _, data := range files {
		total += len(data)
	}
	if total > 3e6 {
		t.Errorf("the model adds %d bytes to the binary; the limit is 3 MB", total)
	}
}

func TestConcurrentCallsShareOneFolder(t *testing.T) {
	home := t.TempDir()
	setCacheHome(t, home)
	dirs := make([]string, 4)
	var callers sync.WaitGroup
	for i := range dirs {
		callers.Go(func() { dirs[i] = checkedDir(t) })
	}
	callers.Wait()
	for _, dir := range dirs {
		if dir != dirs[0] || !strings.HasPrefix(dir, home) {
			t.Errorf("got %q, want one folder under %s", dirs, home)
		}
	}
}

func TestDamageIsRepaired(t *testing.T) {
	setCacheHome(t, t.TempDir())
	dir := checkedDir(t)
	if err := os.Truncate(filepath.Join(dir, "model.safetensors"), 100); err != nil {
		t.Fatal(err)
	}
	if again := checkedDir(t); again != dir {
		t.Errorf("moved from %s to %s", dir, again)
	}
}

func TestUnwritableCacheGivesAPrivateFolderForTheCall(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	setCacheHome(t, os.DevNull)
	err := Use(func(dir string) error {
		info, err := os.Stat(dir)
		if err != nil {
			return err
		}
		if filepath.Dir(dir) != temp || info.Mode().Perm() != 0o700 {
			t.Errorf("got %s with mode %v, want a private folder in %s", dir, info.Mode(), temp)
		}
		_, err = os.Stat(filepath.Join(dir, "model.safetensors"))
		return err
	})
	if left, _ := os.ReadDir(temp); err != nil || len(left) > 0 {
		t.Errorf("got %v, and left %v", err, left)
	}
}
