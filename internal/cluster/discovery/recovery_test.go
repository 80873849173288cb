package discovery

import (
	"context"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/baton-serving/baton/internal/cluster/trust"
	"github.com/baton-serving/baton/internal/testkit/testnet"
)

// relayOnce has spoil change the writers of its first connection, and leaves the others alone.
func relayOnce(t *testing.T, target string, spoil func(toProxy, toWorker *io.Writer)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	first := true
	go testnet.Forward(listener, target, func(near, far net.Conn) {
		var toProxy, toWorker io.Writer = far, near
		if first {
			first = false
			spoil(&toProxy, &toWorker)
		}
		go func() { _, _ = io.Copy(toProxy, near); far.Close() }()
		go func() { _, _ = io.Copy(toWorker, far); near.Close() }()
	})
	return listener.Addr().String()
}

func TestHeartbeatsGetOverADamagedConnection(t *testing.T) {
	// Offsets in ZMTP with CURVE: the greeting has 64 bytes, HELLO 202 and INITIATE 301.
	const lengthOfFirstHeartbeat = 64 + 202 + 301
	for name, spoil := range map[string]func(toProxy, toWorker *io.Writer){
		"the proxy's signature": func(_, toWorker *io.Writer) { *toWorker = testnet.Flip(*toWorker, 0, 0x10) },
		"no greeting":           func(_, toWorker *io.Writer) { *toWorker = io.Discard },
		"lost after the handshake": func(toProxy, _ *io.Writer) {
			*toProxy = &sink{*toProxy, lengthOfFirstHeartbeat}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			policy := trust.Policy{Key: trust.NewKey()}
			listener, err := Listen("127.0.0.1:0", policy)
			if err != nil {
				t.Fatal(err)
			}
			defer listener.Close()
			ctx, stop := context.WithTimeout(t.Context(), 25*time.Second)
			defer stop()
			relay, announced, heard := relayOnce(t, fmt.Sprintf("127.0.0.1:%d", listener.Port), spoil), make(chan error), false
			go func() { announced <- Announce(ctx, relay, policy, func() Heartbeat { return prefillBeat }) }()
			err = listener.Serve(ctx, func(Heartbeat) { heard = true; stop() }, func(error) {})
			if announceErr := <-announced; err != nil || announceErr != nil || !heard {
				t.Errorf("heard is %v, with the errors %v and %v", heard, err, announceErr)
			}
		})
	}
}

// sink passes on so many bytes, and swallows the rest.
type sink struct {
	io.Writer
	left int
}

func (s *sink) Write(data []byte) (int, error) {
	passed := min(s.left, len(data))
	s.left -= passed
	_, err := s.Writer.Write(data[:passed])
	return len(data), err
}
