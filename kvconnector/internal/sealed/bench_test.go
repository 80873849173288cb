package sealed

import (
	"crypto/tls"
	"io"
	"net"
	"testing"

	"github.com/baton-serving/baton/internal/cluster/trust"
	"github.com/baton-serving/baton/kvconnector/internal/handoff"
)

const benchChunkBytes = 1 << 20

func listen(tb testing.TB) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { listener.Close() })
	return listener
}

func BenchmarkSealedStream(b *testing.B) {
	listener, secret, woken := listen(b), NewSecret(), make(chan struct{}, backlog)
	mux := ListenPortMux(listener, "")
	defer mux.Close()
	from, to := mux.Expect(secret, func() {}), NewDialler(secret, func() { woken <- struct{}{} })
	defer to.Close()
	to.Dial(listener.Addr().String())
	chunk := make([]byte, benchChunkBytes)
	send := func() {
		from.Send(header, chunk)
		to.Expect(header, len(chunk))
	}
	for range handoff.Window {
		send()
	}
	b.SetBytes(benchChunkBytes)
	for b.Loop() {
		<-woken
		payload, ok := to.Take()
		if !ok {
			b.Fatal(to.Err())
		}
		Recycle(payload)
		send()
	}
}

// BenchmarkTLS is what a sealed stream is measured against.
func BenchmarkTLS(b *testing.B) {
	listener, key := listen(b), trust.NewKey()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			from, chunk := tls.Server(conn, key.ServerTLS()), make([]byte, benchChunkBytes)
			for err == nil {
				_, err = from.Write(chunk)
			}
			conn.Close()
		}
	}()
	to, err := tls.Dial("tcp", listener.Addr().String(), key.ClientTLS())
	if err != nil {
		b.Fatal(err)
	}
	defer to.Close()
	chunk := make([]byte, benchChunkBytes)
	b.SetBytes(benchChunkBytes)
	for b.Loop() {
		if _, err := io.ReadFull(to, chunk); err != nil {
			b.Fatal(err)
		}
	}
}
