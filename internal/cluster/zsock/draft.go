package zsock

/*
#include <errno.h>
#include <stdlib.h>
#include <zmq.h>

// draft returns NULL if there is no memory.
static zmq_msg_t *draft(size_t size) {
	zmq_msg_t *frame = malloc(sizeof *frame);
	if (frame && zmq_msg_init_size(frame, size) == 0) return frame;
	free(frame);
	return NULL;
}

static int send_last(zmq_msg_t *frame, void *socket) {
	while (zmq_msg_send(frame, socket, ZMQ_DONTWAIT) < 0)
		if (errno != EINTR) return errno;
	return 0;
}
*/
import "C"

import (
	"syscall"
	"unsafe"

	"github.com/pebbe/zmq4"
)

// Draft is a frame that is written in libzmq's memory, so that sending it copies
// nothing. The zero value is ready, and one goroutine uses it.
type Draft struct {
	frame *C.zmq_msg_t
	data  []byte
}

// Bytes returns room for a frame, all of which the caller must write. It is good
// until the next Bytes, Send or Discard.
func (d *Draft) Bytes(size int) []byte {
	if len(d.data) != size {
		d.Discard()
		if d.frame = C.draft(C.size_t(size)); d.frame == nil {
			panic("zsock: out of memory")
		}
		d.data = unsafe.Slice((*byte)(C.zmq_msg_data(d.frame)), size)
	}
	return d.data
}

// Send ends a message with data, and does not wait. It copies data unless that is the draft.
func (d *Draft) Send(socket *zmq4.Socket, data []byte) error {
	if len(data) == 0 || len(data) != len(d.data) || &data[0] != &d.data[0] {
		_, err := socket.SendBytes(data, zmq4.DONTWAIT)
		return err
	}
	defer d.Discard()
	if cause := C.send_last(d.frame, handleOf(socket)); cause != 0 {
		return syscall.Errno(cause)
	}
	return nil
}

// Discard frees a draft that has not been sent.
func (d *Draft) Discard() {
	if d.frame != nil {
		release(d.frame)
	}
	*d = Draft{}
}
