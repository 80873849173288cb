package rpc

import (
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/baton-serving/baton/internal/cluster/trust"
)

// handshakeWith dials a peer on loopback with key, and returns why the handshake failed.
func handshakeWith(t *testing.T, key trust.Key, peer func(*net.TCPConn), timeout time.Duration) error {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		if conn, err := listener.AcceptTCP(); err == nil {
			defer conn.Close()
			peer(conn)
		}
	}()
	return handshakeAt(t, key, listener.Addr(), timeout)
}

func handshakeAt(t *testing.T, key trust.Key, address net.Addr, timeout time.Duration) error {
	t.Helper()
	conn, err := net.Dial("tcp", address.String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(timeout)); err != nil {
		t.Fatal(err)
	}
	_, _, err = credentialsFor(key, trust.Key.ClientTLS).ClientHandshake(t.Context(), "worker", conn)
	return err
}

func TestABrokenHandshakeIsNotBlamedOnTheKey(t *testing.T) {
	readHello := func(conn *net.TCPConn) { _, _ = conn.Read(make([]byte, 1<<16)) }
	for name, test := range map[string]struct {
		peer    func(*net.TCPConn)
		timeout time.Duration
		want    string
	}{
		"closed": {readHello, time.Minute, "connection was lost"},
		"reset":  {func(conn *net.TCPConn) { readHello(conn); _ = conn.SetLinger(0) }, time.Minute, "connection was lost"},
		"cut in mid-record": {
			func(conn *net.TCPConn) { readHello(conn); _, _ = conn.Write([]byte{22, 3, 3, 0, 100, 2}) }, time.Minute, "connection was lost",
		},
		"silent": {func(conn *net.TCPConn) { _, _ = io.Copy(io.Discard, conn) }, 10 * time.Millisecond, "in time"},
	} {
		err := handshakeWith(t, trust.NewKey(), test.peer, test.timeout)
		if err == nil || errors.Is(err, trust.ErrStranger) || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
	}
}

func TestAServerWithAnotherKeyOrNoneIsAStranger(t *testing.T) {
	for name, policy := range map[string]trust.Policy{"another key": {Key: trust.NewKey()}, "no key": {}} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		server := NewServer(policy)
		t.Cleanup(server.Stop)
		go func() { _ = server.Serve(listener) }()
		if err := handshakeAt(t, trust.NewKey(), listener.Addr(), time.Minute); !errors.Is(err, trust.ErrStranger) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
