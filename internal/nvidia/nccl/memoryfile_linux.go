package nccl

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// newMemoryFile makes a file that needs no writable folder and ends with the
// process, and a path by which this process can open it.
func newMemoryFile() (file *os.File, path string, err error) {
	descriptor, err := unix.MemfdCreate("nccl log", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, "", err
	}
	path = fmt.Sprintf("/proc/self/fd/%d", descriptor)
	return os.NewFile(uintptr(descriptor), path), path, nil
}
