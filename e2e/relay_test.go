package e2e

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-serving/baton/internal/testkit/testnet"
)

// longestMessage is the size of the longest protocol message. Only a longer read is damaged, so that the flipped bit is in KV.
const longestMessage = 1024

// relay forwards connections to a port of the test's own, and can damage or stall the replies.
type relay struct {
	port string
	// passed counts the bytes that have come back.
	passed atomic.Int64
	// damageAt and stallAt, if not 0, are values of passed at which one bit is
	// flipped, and after which nothing more gets through until stallAt is cleared.
	damageAt, stallAt atomic.Int64
}

func startRelay(t *testing.T, address, target string) *relay {
	t.Helper()
	var copying sync.WaitGroup
	t.Cleanup(copying.Wait)
	listener, port := listen(t, address)
	r, ctx := &relay{port: port}, t.Context()
	copying.Go(func() {
		testnet.Forward(listener, target, func(near, far net.Conn) {
			hangUp := func() { near.Close(); far.Close() }
			context.AfterFunc(ctx, hangUp)
			copying.Go(func() { _, _ = io.Copy(far, near); hangUp() })
			copying.Go(func() { r.copyReplies(ctx, near, far); hangUp() })
		})
	})
	return r
}

func (r *relay) copyReplies(ctx context.Context, near, far net.Conn) {
	buffer := make([]byte, 4096)
	for {
		n, err := far.Read(buffer)
		end := r.passed.Add(int64(n))
		if at := r.damageAt.Load(); at > end-int64(n) && at <= end {
			if n > longestMessage {
				buffer[n-1-int(end-at)] ^= 1
			} else {
				r.damageAt.Add(int64(n))
			}
		}
		for at := r.stallAt.Load(); at != 0 && end >= at && ctx.Err() == nil; at = r.stallAt.Load() {
			time.Sleep(5 * time.Millisecond)
		}
		if _, writeErr := near.Write(buffer[:n]); err != nil || writeErr != nil {
			return
		}
	}
}

// advertising makes a worker advertise 127.0.0.2. It calls forward for each of the
// worker's cluster ports, to pass connections from that address on to the worker.
func (s setup) advertising(t *testing.T, forward func(flag, address, target string)) setup {
	for _, flag := range []string{"--kv-port", "--grpc-port"} {
		port := freePort(t)
		forward(flag, "127.0.0.2:"+port, "127.0.0.1:"+port)
		s = s.withFlags(flag, port)
	}
	return s.withFlags("--advertise-host", "127.0.0.2")
}

// relayed makes peers reach a worker through relays, and returns the one that its KV passes.
func (s setup) relayed(t *testing.T) (setup, *relay) {
	relays := map[string]*relay{}
	s = s.advertising(t, func(flag, address, target string) { relays[flag] = startRelay(t, address, target) })
	return s, relays["--kv-port"]
}
