package driver

// #include "calls.h"
import "C"

import "unsafe"

// IPCHandle names a whole allocation to other processes on the same host.
type IPCHandle [C.sizeof_CUipcMemHandle]byte

// Export returns the handle of the allocation that starts at base. The driver packs
// small allocations into 2 MiB blocks and shares the whole block, so export only
// allocations whose size is a multiple of that.
func (c *Context) Export(base Pointer) (IPCHandle, error) {
	var handle C.CUipcMemHandle
	err := check("cuIpcGetMemHandle", C.call_cuIpcGetMemHandle(c.handle, &handle, C.CUdeviceptr(base)))
	return *(*IPCHandle)(unsafe.Pointer(&handle)), err
}

// ImportedMemory is another process's allocation, mapped into this one.
type ImportedMemory struct {
	context C.CUcontext
	base    Pointer
	size    int64
}

// Import maps an allocation that another process exported, from this device or
// one that it can access as a peer. It fails in the exporting process.
func (c *Context) Import(handle IPCHandle) (*ImportedMemory, error) {
	var base, start C.CUdeviceptr
	result := C.call_cuIpcOpenMemHandle_v2(c.handle, &base, *(*C.CUipcMemHandle)(unsafe.Pointer(&handle)),
		C.CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
	if err := check("cuIpcOpenMemHandle", result); err != nil {
		return nil, err
	}
	memory := &ImportedMemory{context: c.handle, base: Pointer(base)}
	var size C.size_t
	if err := check("cuMemGetAddressRange", C.call_cuMemGetAddressRange_v2(c.handle, &start, &size, base)); err != nil {
		_ = memory.Close() // the first error is the cause
		return nil, err
	}
	memory.size = int64(size) - int64(base-start)
	return memory, nil
}

// Pointer is the address of the first byte, in this process.
func (m *ImportedMemory) Pointer() Pointer { return m.base }

// Size is the number of bytes mapped, which is at least what the exporter
// allocated. Check a peer's offsets against it.
func (m *ImportedMemory) Size() int64 { return m.size }

// Close unmaps the memory.
func (m *ImportedMemory) Close() error {
	return closeOnce(&m.context, "cuIpcCloseMemHandle", func(context C.CUcontext) C.CUresult {
		return C.call_cuIpcCloseMemHandle(context, C.CUdeviceptr(m.base))
	})
}
