package zsock

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/pebbe/zmq4"

	"github.com/baton-serving/baton/internal/cluster/trust"
)

// ErrHungUp is wrapped by the breach of a peer that left in mid-handshake.
var ErrHungUp = errors.New("the peer hung up during the ZMQ handshake, as one does that is stopping or has another key")

var monitors atomic.Uint64

// watch reports a socket's breaches, which ZMQ itself passes over in silence,
// until the socket is closed.
func watch(ctx *zmq4.Context, socket *zmq4.Socket, kind zmq4.Type, onBreach func(error)) error {
	if onBreach == nil {
		return nil
	}
	events := zmq4.EVENT_HANDSHAKE_FAILED_AUTH | zmq4.EVENT_MONITOR_STOPPED
	// A listener does without the others. One would report each health check that
	// only connects. And once libzmq 4.3 has reported a message that fails to decrypt,
	// it may neither read nor close that connection again; only a dialler can be replaced.
	if kind == zmq4.DEALER {
		events |= zmq4.EVENT_HANDSHAKE_FAILED_NO_DETAIL | zmq4.EVENT_HANDSHAKE_FAILED_PROTOCOL
	}
	monitor, err := ctx.NewSocket(zmq4.PAIR)
	if err != nil {
		return err
	}
	// ZMQ's I/O thread would wait at a full queue, so it has no limit.
	endpoint := fmt.Sprint("inproc://monitor-", monitors.Add(1))
	if err := errors.Join(monitor.SetRcvhwm(0), socket.Monitor(endpoint, events), monitor.Connect(endpoint)); err != nil {
		return errors.Join(err, monitor.Close())
	}
	go func() {
		defer monitor.Close()
		for {
			switch event, _, _, err := monitor.RecvEvent(0); {
			case err != nil, event == zmq4.EVENT_MONITOR_STOPPED:
				return
			case event == zmq4.EVENT_HANDSHAKE_FAILED_NO_DETAIL:
				onBreach(fmt.Errorf("%w; %w", ErrHungUp, trust.ErrStranger))
			default:
				onBreach(fmt.Errorf("a ZMQ peer did not prove itself, or its bytes were changed; %w", trust.ErrStranger))
			}
		}
	}()
	return nil
}
