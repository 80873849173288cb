package ncclpair

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/baton-serving/baton/internal/host/awake"
	"github.com/baton-serving/baton/internal/nvidia/driver"
	"github.com/baton-serving/baton/internal/nvidia/nccl"
	"github.com/baton-serving/baton/kvconnector/internal/handoff"
)

// path is one rank of a communicator.
type path struct {
	*carrier
	stream *driver.Stream
	slots  chan driver.Pointer
	// comm and connectErr are set before connected is closed.
	comm       *nccl.Comm
	connectErr error
	connected  chan struct{}
	cancel     context.CancelFunc
	// posted are the transfers on the stream, oldest first.
	posted []posted
	// watchdog runs while anything is posted. It aborts on a goroutine of its
	// own, since a transfer that hangs can hold up the node's copies too.
	watchdog *awake.Timer
	timedOut atomic.Bool
	// abort runs abortAndDrain once, and makes later callers wait for that.
	abort func() error
}

type posted struct {
	slot driver.Pointer
	done *driver.Event
}

// connect joins a communicator in the background, as that waits for the peer.
func (c *carrier) connect(config nccl.Config, slots chan driver.Pointer) (*path, error) {
	stream, err := c.pool.Context.NewStream(driver.HighPriority)
	if err != nil {
		return nil, err
	}
	config.GPU, config.Stream, config.Scratch = c.pool.Context, stream, c.staging.Pointer()
	ctx, cancel := context.WithCancel(context.Background())
	l := &path{carrier: c, stream: stream, slots: slots, connected: make(chan struct{}), cancel: cancel}
	l.abort = sync.OnceValue(l.abortAndDrain)
	l.watchdog = awake.AfterFunc(c.deadline, func() {
		l.timedOut.Store(true)
		c.log.Warn("an NCCL transfer hangs", "nccl_log", c.library.LogTail())
		_ = l.abort() // Close acts on the result
	})
	l.watchdog.Stop()
	go func() {
		defer close(l.connected)
		l.comm, l.connectErr = c.library.Connect(ctx, config)
		if l.connectErr != nil {
			c.log.Warn("an NCCL communicator did not open", "cause", l.connectErr, "nccl_log", c.library.LogTail())
		}
	}()
	return l, nil
}

func (l *path) Transport() string  { return string(l.comm.Transport()) }
func (l *path) MaxChunkBytes() int { return l.slotBytes }

// check is the part of Poll that both ends share.
func (l *path) check() (handoff.PathState, error) {
	select {
	case <-l.connected:
	default:
		return handoff.Opening, nil
	}
	// A dead peer on the same host may raise no error at all.
	if l.timedOut.Load() {
		return handoff.Idle, fmt.Errorf("a transfer made no progress for %v", l.deadline)
	}
	if l.connectErr != nil || len(l.posted) == 0 {
		return handoff.Idle, l.connectErr
	}
	return handoff.Moving, l.comm.Err()
}

// post takes a slot, lets prepare fill it, and queues its transfer.
func (l *path) post(bytes int, transfer func(context.Context, driver.Pointer, int64) error, prepare func(driver.Pointer) error) error {
	if len(l.posted) == slotsPerPath {
		return handoff.ErrNotYet
	}
	var next posted
	select {
	case next.slot = <-l.slots:
	default:
		return handoff.ErrNotYet
	}
	var err error
	if next.done, err = l.pool.Context.NewEvent(); err != nil {
		l.slots <- next.slot
		return err
	}
	if len(l.posted) == 0 {
		l.watchdog.Restart()
	}
	// From here on Close gives the slot back, once the stream has drained.
	l.posted = append(l.posted, next)
	if err := prepare(next.slot); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), l.deadline)
	defer cancel()
	if err := transfer(ctx, next.slot, int64(bytes)); err != nil {
		return err
	}
	return l.stream.Record(next.done)
}

// oldestDone reports whether the oldest posted transfer is complete.
func (l *path) oldestDone() (bool, error) {
	if len(l.posted) == 0 {
		return false, nil
	}
	return l.posted[0].done.Done()
}

func (l *path) retireOldest() {
	_ = l.posted[0].done.Close() // nothing can be done about an event that will not go
	l.slots <- l.posted[0].slot
	l.posted = l.posted[1:]
	if len(l.posted) > 0 {
		l.watchdog.Restart()
	} else {
		l.watchdog.Stop()
	}
}

// abortAndDrain ends the communicator and waits for its stream to drain. Aborts have
// hung in past NCCL releases, and one may have to wait for the whole device,
// and so for another path's deadline.
func (l *path) abortAndDrain() error {
	<-l.connected
	ctx, cancel := context.WithTimeoutCause(context.Background(), 2*l.deadline, nccl.ErrStuck)
	defer cancel()
	err := l.connectErr
	if err == nil {
		err = l.comm.Abort(ctx)
	}
	if errors.Is(err, nccl.ErrStuck) {
		return err
	}
	return l.stream.Wait(ctx)
}

// Close aborts in the background, so that other links go on meanwhile.
func (l *path) Close() {
	l.cancel()
	l.closing.Go(func() {
		if err := l.abort(); errors.Is(err, nccl.ErrStuck) {
			l.giveUp(err)
			return
		}
		for len(l.posted) > 0 {
			l.retireOldest()
		}
		_ = l.stream.Close()
	})
}
