package driver

// #include "calls.h"
import "C"

import (
	"fmt"
	"unsafe"
)

// Pointer is an address on a device.
type Pointer uint64

// Add returns the address that many bytes further on.
func (p Pointer) Add(bytes int64) Pointer { return p + Pointer(bytes) }

// Memory is an allocation on a device.
type Memory struct {
	context C.CUcontext
	base    Pointer
	size    int64
}

// Alloc reserves at least one byte of device memory, aligned to 256 bytes. Its
// contents are arbitrary.
func (c *Context) Alloc(bytes int64) (*Memory, error) {
	var base C.CUdeviceptr
	if err := check("cuMemAlloc", C.call_cuMemAlloc_v2(c.handle, &base, C.size_t(bytes))); err != nil {
		return nil, fmt.Errorf("allocating %d bytes on %s: %w", bytes, c.device.Name, err)
	}
	return &Memory{context: c.handle, base: Pointer(base), size: bytes}, nil
}

// Pointer is the address of the first byte.
func (m *Memory) Pointer() Pointer { return m.base }

// Size is the length in bytes.
func (m *Memory) Size() int64 { return m.size }

// Close frees the memory. Processes that imported it must close it first.
func (m *Memory) Close() error {
	return closeOnce(&m.context, "cuMemFree", func(context C.CUcontext) C.CUresult {
		return C.call_cuMemFree_v2(context, C.CUdeviceptr(m.base))
	})
}

// HostMemory is pinned host memory, the only kind that streams copy to and from
// without blocking. Go's collector and race detector do not see it.
type HostMemory struct {
	context C.CUcontext
	bytes   []byte
}

// AllocHost reserves pinned memory, which every device may copy to and from.
// Its contents are arbitrary.
func (c *Context) AllocHost(bytes int) (*HostMemory, error) {
	if bytes <= 0 { // the driver answers 0 with success and a null pointer
		return nil, fmt.Errorf("pinning %d bytes of host memory: %w", bytes, ErrInvalidValue)
	}
	var base unsafe.Pointer
	result := C.call_cuMemHostAlloc(c.handle, &base, C.size_t(bytes), C.CU_MEMHOSTALLOC_PORTABLE)
	if err := check("cuMemHostAlloc", result); err != nil {
		return nil, fmt.Errorf("pinning %d bytes of host memory: %w", bytes, err)
	}
	return &HostMemory{context: c.handle, bytes: unsafe.Slice((*byte)(base), bytes)}, nil
}

// Bytes is the memory itself, good until Close.
func (m *HostMemory) Bytes() []byte { return m.bytes }

// Close frees the memory.
func (m *HostMemory) Close() error {
	return closeOnce(&m.context, "cuMemFreeHost", func(context C.CUcontext) C.CUresult {
		base := unsafe.Pointer(&m.bytes[0])
		m.bytes = nil
		return C.call_cuMemFreeHost(context, base)
	})
}
