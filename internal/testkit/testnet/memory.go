// Package testnet owns the networking that tests need: ports that nothing else
// takes, relays that corrupt bytes, and a listener in memory for a fake clock.
package testnet

import (
	"context"
	"net"
	"sync"
)

// MemoryListener accepts the connections that its Dial makes. Unlike a socket
// it lets synctest's clock run, so a test's times are exact however busy the host is.
// gRPC's bufconn cannot replace it, since its timeouts are not os.ErrDeadlineExceeded.
type MemoryListener struct {
	dialled chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

// ListenInMemory must be called inside the synctest bubble that is to use the listener.
func ListenInMemory() *MemoryListener {
	return &MemoryListener{dialled: make(chan net.Conn), closed: make(chan struct{})}
}

// Dial is an http.Transport's DialContext.
func (l *MemoryListener) Dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case l.dialled <- far:
		return near, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Accept implements net.Listener.
func (l *MemoryListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.dialled:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Close implements net.Listener.
func (l *MemoryListener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return nil
}

// Addr implements net.Listener.
func (*MemoryListener) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }
