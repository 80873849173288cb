package zmqnet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/baton-serving/baton/internal/cluster/zsock"
	"github.com/baton-serving/baton/kvconnector/internal/handoff"
	"github.com/baton-serving/baton/kvconnector/internal/sealed"
)

// Under a key, the first byte of a message's second frame says what follows it.
const (
	// markInline: the payload.
	markInline = 'i'
	// markSealed: the size of the payload, which is the stream's next record.
	markSealed = 's'
	// markSecret: the stream's secret. It is the dialler's first message.
	markSecret = 'k'
	// markExpected: nothing. The listener's mux now expects the stream.
	markExpected = 'e'
)

// maxInlineBytes is what CURVE encrypts in less time than a stream takes to wake.
const maxInlineBytes = 1024

// sealedNetwork is a network under a cluster key. Messages go by CURVE and their
// large payloads by a sealed stream, and are put together again in order.
type sealedNetwork struct {
	*network
	mux         *sealed.PortMux
	sealedLinks map[handoff.Link]*sealedLink
	// lent are the records that the last Receive returned.
	lent [][]byte
}

type sealedLink struct {
	stream *sealed.Stream
	// address is where the stream has yet to be dialled.
	address string
	dialled bool
	// held are the frames from the first one that still lacks its payload.
	held []heldFrame
}

type heldFrame struct {
	handoff.Frame
	awaitsRecord bool
}

// listen puts a mux on address, and the ROUTER behind it on loopback.
func (n *sealedNetwork) listen(address string) error {
	parsed, err := netip.ParseAddrPort(address)
	if err != nil {
		return fmt.Errorf("%q is not an IP address and port", address)
	}
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(parsed))
	if err != nil {
		return fmt.Errorf("%w on %s: %w", zsock.ErrListen, address, errors.Unwrap(err))
	}
	if err := n.network.listen("127.0.0.1:0"); err != nil {
		return errors.Join(err, listener.Close())
	}
	n.mux = sealed.ListenPortMux(listener, fmt.Sprint("127.0.0.1:", n.port))
	n.port = listener.Addr().(*net.TCPAddr).Port
	return nil
}

func (n *sealedNetwork) Dial(address string) (handoff.Link, error) {
	link, err := n.network.Dial(address)
	if err != nil {
		return "", err
	}
	secret := sealed.NewSecret()
	n.sealedLinks[link] = &sealedLink{stream: sealed.NewDialler(secret, n.Wake), address: address, dialled: true}
	n.network.Send(link, nil, append([]byte{markSecret}, secret[:]...))
	return link, nil
}

func (n *sealedNetwork) HangUp(link handoff.Link) {
	n.forget(link)
	n.network.HangUp(link)
}

func (n *sealedNetwork) forget(link handoff.Link) {
	if l := n.sealedLinks[link]; l != nil {
		l.stream.Close()
		delete(n.sealedLinks, link)
	}
}

func (n *sealedNetwork) Send(link handoff.Link, header, payload []byte) {
	switch l := n.sealedLinks[link]; {
	case len(payload) == 0:
		n.network.Send(link, header, nil)
	case len(payload) <= maxInlineBytes:
		n.network.Send(link, header, append([]byte{markInline}, payload...))
	case l == nil:
		n.report(handoff.Frame{Link: link, Fault: errors.New("it has no sealed stream")})
	default:
		n.network.Send(link, header, binary.BigEndian.AppendUint32([]byte{markSealed}, uint32(len(payload))))
		l.stream.Send(header, payload)
	}
}

func (n *sealedNetwork) Receive(timeout time.Duration) ([]handoff.Frame, error) {
	for _, payload := range n.lent {
		sealed.Recycle(payload)
	}
	n.lent = nil
	arrived, err := n.network.Receive(timeout)
	var frames []handoff.Frame
	for _, frame := range arrived {
		switch held, forProtocol := n.unwrap(frame); {
		case !forProtocol:
		case n.sealedLinks[frame.Link] == nil || frame.Fault != nil:
			frames = append(frames, held.Frame)
		default:
			n.sealedLinks[frame.Link].held = append(n.sealedLinks[frame.Link].held, held)
		}
	}
	for link, l := range n.sealedLinks {
		broken := l.stream.Err() // read first, so that no record from before the break is missed
		frames = n.release(l, frames)
		// A dialler with nothing to wait for learns of a dead peer as it does with no key.
		if broken != nil && (!l.dialled || len(l.held) > 0) {
			frames = append(frames, handoff.Frame{Link: link, Dialled: l.dialled, Fault: broken})
			n.forget(link)
		}
	}
	return frames, err
}

// unwrap acts on a frame's mark. One that makes no sense leaves the frame
// without a header, so that the protocol treats it as damage.
func (n *sealedNetwork) unwrap(frame handoff.Frame) (_ heldFrame, forProtocol bool) {
	if len(frame.Payload) == 0 {
		return heldFrame{Frame: frame}, true
	}
	l, mark, rest := n.sealedLinks[frame.Link], frame.Payload[0], frame.Payload[1:]
	frame.Payload = nil
	switch {
	case mark == markInline:
		frame.Payload = bytes.Clone(rest) // it may be held
	case mark == markSealed && l != nil && len(rest) == 4 && int(binary.BigEndian.Uint32(rest)) <= n.options.MaxFrameBytes:
		l.stream.Expect(frame.Header, int(binary.BigEndian.Uint32(rest)))
		return heldFrame{Frame: frame, awaitsRecord: true}, true
	case mark == markSecret && l == nil && !frame.Dialled && len(rest) == len(sealed.Secret{}):
		n.sealedLinks[frame.Link] = &sealedLink{stream: n.mux.Expect(sealed.Secret(rest), n.Wake)}
		n.network.Send(frame.Link, nil, []byte{markExpected})
		return heldFrame{}, false
	case mark == markExpected && l != nil && l.address != "":
		l.stream.Dial(l.address)
		l.address = ""
		return heldFrame{}, false
	default:
		frame.Header = nil
	}
	return heldFrame{Frame: frame}, true
}

// release appends the held frames that are whole.
func (n *sealedNetwork) release(l *sealedLink, frames []handoff.Frame) []handoff.Frame {
	for len(l.held) > 0 {
		next := l.held[0]
		if next.awaitsRecord {
			payload, whole := l.stream.Take()
			if !whole {
				break
			}
			next.Payload, n.lent = payload, append(n.lent, payload)
		}
		frames = append(frames, next.Frame)
		l.held[0], l.held = heldFrame{}, l.held[1:]
	}
	return frames
}

func (n *sealedNetwork) Close() error {
	err := n.network.Close()
	if n.mux != nil {
		err = errors.Join(err, n.mux.Close())
	}
	for link := range n.sealedLinks {
		n.forget(link)
	}
	return err
}
