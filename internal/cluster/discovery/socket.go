package discovery

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/pebbe/zmq4"
	"golang.org/x/time/rate"

	"github.com/baton-serving/baton/internal/cluster/trust"
	"github.com/baton-serving/baton/internal/cluster/zsock"
)

const (
	// pollInterval is how soon a listener notices that it should stop.
	pollInterval = 100 * time.Millisecond
	// silenceLimit ends a connection that leads nowhere. No reply to a heartbeat would show that.
	silenceLimit = 3 * Interval
)

func socketOptions(policy trust.Policy, onBreach func(error)) zsock.Options {
	// A queue of one hands a proxy that comes up a heartbeat at once, and no backlog.
	return zsock.Options{MaxFrameBytes: maxHeartbeatBytes, QueueLimit: 1, SilenceLimit: silenceLimit, Key: policy.Key, OnBreach: onBreach}
}

// Announce sends beat() to the proxy at an IP address and port until ctx ends,
// and then says goodbye. The proxy may start, stop and restart meanwhile, with
// this key or another.
func Announce(ctx context.Context, proxy string, policy trust.Policy, beat func() Heartbeat) (err error) {
	zmq, err := zmq4.NewContext()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, zmq.Term()) }()
	warnings := rate.Sometimes{Interval: trust.WarningInterval}
	for left := false; !left && err == nil; {
		var breached atomic.Bool
		var socket *zmq4.Socket
		if socket, err = zsock.Dial(zmq, proxy, socketOptions(policy, func(cause error) {
			breached.Store(true)
			warnings.Do(func() { slog.Warn("cannot register with the proxy", "proxy", proxy, "cause", cause) })
		})); err != nil {
			return err
		}
		left, err = sendBeats(ctx, socket, &breached, beat)
		err = errors.Join(err, socket.Close())
	}
	return err
}

// sendBeats goes on until it has said goodbye, or the socket needs replacing.
func sendBeats(ctx context.Context, socket *zmq4.Socket, breached *atomic.Bool, beat func() Heartbeat) (left bool, err error) {
	// A goodbye may come so soon after a heartbeat that the queue is still full.
	if err := socket.SetSndtimeo(Interval / 4); err != nil {
		return false, err
	}
	for turn := 0; ; turn++ {
		heartbeat := beat()
		heartbeat.Leaving = ctx.Err() != nil
		frame, err := heartbeat.encode(turn)
		if err != nil {
			return false, err
		}
		_, err = socket.SendBytes(frame, 0)
		if err != nil && !zsock.WouldBlock(err) {
			return false, fmt.Errorf("cannot send a heartbeat: %w", err)
		}
		// After some kinds of damage ZMQ stops reconnecting, and only a full queue tells of it.
		if heartbeat.Leaving || err != nil {
			return heartbeat.Leaving, nil
		}
		select {
		case <-ctx.Done():
		case <-time.After(Interval):
		}
		if breached.Load() {
			return false, nil
		}
	}
}

// Listener receives heartbeats. One goroutine uses it at a time.
type Listener struct {
	// Port is the port that it is bound to.
	Port   int
	zmq    *zmq4.Context
	socket *zmq4.Socket
}

// Listen binds an IP address and port; port 0 picks a free one.
func Listen(address string, policy trust.Policy) (*Listener, error) {
	zmq, err := zmq4.NewContext()
	if err != nil {
		return nil, err
	}
	warnings := rate.Sometimes{Interval: trust.WarningInterval}
	socket, port, err := zsock.Listen(zmq, address, socketOptions(policy, func(cause error) {
		warnings.Do(func() { slog.Warn("refused a discovery peer", "cause", cause) })
	}))
	if err != nil {
		return nil, errors.Join(err, zmq.Term())
	}
	return &Listener{Port: port, zmq: zmq, socket: socket}, nil
}

// Serve passes on each heartbeat, and why each other message is refused, until ctx ends.
func (l *Listener) Serve(ctx context.Context, heard func(Heartbeat), refused func(error)) error {
	if err := l.socket.SetRcvtimeo(pollInterval); err != nil {
		return err
	}
	for ctx.Err() == nil {
		// A routing id, perhaps an empty delimiter, and the heartbeat.
		parts, err := zsock.Receive(l.socket, 0, 3)
		if zsock.WouldBlock(err) {
			continue
		}
		if errors.Is(err, zsock.ErrTooManyParts) {
			refused(err)
			continue
		}
		if err != nil {
			return fmt.Errorf("discovery socket: %w", err)
		}
		if heartbeat, err := decode(parts[len(parts)-1]); err != nil {
			refused(err)
		} else {
			heard(heartbeat)
		}
	}
	return nil
}

// Close frees the port. It is not called while Serve runs.
func (l *Listener) Close() error { return errors.Join(l.socket.Close(), l.zmq.Term()) }
