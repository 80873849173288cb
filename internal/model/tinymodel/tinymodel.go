// Package tinymodel owns the chat model that is built into Baton. It is served
// when no model was named and the hub cannot be reached, and it is the model of
// the end-to-end tests.
//
// It is an ordinary Llama folder, written by scripts/train_tiny_model.py. It
// knows a few answers by heart, and says that it is a test model when asked
// anything else.
package tinymodel

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"
)

// Name is the name under which the model is served.
const Name = "baton-tiny"

//go:embed model
var embedded embed.FS

// Dir returns a folder that holds the model, unpacking it if need be. The folder
// lies in the user's cache and is named after its content, so that versions of
// Baton never mix their files. Many processes may call Dir at once.
func Dir() (string, error) {
	files, err := readEmbedded()
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "baton", Name+"-"+contentID(files))
	return dir, unpack(files, dir)
}

// Use calls use with a folder that holds the model: that of [Dir] or, where there
// is no cache to write to, a private one that lasts only for the call.
func Use(use func(dir string) error) error {
	if dir, err := Dir(); err == nil {
		return use(dir)
	}
	files, err := readEmbedded()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", Name+"-")
	if err == nil {
		defer os.RemoveAll(dir)
		err = unpack(files, dir)
	}
	if err != nil {
		return fmt.Errorf("unpack the built-in model: %w", err)
	}
	return use(dir)
}

func readEmbedded() (map[string][]byte, error) {
	entries, err := embedded.ReadDir("model")
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	for _, entry := range entries {
		if files[entry.Name()], err = embedded.ReadFile(path.Join("model", entry.Name())); err != nil {
			return nil, err
		}
	}
	return files, nil
}

func contentID(files map[string][]byte) string {
	digest := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		fmt.Fprintf(digest, "%s %d\n", name, len(files[name]))
		digest.Write(files[name])
	}
	return fmt.Sprintf("%x", digest.Sum(nil)[:8])
}

// unpack writes each file that dir lacks or has damaged. Files are replaced one
// by one, and never removed, so a process that is reading them is not disturbed.
func unpack(files map[string][]byte, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for name, want := range files {
		target := filepath.Join(dir, name)
		if found, err := os.ReadFile(target); err == nil && bytes.Equal(found, want) {
			continue
		}
		if err := renameio.WriteFile(target, want, 0o600, renameio.WithTempDir(dir)); err != nil {
			return err
		}
	}
	return nil
}
