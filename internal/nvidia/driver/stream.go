package driver

// #include "calls.h"
import "C"

import (
	"context"
	"unsafe"
)

// Priority decides whose blocks a device starts first when streams compete.
type Priority int

// The priorities.
const (
	NormalPriority Priority = iota
	HighPriority
)

// Stream runs work in the order given. Its methods queue work and return; a
// kernel's failure is reported by some later call. Streams never wait for one
// another, except through [Stream.WaitEvent].
type Stream struct {
	context C.CUcontext
	handle  C.CUstream
}

// NewStream makes a stream.
func (c *Context) NewStream(priority Priority) (*Stream, error) {
	var least, level C.int // 0 is the driver's default level
	if priority == HighPriority {
		if err := check("cuCtxGetStreamPriorityRange", C.call_cuCtxGetStreamPriorityRange(c.handle, &least, &level)); err != nil {
			return nil, err
		}
	}
	var handle C.CUstream
	result := C.call_cuStreamCreateWithPriority(c.handle, &handle, C.CU_STREAM_NON_BLOCKING, level)
	if err := check("cuStreamCreateWithPriority", result); err != nil {
		return nil, err
	}
	return &Stream{context: c.handle, handle: handle}, nil
}

// Handle is the CUstream, which other libraries call a cudaStream_t.
func (s *Stream) Handle() unsafe.Pointer { return unsafe.Pointer(s.handle) }

// CopyToDevice queues a copy from part of a [HostMemory], which is read when
// the copy runs and must not change until then.
func (s *Stream) CopyToDevice(dst Pointer, src []byte) error {
	if len(src) == 0 {
		return nil
	}
	return check("cuMemcpyHtoDAsync",
		C.call_cuMemcpyHtoDAsync_v2(s.context, C.CUdeviceptr(dst), unsafe.Pointer(&src[0]), C.size_t(len(src)), s.handle))
}

// CopyToHost queues a copy to part of a [HostMemory].
func (s *Stream) CopyToHost(dst []byte, src Pointer) error {
	if len(dst) == 0 {
		return nil
	}
	return check("cuMemcpyDtoHAsync",
		C.call_cuMemcpyDtoHAsync_v2(s.context, unsafe.Pointer(&dst[0]), C.CUdeviceptr(src), C.size_t(len(dst)), s.handle))
}

// Copy queues a copy between two ranges of device memory that do not overlap.
// Either may be imported.
func (s *Stream) Copy(dst, src Pointer, bytes int64) error {
	if bytes == 0 {
		return nil
	}
	return check("cuMemcpyDtoDAsync",
		C.call_cuMemcpyDtoDAsync_v2(s.context, C.CUdeviceptr(dst), C.CUdeviceptr(src), C.size_t(bytes), s.handle))
}

// Memset queues the filling of device memory with one byte.
func (s *Stream) Memset(dst Pointer, value byte, bytes int64) error {
	if bytes == 0 {
		return nil
	}
	return check("cuMemsetD8Async",
		C.call_cuMemsetD8Async(s.context, C.CUdeviceptr(dst), C.uchar(value), C.size_t(bytes), s.handle))
}

// Record makes event stand for the work queued so far.
func (s *Stream) Record(event *Event) error {
	return check("cuEventRecord", C.call_cuEventRecord(s.context, event.handle, s.handle))
}

// WaitEvent holds back later work until the work that event stands for now is
// done. Recording the event again does not change that.
func (s *Stream) WaitEvent(event *Event) error {
	return check("cuStreamWaitEvent", C.call_cuStreamWaitEvent(s.context, s.handle, event.handle, 0))
}

// Done reports whether all queued work is complete.
func (s *Stream) Done() (bool, error) {
	return checkQuery("cuStreamQuery", C.call_cuStreamQuery(s.context, s.handle))
}

// Wait returns once the stream is idle, or with the cause of ctx's end; the
// work then goes on.
func (s *Stream) Wait(ctx context.Context) error { return Poll(ctx, s.Done) }

// Close returns at once. Work already queued still runs.
func (s *Stream) Close() error {
	return closeOnce(&s.context, "cuStreamDestroy", func(context C.CUcontext) C.CUresult {
		return C.call_cuStreamDestroy_v2(context, s.handle)
	})
}
