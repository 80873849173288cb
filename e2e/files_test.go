package e2e

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/baton-serving/baton/internal/model/tinymodel"
)

func writeFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// editedModel copies the tiny model, with one file changed.
func editedModel(t *testing.T, name string, edit func(string) string) string {
	t.Helper()
	original, err := tinymodel.Dir()
	dir := t.TempDir()
	if err == nil {
		err = os.CopyFS(dir, os.DirFS(original))
	}
	if err != nil {
		t.Fatal(err)
	}
	writeFiles(t, dir, map[string]string{name: edit(readFile(t, dir, name))})
	return dir
}

func needsLinux(t *testing.T) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("this needs Linux")
	}
}

func skipWhereMissing(t *testing.T, connector string) {
	t.Helper()
	if connector != "zmq" {
		needsLinux(t)
	}
}
