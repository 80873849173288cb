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

// longestMessage bounds a read that may be all protocol and no KV. Damage is put off past it.
const longestMessage = 1024

// relay stands between a dialler and a port of the test's own, to spoil what comes back.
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
			copying.Go(func() { r.bringBack(ctx, near, far); hangUp() })
		})
	})
	return r
}

func (r *relay) bringBack(ctx context.Context, near, far net.Conn) {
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
