// Package checkpoint owns the weight files of a Hugging Face folder: safetensors
// and pytorch_model.bin, whole or in shards. It finds each tensor's bytes and
// leaves their meaning to the caller.
//
// Open reads only headers, and checks that every tensor lies inside its file.
// Files are untrusted: no code in a pickle runs, and no length in a header is
// allocated unchecked. A Checkpoint and its Tensors are safe for concurrent use
// until Close.
package checkpoint

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// format is one way to store weights.
type format struct {
	fileName string
	list     func(file *weightFile) (map[string]*Tensor, error)
}

// formats is in order of preference, which is that of transformers.
var formats = []format{
	{"model.safetensors", listSafetensors},
	{"pytorch_model.bin", listTorch},
}

// Checkpoint is the set of tensors in one folder.
type Checkpoint struct {
	tensors map[string]*Tensor
	files   []*weightFile
}

// Open lists the tensors in dir. An error is one line that names the file and
// the cause.
func Open(dir string) (*Checkpoint, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	has := func(name string) bool {
		return slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return entry.Name() == name })
	}
	c := &Checkpoint{tensors: map[string]*Tensor{}}
	for _, format := range formats {
		switch path := filepath.Join(dir, format.fileName); {
		case has(format.fileName):
			c.tensors, err = c.openFile(path, format)
		case has(format.fileName + indexSuffix):
			err = c.openShards(path+indexSuffix, format)
		default:
			continue
		}
		if err != nil {
			c.Close()
			return nil, err
		}
		return c, nil
	}
	return nil, noWeightsError(dir, entries)
}

// Tensor returns the tensor with the given name, if there is one.
func (c *Checkpoint) Tensor(name string) (*Tensor, bool) {
	tensor, ok := c.tensors[name]
	return tensor, ok
}

// Names returns the names of all tensors, sorted.
func (c *Checkpoint) Names() []string {
	return slices.Sorted(maps.Keys(c.tensors))
}

// Close closes the files. Reading a Tensor fails afterwards.
func (c *Checkpoint) Close() error {
	var errs []error
	for _, file := range c.files {
		errs = append(errs, file.Close())
	}
	c.files = nil
	return errors.Join(errs...)
}

// openFile lists the tensors of one file, which stays open until Close.
func (c *Checkpoint) openFile(path string, format format) (map[string]*Tensor, error) {
	file, err := openWeightFile(path)
	if err != nil {
		return nil, err
	}
	c.files = append(c.files, file)
	if err := file.checkNotPlaceholder(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	tensors, err := format.list(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(tensors) == 0 {
		return nil, fmt.Errorf("%s: holds no tensors", path)
	}
	return tensors, nil
}

func noWeightsError(dir string, entries []os.DirEntry) error {
	const wanted = "model.safetensors or pytorch_model.bin, or an index of their shards"
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch filepath.Ext(path) {
		case ".gguf", ".h5", ".msgpack", ".onnx", ".pt", ".pth", ".ckpt":
			return fmt.Errorf("%s: unsupported weight format; Baton reads %s", path, wanted)
		case ".safetensors":
			return fmt.Errorf("%s: not listed by any index; Baton reads %s", path, wanted)
		}
	}
	return fmt.Errorf("%s: no weights found; Baton reads %s", dir, wanted)
}
