package zmqnet

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/baton-serving/baton/internal/testkit/testnet"
	"github.com/baton-serving/baton/kvconnector/internal/handoff"
)

// damagingRelay flips a bit early in each connection, on its way to target.
func damagingRelay(t *testing.T, target string) (address string, stop func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var copying sync.WaitGroup
	copying.Go(func() {
		random := rand.New(rand.NewPCG(1, 1))
		testnet.Forward(listener, target, func(near, far net.Conn) {
			damaged := testnet.Flip(far, random.IntN(900), 1<<random.IntN(8))
			copying.Go(func() { _, _ = io.Copy(damaged, near); far.Close() })
			copying.Go(func() { _, _ = io.Copy(near, far); near.Close() })
		})
	})
	return listener.Addr().String(), func() { listener.Close(); copying.Wait() }
}

func TestDamagedLinksLeaveNothingBehind(t *testing.T) {
	n := listening(t)
	held := func() int {
		descriptors, _ := os.ReadDir("/dev/fd")
		return len(descriptors) + runtime.NumGoroutine()
	}
	relay, stop := damagingRelay(t, fmt.Sprint("127.0.0.1:", n.Port()))
	idle := held()
	for range 5 {
		links := make([]handoff.Link, 20)
		for i := range links {
			links[i], _ = n.Dial(relay)
			for range 5 {
				n.Send(links[i], []byte("header"), bytes.Repeat([]byte{1}, 100))
			}
		}
		until := time.Now().Add(60 * time.Millisecond)
		n.receiveUntil(t, func([]handoff.Frame) bool { return time.Now().After(until) })
		for _, link := range links {
			n.HangUp(link)
		}
	}
	n.receiveUntil(t, func([]handoff.Frame) bool { return held() <= idle })
	stop()
}
