// Package zsock opens ZMQ sockets with the options that all of Baton's need:
// IP addresses of either family, bounded frames, CURVE under a cluster key, and
// closing that never hangs.
package zsock

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"syscall"
	"time"

	"github.com/pebbe/zmq4"

	"github.com/baton-serving/baton/internal/cluster/trust"
)

const (
	// linger lets a last abort or goodbye leave before the socket closes.
	linger    = 200 * time.Millisecond
	reconnect = 50 * time.Millisecond
	// receiveQueueLimit bounds the messages that wait from each peer. TCP holds back the rest.
	receiveQueueLimit = 64
)

// ErrListen is wrapped by the error for a port that cannot be bound.
var ErrListen = errors.New("cannot listen")

// Options shape a socket.
type Options struct {
	// Publishes makes the socket a PUB, in place of a ROUTER or a DEALER. It must have no Key.
	Publishes bool
	// MaxFrameBytes is the largest frame accepted; a larger one drops the connection.
	MaxFrameBytes int
	// QueueLimit bounds the messages queued to send. Zero leaves that to the caller.
	QueueLimit int
	// SilenceLimit, if set, has a dialling socket ping its peer, and connect again
	// when a handshake or an answer takes that long.
	SilenceLimit time.Duration
	// Key, if there is one, admits only peers that have it. A context can have
	// one listening socket with a key.
	Key trust.Key
	// OnBreach, if set, is told on another goroutine of each peer that the ZAP check
	// refuses and, on a dialling socket, of each failed handshake and each message that
	// fails to decrypt. That socket may never reconnect, so its owner should replace it.
	OnBreach func(error)
}

// Listen binds a ROUTER to an IP address and port, and returns the port that it got.
func Listen(ctx *zmq4.Context, address string, opts Options) (*zmq4.Socket, int, error) {
	socket, endpoint, err := open(ctx, zmq4.ROUTER, address, opts)
	if err != nil {
		return nil, 0, err
	}
	if strings.HasSuffix(endpoint, ":0") {
		endpoint = strings.TrimSuffix(endpoint, "0") + "*"
	}
	if err = socket.Bind(endpoint); err == nil {
		endpoint, err = socket.GetLastEndpoint()
	}
	var bound netip.AddrPort
	if err == nil {
		bound, err = netip.ParseAddrPort(strings.TrimPrefix(endpoint, "tcp://"))
	}
	if err != nil {
		return nil, 0, errors.Join(fmt.Errorf("%w on %s: %w", ErrListen, address, err), socket.Close())
	}
	return socket, int(bound.Port()), nil
}

// Dial connects a DEALER to an IP address and port. It keeps reconnecting.
func Dial(ctx *zmq4.Context, address string, opts Options) (*zmq4.Socket, error) {
	socket, endpoint, err := open(ctx, zmq4.DEALER, address, opts)
	if err != nil {
		return nil, err
	}
	if limit := opts.SilenceLimit; limit > 0 {
		err = errors.Join(socket.SetHandshakeIvl(limit), socket.SetHeartbeatIvl(limit/2), socket.SetHeartbeatTimeout(limit))
	}
	if err == nil {
		err = socket.Connect(endpoint)
	}
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	return socket, nil
}

// open takes no names: what may be dialled is decided on addresses, and ZMQ
// would resolve a name again, perhaps to another.
func open(ctx *zmq4.Context, kind zmq4.Type, address string, opts Options) (*zmq4.Socket, string, error) {
	parsed, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, "", fmt.Errorf("%q is not an IP address and port", address)
	}
	if opts.Publishes {
		kind = zmq4.PUB
	}
	socket, err := ctx.NewSocket(kind)
	if err != nil {
		return nil, "", err
	}
	if err := errors.Join(
		socket.SetIpv6(parsed.Addr().Is6()),
		socket.SetLinger(linger),
		socket.SetReconnectIvl(reconnect),
		socket.SetMaxmsgsize(int64(opts.MaxFrameBytes+curveOverheadBytes)),
		socket.SetRcvhwm(receiveQueueLimit),
		socket.SetSndhwm(opts.QueueLimit),
		socket.SetTcpKeepalive(1),
		secure(ctx, socket, kind, opts.Key),
		watch(ctx, socket, kind, opts.OnBreach),
	); err != nil {
		return nil, "", errors.Join(err, socket.Close())
	}
	return socket, "tcp://" + parsed.String(), nil
}

// ErrTooManyParts is the error for a message that Receive has cut short.
var ErrTooManyParts = errors.New("a message of too many frames")

// Receive returns the next message. Of one with more than maxParts frames it
// keeps only that many, and returns them with ErrTooManyParts.
func Receive(socket *zmq4.Socket, flags zmq4.Flag, maxParts int) (parts [][]byte, err error) {
	var excess error
	for more := true; more; {
		part, err := socket.RecvBytes(flags)
		if err != nil {
			return nil, err
		}
		if len(parts) < maxParts {
			parts = append(parts, part)
		} else {
			excess = ErrTooManyParts
		}
		if more, err = socket.GetRcvmore(); err != nil {
			return nil, err
		}
	}
	return parts, excess
}

// WouldBlock reports whether err only means that there is nothing to do yet.
func WouldBlock(err error) bool { return zmq4.AsErrno(err) == zmq4.Errno(syscall.EAGAIN) }
