package driver

// #include "calls.h"
import "C"

import (
	"context"
	"time"
)

// Event marks a point in a stream; see [Stream.Record]. One that was never
// recorded counts as done.
type Event struct {
	context C.CUcontext
	handle  C.CUevent
}

// NewEvent makes an event that keeps no time, which is the cheaper kind.
func (c *Context) NewEvent() (*Event, error) { return c.newEvent(C.CU_EVENT_DISABLE_TIMING) }

// NewTimingEvent makes an event for [Event.Since].
func (c *Context) NewTimingEvent() (*Event, error) { return c.newEvent(C.CU_EVENT_DEFAULT) }

func (c *Context) newEvent(flags C.uint) (*Event, error) {
	var handle C.CUevent
	if err := check("cuEventCreate", C.call_cuEventCreate(c.handle, &handle, flags)); err != nil {
		return nil, err
	}
	return &Event{context: c.handle, handle: handle}, nil
}

// Done reports whether the work before the event's latest record is complete.
func (e *Event) Done() (bool, error) {
	return checkQuery("cuEventQuery", C.call_cuEventQuery(e.context, e.handle))
}

// Wait returns once the event is done, or with the cause of ctx's end; the work
// then goes on.
func (e *Event) Wait(ctx context.Context) error { return Poll(ctx, e.Done) }

// Since is the device's time from start to e. Both must be timing events, and done.
func (e *Event) Since(start *Event) (time.Duration, error) {
	var milliseconds C.float
	err := check("cuEventElapsedTime", C.call_cuEventElapsedTime(e.context, &milliseconds, start.handle, e.handle))
	return time.Duration(float64(milliseconds) * float64(time.Millisecond)), err
}

// Close returns at once, even if the event is not done.
func (e *Event) Close() error {
	return closeOnce(&e.context, "cuEventDestroy", func(context C.CUcontext) C.CUresult {
		return C.call_cuEventDestroy_v2(context, e.handle)
	})
}
