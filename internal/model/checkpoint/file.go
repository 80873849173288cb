package checkpoint

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
)

// weightFile is an open file and its size at the time.
type weightFile struct {
	*os.File
	size int64
}

func openWeightFile(path string) (*weightFile, error) {
	// Stat comes first because opening a named pipe would block.
	info, err := os.Stat(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", path, os.ErrNotExist)
	}
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s: not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return &weightFile{File: file, size: info.Size()}, nil
}

// read returns length bytes at offset. The caller bounds length.
func (f *weightFile) read(offset, length int64) ([]byte, error) {
	if err := f.checkHolds(offset, length); err != nil {
		return nil, err
	}
	data := make([]byte, length)
	_, err := io.ReadFull(io.NewSectionReader(f, offset, length), data)
	return data, err
}

// checkHolds reports a truncated file unless it has length bytes at offset.
func (f *weightFile) checkHolds(offset, length int64) error {
	if offset < 0 || length < 0 || length > f.size-offset {
		return fmt.Errorf("truncated: the file has %d bytes, but needs at least %d", f.size, uint64(offset)+uint64(length))
	}
	return nil
}

// hasAt reports whether the file has the given bytes at offset.
func (f *weightFile) hasAt(offset int64, magic string) bool {
	data, err := f.read(offset, int64(len(magic)))
	return err == nil && bytes.Equal(data, []byte(magic))
}

// checkNotPlaceholder recognizes what a failed download leaves in place of weights.
func (f *weightFile) checkNotPlaceholder() error {
	switch {
	case f.size == 0:
		return errors.New("truncated: the file is empty")
	case f.hasAt(0, "version https://git-lfs"):
		return errors.New("a Git LFS pointer, not the weights; run `git lfs pull` in that folder")
	case f.hasAt(0, "<!DOCTYPE"), f.hasAt(0, "<!doctype"), f.hasAt(0, "<html"):
		return errors.New("a web page, not the weights; download the file again")
	}
	return nil
}
