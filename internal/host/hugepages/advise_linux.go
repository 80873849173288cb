package hugepages

import "golang.org/x/sys/unix"

// Advise is only advice, so a kernel that refuses it is no error.
func Advise(data []byte) { _ = unix.Madvise(data, unix.MADV_HUGEPAGE) }
