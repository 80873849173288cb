package nccl

import (
	"context"
	"fmt"
	"runtime"
	"sync"
)

// thread is the one OS thread on which a communicator's calls are made, in
// order. Before 2.27 NCCL keeps a call in progress in the caller's thread-local
// storage, so a thread can serve only one communicator, and only that thread can
// abort the call. It also lets callers give up on a C call that never returns.
type thread struct {
	calls chan func()

	stopOnce sync.Once
	stopping chan struct{}
	last     func() error // set before stopping is closed

	stopped chan struct{}
	lastErr error // set before stopped is closed
}

func startThread() *thread {
	t := &thread{calls: make(chan func()), stopping: make(chan struct{}), stopped: make(chan struct{})}
	go func() {
		runtime.LockOSThread() // for good, so that NCCL's state ends with the thread
		for {
			select {
			case call := <-t.calls:
				call()
			case <-t.stopping:
				t.lastErr = t.last()
				close(t.stopped)
				return
			}
		}
	}()
	return t
}

// do runs f on the thread. If ctx ends first, f may be left running.
func (t *thread) do(ctx context.Context, f func() error) error {
	result := make(chan error, 1)
	select {
	case t.calls <- func() { result <- f() }:
	case <-t.stopping:
		return ErrClosed
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (t *thread) isStopping() bool {
	select {
	case <-t.stopping:
		return true
	default:
		return false
	}
}

// stop ends the thread with a last call, after the one under way. Later stops
// wait for the first.
func (t *thread) stop(ctx context.Context, last func() error) error {
	t.stopOnce.Do(func() {
		t.last = last
		close(t.stopping)
	})
	select {
	case <-t.stopped:
		return t.lastErr
	case <-ctx.Done():
		return fmt.Errorf("%w: it has not let go of a communicator: %w", ErrStuck, context.Cause(ctx))
	}
}
