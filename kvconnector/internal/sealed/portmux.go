package sealed

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A connection's first byte says what it is. zmqMark starts every ZMTP 3 greeting.
	zmqMark    = 0xff
	streamMark = 'S'
	// knockTimeout bounds how long a stranger can hold a connection by saying nothing.
	knockTimeout = 10 * time.Second
	acceptPause  = 50 * time.Millisecond
)

// PortMux shares one port between streams and a ZMQ socket. libzmq cannot adopt a
// connection, so those that are its own are relayed, still encrypted.
type PortMux struct {
	listener net.Listener
	// inner is the address of the ZMQ socket.
	inner  string
	ctx    context.Context
	shut   context.CancelFunc
	relays atomic.Int64

	mu       sync.Mutex
	expected map[ticket]*Stream
}

// ListenPortMux serves listener, which it owns, until Close.
func ListenPortMux(listener net.Listener, zmqAddress string) *PortMux {
	d := &PortMux{listener: listener, inner: zmqAddress, expected: map[ticket]*Stream{}}
	d.ctx, d.shut = context.WithCancel(context.Background())
	go func() {
		for d.ctx.Err() == nil {
			if conn, err := listener.Accept(); err == nil {
				go d.admit(conn)
			} else {
				time.Sleep(acceptPause) // descriptors may have run out
			}
		}
	}()
	return d
}

// Expect returns the listening end of a stream, and admits one connection for it.
func (d *PortMux) Expect(secret Secret, wake func()) *Stream {
	s, ticket := newStream(secret, fromListener, fromDialler, wake), secret.ticket()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.expected[ticket] = s
	late := time.AfterFunc(meetTimeout, func() {
		if d.redeem(ticket) != nil {
			s.fail(errors.New("the peer did not open its sealed stream"))
		}
	})
	context.AfterFunc(s.ctx, func() { late.Stop(); d.redeem(ticket) })
	return s
}

func (d *PortMux) redeem(t ticket) *Stream {
	d.mu.Lock()
	defer d.mu.Unlock()
	s := d.expected[t]
	delete(d.expected, t)
	return s
}

func (d *PortMux) admit(conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(d.ctx, func() { conn.Close() })()
	var mark [1]byte
	var t ticket
	_ = conn.SetReadDeadline(time.Now().Add(knockTimeout))
	_, err := io.ReadFull(conn, mark[:])
	if err == nil && mark[0] == streamMark {
		_, err = io.ReadFull(conn, t[:])
	}
	_ = conn.SetReadDeadline(time.Time{})
	switch {
	case err != nil:
	case mark[0] == zmqMark:
		d.relay(conn)
	case mark[0] == streamMark:
		if s := d.redeem(t); s != nil {
			s.run(conn)
		}
	}
}

func (d *PortMux) relay(outer net.Conn) {
	inner, err := net.DialTimeout("tcp", d.inner, knockTimeout)
	if err != nil {
		return
	}
	defer inner.Close()
	d.relays.Add(1)
	defer d.relays.Add(-1)
	go func() {
		if _, err := inner.Write([]byte{zmqMark}); err == nil {
			pass(inner, outer)
		}
		_ = inner.(*net.TCPConn).CloseWrite() // ZMQ reads what is left, and hangs up
	}()
	pass(outer, inner)
}

// pass copies until either end fails. The wrappers keep io.Copy from splicing,
// which would hold a pipe for each direction.
func pass(to io.Writer, from io.Reader) {
	_, _ = io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{from})
}

// Close frees the port and cuts every connection. Call it after closing the ZMQ
// socket: it waits a moment for that socket's last words to be passed on.
func (d *PortMux) Close() error {
	err := d.listener.Close()
	for began := time.Now(); d.relays.Load() > 0 && time.Since(began) < lastWords; {
		time.Sleep(time.Millisecond)
	}
	d.shut()
	return err
}
