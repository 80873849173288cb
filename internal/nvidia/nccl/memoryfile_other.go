//go:build !linux

package nccl

import (
	"errors"
	"os"
)

// newMemoryFile fails, since NCCL runs only on Linux.
func newMemoryFile() (file *os.File, path string, err error) { return nil, "", errors.ErrUnsupported }
