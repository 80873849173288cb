// Package zmqnet carries the hand-off protocol's messages over ZMQ and, under a
// cluster key, their large payloads over sealed streams.
package zmqnet

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/pebbe/zmq4"
	"golang.org/x/time/rate"

	"github.com/baton-serving/baton/internal/cluster/trust"
	"github.com/baton-serving/baton/internal/cluster/zsock"
	"github.com/baton-serving/baton/kvconnector/internal/handoff"
)

const (
	// An accepted link is named by the ROUTER's routing id, which is new for
	// each connection because dialling sockets set none.
	acceptedPrefix = "accepted/"
	dialledPrefix  = "dialled/"
	// framesPerSocket keeps one busy peer from starving the others.
	framesPerSocket = 16
	// maxSockets allows for thousands of exporters. Each takes three, with its monitor.
	maxSockets = 1 << 14
	// maxParts is one more than a routing id, a header and a payload.
	maxParts = 4
	// sendQueueLimit bounds what a peer that asks and never reads can make this
	// end hold. ZMQ drops frames at it, so it is far above any honest backlog.
	sendQueueLimit = 1 << 14
)

// network is a handoff.Network: a ROUTER for importers that dial in, and a
// DEALER for each exporter.
type network struct {
	waker
	ctx      *zmq4.Context
	options  zsock.Options
	port     int
	router   *zmq4.Socket
	dealers  map[handoff.Link]*zmq4.Socket
	links    map[*zmq4.Socket]handoff.Link
	dials    int
	poller   *zmq4.Poller
	borrowed zsock.Loans
	draft    zsock.Draft
	log      *slog.Logger
	warnings rate.Sometimes
}

// newNetwork returns a network that can dial, and has yet to listen.
func newNetwork(maxFrameBytes int, key trust.Key, log *slog.Logger) (_ *network, err error) {
	zsock.ReuseFrameMemory()
	n := &network{
		options: zsock.Options{MaxFrameBytes: maxFrameBytes, QueueLimit: sendQueueLimit, Key: key},
		log:     log, warnings: rate.Sometimes{Interval: trust.WarningInterval},
		dealers: map[handoff.Link]*zmq4.Socket{},
		links:   map[*zmq4.Socket]handoff.Link{},
		poller:  zmq4.NewPoller(),
	}
	if n.ctx, err = zmq4.NewContext(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, n.Close())
		}
	}()
	if err := errors.Join(n.ctx.SetMaxSockets(maxSockets), n.open(n.ctx)); err != nil {
		return nil, err
	}
	n.poller.Add(n.sleeper, zmq4.POLLIN)
	return n, nil
}

func (n *network) listen(address string) (err error) {
	options := n.options
	options.OnBreach = func(cause error) {
		n.warnings.Do(func() { n.log.Warn("refused a KV peer", "cause", cause) })
	}
	if n.router, n.port, err = zsock.Listen(n.ctx, address, options); err == nil {
		n.poller.Add(n.router, zmq4.POLLIN)
	}
	return err
}

func (n *network) Port() int { return n.port }

func (n *network) Dial(address string) (handoff.Link, error) {
	n.dials++
	link, options := handoff.Link(dialledPrefix+strconv.Itoa(n.dials)), n.options
	options.OnBreach = func(cause error) {
		if !errors.Is(cause, zsock.ErrHungUp) {
			cause = fmt.Errorf("%w: %w", handoff.ErrUnauthentic, cause)
		}
		n.report(handoff.Frame{Link: link, Dialled: true, Fault: cause})
	}
	dealer, err := zsock.Dial(n.ctx, address, options)
	if err != nil {
		return "", err
	}
	n.dealers[link], n.links[dealer] = dealer, link
	n.poller.Add(dealer, zmq4.POLLIN)
	return link, nil
}

func (n *network) HangUp(link handoff.Link) {
	if dealer := n.dealers[link]; dealer != nil {
		delete(n.dealers, link)
		delete(n.links, dealer)
		// Both calls fail only for a socket that they do not know.
		_ = n.poller.RemoveBySocket(dealer)
		_ = dealer.Close()
	}
}

func (n *network) Send(link handoff.Link, header, payload []byte) {
	socket, parts := n.dealers[link], make([][]byte, 0, 3)
	if routingID, accepted := strings.CutPrefix(string(link), acceptedPrefix); accepted {
		socket, parts = n.router, append(parts, []byte(routingID))
	}
	if socket == nil {
		return
	}
	parts = append(parts, header)
	if len(payload) > 0 {
		parts = append(parts, payload)
	}
	for _, part := range parts[:len(parts)-1] {
		if _, err := socket.SendBytes(part, zmq4.DONTWAIT|zmq4.SNDMORE); err != nil {
			return // the link is gone
		}
	}
	_ = n.draft.Send(socket, parts[len(parts)-1])
}

// Draft implements handoff.Drafter.
func (n *network) Draft(size int) []byte { return n.draft.Bytes(size) }

func (n *network) Receive(timeout time.Duration) ([]handoff.Frame, error) {
	n.borrowed.Return()
	// ZMQ counts in milliseconds; rounding down would spin through the last one.
	ready, err := n.poller.Poll((timeout + time.Millisecond - 1).Truncate(time.Millisecond))
	if err != nil {
		return nil, err
	}
	var frames []handoff.Frame
	for _, polled := range ready {
		for range framesPerSocket {
			parts, err := n.borrowed.Receive(polled.Socket, maxParts)
			if zsock.WouldBlock(err) {
				break
			}
			if err != nil && !errors.Is(err, zsock.ErrTooManyParts) {
				return nil, err
			}
			if polled.Socket != n.sleeper {
				frames = append(frames, n.frame(polled.Socket, parts))
			}
		}
	}
	return append(frames, n.takeFaults()...), nil
}

// frame leaves a message of the wrong shape without a header, so that the
// protocol treats it as damage.
func (n *network) frame(socket *zmq4.Socket, parts [][]byte) handoff.Frame {
	frame := handoff.Frame{Link: n.links[socket], Dialled: true}
	if socket == n.router {
		frame, parts = handoff.Frame{Link: handoff.Link(acceptedPrefix + string(parts[0]))}, parts[1:]
	}
	switch len(parts) {
	case 1:
		frame.Header = bytes.Clone(parts[0])
	case 2:
		frame.Header, frame.Payload = bytes.Clone(parts[0]), parts[1]
	}
	return frame
}

func (n *network) Close() error {
	n.borrowed.Return()
	n.draft.Discard()
	for link := range n.dealers {
		n.HangUp(link)
	}
	return errors.Join(closeSockets(n.router), n.close(), n.ctx.Term())
}
