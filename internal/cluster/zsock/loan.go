package zsock

/*
#cgo pkg-config: libzmq
#include <errno.h>
#include <stdlib.h>
#include <zmq.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

static void keep_freed_memory(int largest, int total) {
#ifdef __GLIBC__
	mallopt(M_MMAP_THRESHOLD, largest);
	mallopt(M_TRIM_THRESHOLD, total);
#endif
}

static void release(zmq_msg_t *frame) {
	zmq_msg_close(frame);
	free(frame);
}

// borrow returns NULL and sets errno if there is no frame.
static zmq_msg_t *borrow(void *socket) {
	zmq_msg_t *frame = malloc(sizeof *frame);
	if (!frame) return NULL;
	zmq_msg_init(frame);
	while (zmq_msg_recv(frame, socket, ZMQ_DONTWAIT) < 0) {
		int cause = errno;
		if (cause == EINTR) continue;
		release(frame);
		errno = cause;
		return NULL;
	}
	return frame;
}
*/
import "C"

import (
	"reflect"
	"sync"
	"unsafe"

	"github.com/pebbe/zmq4"
)

const (
	largestReusedBytes = 4 << 20
	keptFreeBytes      = 32 << 20
)

// ReuseFrameMemory has the C allocator keep the large frames that libzmq frees.
// By default it gives them back to the kernel, and each page of the next frame faults.
var ReuseFrameMemory = sync.OnceFunc(func() { C.keep_freed_memory(largestReusedBytes, keptFreeBytes) })

// Loans receives frames without copying them out of libzmq's memory. The zero
// value is ready, and one goroutine uses it.
type Loans struct{ frames []*C.zmq_msg_t }

// Receive is the package's Receive with DONTWAIT. Its parts are good until Return.
func (l *Loans) Receive(socket *zmq4.Socket, maxParts int) (parts [][]byte, err error) {
	for more := true; more; {
		frame, cause := C.borrow(handleOf(socket))
		if frame == nil {
			return nil, cause
		}
		more = C.zmq_msg_more(frame) != 0
		if len(parts) == maxParts {
			release(frame)
			err = ErrTooManyParts
			continue
		}
		l.frames = append(l.frames, frame)
		parts = append(parts, unsafe.Slice((*byte)(C.zmq_msg_data(frame)), C.zmq_msg_size(frame)))
	}
	return parts, err
}

// Return frees every frame that has been received.
func (l *Loans) Return() {
	for _, frame := range l.frames {
		release(frame)
	}
	l.frames = l.frames[:0]
}

func release(frame *C.zmq_msg_t) { C.release(frame) }

// handleOf reads a private field, since zmq4 has no call that does not copy.
// A release without that field fails this package's tests.
func handleOf(socket *zmq4.Socket) unsafe.Pointer {
	return reflect.ValueOf(socket).Elem().FieldByName("soc").UnsafePointer()
}
