package nccl

/*
#include <stdlib.h>
#include "calls.h"
*/
import "C"

import (
	"context"
	"errors"
	"fmt"
	"time"
	"unsafe"

	"github.com/baton-serving/baton/internal/nvidia/driver"
)

var (
	// ErrClosed is the error of calls made after, or cut short by, Abort or Destroy.
	ErrClosed = errors.New("the NCCL communicator is closed")
	// ErrStuck says that NCCL did not let go of a communicator in time. Its stream
	// and buffers can never be used again, and only an exit frees the device.
	ErrStuck = errors.New("NCCL is stuck")
)

// Comm is one rank's end of a communicator. Its methods are safe for concurrent
// use. After any error, abort it: its transfers no longer match the peer's.
type Comm struct {
	library   *Library
	gpu       *driver.Context
	stream    *driver.Stream
	transport Transport

	thread *thread
	// native is used on that thread alone.
	native *C.struct_communicator
}

// errorCheckInterval is how often Wait asks NCCL for errors.
const errorCheckInterval = 5 * time.Millisecond

// Transport is the way that this rank's bytes go.
func (c *Comm) Transport() Transport { return c.transport }

// Send queues the sending of device memory, and returns once the transfer is on
// the stream: work queued after that runs after it. Queue nothing on the stream
// from another goroutine meanwhile.
func (c *Comm) Send(ctx context.Context, src driver.Pointer, bytes int64) error {
	return c.postInTurn(ctx, true, src, bytes)
}

// Recv is [Comm.Send] for the receiving side.
func (c *Comm) Recv(ctx context.Context, dst driver.Pointer, bytes int64) error {
	return c.postInTurn(ctx, false, dst, bytes)
}

func (c *Comm) postInTurn(ctx context.Context, send bool, buffer driver.Pointer, bytes int64) error {
	if bytes <= 0 {
		return fmt.Errorf("an NCCL transfer of %d bytes: %w", bytes, ErrInvalidArgument)
	}
	select {
	case c.library.turn <- struct{}{}:
		defer func() { <-c.library.turn }()
		return c.post(ctx, send, buffer, bytes)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (c *Comm) post(ctx context.Context, send bool, buffer driver.Pointer, bytes int64) error {
	if send {
		return c.call(ctx, "ncclSend", func() C.ncclResult_t {
			return C.baton_nccl_send(c.native, C.size_t(buffer), C.size_t(bytes), c.stream.Handle())
		})
	}
	return c.call(ctx, "ncclRecv", func() C.ncclResult_t {
		return C.baton_nccl_recv(c.native, C.size_t(buffer), C.size_t(bytes), c.stream.Handle())
	})
}

// call makes one call into NCCL, and polls until it is no longer in progress.
func (c *Comm) call(ctx context.Context, name string, f func() C.ncclResult_t) error {
	poll := func() (bool, error) {
		if c.thread.isStopping() {
			return false, ErrClosed
		}
		result := f()
		f = c.state
		return result != C.ncclInProgress, check(name, result)
	}
	// NCCL takes its device from the thread's context.
	return c.thread.do(ctx, func() error {
		return c.gpu.Do(func() error { return driver.Poll(ctx, poll) })
	})
}

func (c *Comm) state() C.ncclResult_t { return C.baton_nccl_state(c.native) }

// Err returns the failure that NCCL has noticed, if any. Over a network that
// includes a dead peer; within a host it may not. It waits for a Send or Recv
// that another goroutine is making.
func (c *Comm) Err() error { return c.failure(context.Background()) }

func (c *Comm) failure(ctx context.Context) error {
	return c.thread.do(ctx, func() error {
		if c.thread.isStopping() {
			return ErrClosed
		}
		return check("NCCL transfer", c.state())
	})
}

// Wait polls done, which is the Done of an event or of the stream, and fails as
// soon as the communicator does. Use it in place of their own Wait: an abort
// also makes a stream go on, with the bytes missing.
func (c *Comm) Wait(ctx context.Context, done func() (bool, error)) error {
	checked := time.Now()
	return driver.Poll(ctx, func() (bool, error) {
		finished, err := done()
		if err != nil || !finished && time.Since(checked) < errorCheckInterval {
			return false, err
		}
		checked = time.Now()
		return finished, c.failure(ctx)
	})
}

// Abort ends the communicator and its transfers, whatever the peer does. The
// stream then drains; reuse buffers only after that. If ctx ends first, the
// error is [ErrStuck]. Later calls wait for the first Abort or Destroy.
func (c *Comm) Abort(ctx context.Context) error { return c.end(ctx, c.abort) }

// Destroy ends the communicator once its transfers are done. It may wait for the
// peer's Destroy and cannot be turned into an abort, so prefer [Comm.Abort]
// unless both ranks are known to be alive and closing.
func (c *Comm) Destroy(ctx context.Context) error {
	return c.end(ctx, func() error {
		if c.state() != C.ncclSuccess { // NCCL refuses to destroy such a communicator
			return c.abort()
		}
		return check("ncclCommDestroy", C.baton_nccl_destroy(c.native))
	})
}

func (c *Comm) abort() error { return check("ncclCommAbort", C.baton_nccl_abort(c.native)) }

func (c *Comm) end(ctx context.Context, release func() error) error {
	return c.thread.stop(ctx, func() error {
		err := c.gpu.Do(release)
		if err == nil { // else NCCL may still use it
			C.free(unsafe.Pointer(c.native))
		}
		return err
	})
}
