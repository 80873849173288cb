package ncclpair

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/baton-serving/baton/internal/device/cuda"
	"github.com/baton-serving/baton/internal/host/awake"
	"github.com/baton-serving/baton/internal/nvidia/driver"
	"github.com/baton-serving/baton/internal/nvidia/nccl"
	"github.com/baton-serving/baton/kvconnector/internal/gpupool"
	"github.com/baton-serving/baton/kvconnector/internal/handoff"
)

// path is one end of a link's communicators, which open, time out and end together.
type path struct {
	*carrier
	plan *gpupool.Plan
	// streams has each rank's.
	streams []*driver.Stream
	slots   chan slot
	// comms has each route's. It and connectErr are set before connected is closed.
	comms      []*nccl.Comm
	connectErr error
	connected  chan struct{}
	cancel     context.CancelFunc
	// polls counts the times that a communicator was asked for errors.
	polls int
	// posted are the chunks on the streams, oldest first.
	posted []posted
	// watchdog runs while anything is posted. It aborts on a goroutine of its
	// own, since a transfer that hangs can hold up the node's copies too.
	watchdog *awake.Timer
	timedOut atomic.Bool
	// abort runs abortAndDrain once, and makes later callers wait for that.
	abort func() error
}

type posted struct {
	slot slot
	// parts has each route's place in the slot, and done an event for each rank.
	parts []cuda.Region
	done  []*driver.Event
}

// connect joins the communicators in the background, as that waits for the peer.
func (c *carrier) connect(plan *gpupool.Plan, ids []byte, config nccl.Config, slots chan slot) (*path, error) {
	l := &path{carrier: c, plan: plan, slots: slots, connected: make(chan struct{})}
	for _, rank := range c.pools.Ranks {
		stream, err := rank.Context.NewStream(driver.HighPriority)
		if err != nil {
			l.closeStreams()
			return nil, err
		}
		l.streams = append(l.streams, stream)
	}
	ctx, cancel := context.WithCancel(context.Background())
	l.cancel = cancel
	l.abort = sync.OnceValue(l.abortAndDrain)
	l.watchdog = awake.AfterFunc(c.deadline, func() {
		l.timedOut.Store(true)
		c.log.Warn("an NCCL transfer hangs", "nccl_log", c.library.LogTail())
		_ = l.abort() // Close acts on the result
	})
	l.watchdog.Stop()
	go func() {
		defer close(l.connected)
		l.connectErr = l.joinAll(ctx, ids, config)
		if l.connectErr != nil {
			c.log.Warn("an NCCL communicator did not open", "cause", l.connectErr, "nccl_log", c.library.LogTail())
		}
	}()
	return l, nil
}

// joinAll goes route by route, as the peer does, since each warms up on its rank's stream.
func (l *path) joinAll(ctx context.Context, ids []byte, config nccl.Config) error {
	for i, route := range l.plan.Routes {
		rank := route.Rank()
		config.ID = nccl.UniqueID(ids[i*idBytes:])
		config.GPU, config.Stream, config.Scratch = l.pools.Ranks[rank].Context, l.streams[rank], l.staging[rank].Pointer()
		comm, err := l.library.Connect(ctx, config)
		if err != nil {
			if config.Rank == 0 { // which made the ids
				l.library.Abandon(len(l.plan.Routes) - i - 1)
			}
			return fmt.Errorf("between this worker's rank %d and the peer's rank %d: %w", rank, route.PeerRank(), err)
		}
		l.comms = append(l.comms, comm)
	}
	return nil
}

// Transport names each that a route has, so that a slow one is not hidden.
func (l *path) Transport() string {
	var names []string
	for _, comm := range l.comms {
		names = append(names, string(comm.Transport()))
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), "+")
}

func (l *path) MaxChunkBytes() int { return l.plan.MaxChunkBytes(l.slotBytes) }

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
	// Asking takes a switch of threads, so the communicators take turns.
	l.polls++
	return handoff.Moving, l.comms[l.polls%len(l.comms)].Err()
}

// transfer is [nccl.Comm.Send] or [nccl.Comm.Recv].
type transfer func(*nccl.Comm, context.Context, driver.Pointer, int64) error

// post takes a slot, lets prepare fill it, and queues each route's transfer.
func (l *path) post(chunk handoff.Chunk, move transfer, prepare func(parts []cuda.Region) error) error {
	if len(l.posted) == slotsPerPath {
		return handoff.ErrNotYet
	}
	var taken slot
	select {
	case taken = <-l.slots:
	default:
		return handoff.ErrNotYet
	}
	if len(l.posted) == 0 {
		l.watchdog.Restart()
	}
	// From here on Close gives the slot back, once the streams have drained.
	parts := l.plan.Pack(chunk, func(rank int) driver.Pointer { return l.staging[rank].Pointer().Add(int64(taken)) })
	l.posted = append(l.posted, posted{slot: taken, parts: parts})
	next := &l.posted[len(l.posted)-1]
	if err := prepare(next.parts); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), l.deadline)
	defer cancel()
	for i, route := range l.plan.Routes {
		if err := move(l.comms[i], ctx, driver.Pointer(next.parts[i].Base), int64(l.plan.Bytes(route, chunk))); err != nil {
			return err
		}
	}
	for rank, stream := range l.streams {
		done, err := l.pools.Ranks[rank].Context.NewEvent()
		if err != nil {
			return err
		}
		next.done = append(next.done, done)
		if err := stream.Record(done); err != nil {
			return err
		}
	}
	return nil
}

// oldestDone reports whether the oldest posted chunk is complete on every rank.
func (l *path) oldestDone() (bool, error) {
	if len(l.posted) == 0 {
		return false, nil
	}
	for _, event := range l.posted[0].done {
		done, err := event.Done()
		if !done || err != nil {
			return false, err
		}
	}
	return true, nil
}

func (l *path) retireOldest() {
	for _, event := range l.posted[0].done {
		_ = event.Close() // nothing can be done about an event that will not go
	}
	l.slots <- l.posted[0].slot
	l.posted = l.posted[1:]
	if len(l.posted) > 0 {
		l.watchdog.Restart()
	} else {
		l.watchdog.Stop()
	}
}

// abortAndDrain ends the communicators and waits for their streams to drain. Aborts have
// hung in past NCCL releases, and one may have to wait for the whole device,
// and so for another path's deadline.
func (l *path) abortAndDrain() error {
	<-l.connected
	ctx, cancel := context.WithTimeoutCause(context.Background(), 2*l.deadline, nccl.ErrStuck)
	defer cancel()
	// All at once, since one abort may wait for the transfers of another communicator.
	failures := make([]error, len(l.comms))
	var aborts sync.WaitGroup
	for i, comm := range l.comms {
		aborts.Go(func() { failures[i] = comm.Abort(ctx) })
	}
	aborts.Wait()
	err := errors.Join(append(failures, l.connectErr)...)
	if errors.Is(err, nccl.ErrStuck) {
		return err
	}
	for _, stream := range l.streams {
		err = errors.Join(err, stream.Wait(ctx))
	}
	return err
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
		l.closeStreams()
	})
}

func (l *path) closeStreams() {
	for _, stream := range l.streams {
		_ = stream.Close()
	}
}
