package zmqnet

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/baton-serving/baton/internal/cluster/trust"
	"github.com/baton-serving/baton/kvconnector"
	"github.com/baton-serving/baton/kvconnector/internal/handoff"
)

func listening(tb testing.TB) *sealedNetwork {
	opened, err := networkFor(kvconnector.Config{ClusterKey: trust.NewKey().Secret()})
	if err == nil {
		err = opened.listen("127.0.0.1:0")
	}
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { opened.Close() })
	return opened.(*sealedNetwork)
}

// receiveUntil returns the frames that are not faults, once there are enough.
func (n *sealedNetwork) receiveUntil(t *testing.T, enough func([]handoff.Frame) bool) (frames []handoff.Frame) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !enough(frames); {
		arrived, err := n.Receive(5 * time.Millisecond)
		if err != nil || time.Now().After(deadline) {
			t.Fatalf("gave up with %d frames and %d goroutines: %v", len(frames), runtime.NumGoroutine(), err)
		}
		for _, frame := range arrived {
			if frame.Payload = bytes.Clone(frame.Payload); frame.Fault == nil {
				frames = append(frames, frame)
			}
		}
	}
	return frames
}

func TestLinksKeepOrderAndLeaveNothingBehind(t *testing.T) {
	n := listening(t)
	held := func() int {
		descriptors, _ := os.ReadDir("/dev/fd")
		return len(descriptors) + runtime.NumGoroutine() + len(n.sealedLinks)
	}
	idle, sizes := held(), []int{1 << 20, 0, maxInlineBytes, maxInlineBytes + 1, 1}
	for range 10 {
		link, err := n.Dial(fmt.Sprint("127.0.0.1:", n.Port()))
		if err != nil {
			t.Fatal(err)
		}
		for i, size := range sizes {
			n.Send(link, []byte{byte(i)}, bytes.Repeat([]byte{byte(i)}, size))
		}
		for i, frame := range n.receiveUntil(t, func(frames []handoff.Frame) bool { return len(frames) == len(sizes) }) {
			if int(frame.Header[0]) != i || !bytes.Equal(frame.Payload, bytes.Repeat(frame.Header, sizes[i])) {
				t.Fatalf("message %d came as %d, with %d bytes", i, frame.Header, len(frame.Payload))
			}
		}
		n.HangUp(link)
	}
	n.receiveUntil(t, func([]handoff.Frame) bool { return held() <= idle })
}

// The fuzzer plays a peer that has the key, and writes the frames that carry marks.
func FuzzMarks(f *testing.F) {
	n := listening(f)
	secret := append([]byte{markSecret}, make([]byte, 32)...)
	f.Add(secret, []byte{markSealed, 0, 0, 8, 0})
	f.Add(secret, []byte{markSealed, 255, 255, 255, 255})
	f.Add(secret[:9], []byte{markExpected})
	f.Add([]byte{markInline, 1}, secret)
	f.Fuzz(func(t *testing.T, first, second []byte) {
		const link = acceptedPrefix + "peer"
		defer n.HangUp(link)
		for _, marked := range [][]byte{first, second} {
			held, _ := n.unwrap(handoff.Frame{Link: link, Header: []byte("header"), Payload: marked})
			if len(held.Payload) > 0 && !bytes.Equal(append([]byte{markInline}, held.Payload...), marked) {
				t.Errorf("%q gave the payload %q", marked, held.Payload)
			}
			if held.awaitsRecord && (n.sealedLinks[link] == nil || marked[1] != 0) {
				t.Errorf("%q awaits a record that is too large, or has no stream", marked)
			}
		}
	})
}
