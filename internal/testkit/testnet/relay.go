package testnet

import (
	"bytes"
	"io"
	"net"
)

// Forward dials target for each connection to listener, until that is closed.
// join owns both connections, and must not wait for them.
func Forward(listener net.Listener, target string, join func(near, far net.Conn)) {
	for {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		far, err := net.Dial("tcp", target) //nolint:noctx // loopback answers or refuses at once
		if err != nil {
			_ = near.Close()
			continue
		}
		join(near, far)
	}
}

// Flip returns a writer that passes bytes on, but flips bits of the one at an offset.
func Flip(to io.Writer, at int, bits byte) io.Writer { return &flipper{to, at, bits} }

type flipper struct {
	to   io.Writer
	at   int
	bits byte
}

func (f *flipper) Write(data []byte) (int, error) {
	if f.at >= 0 && f.at < len(data) {
		data = bytes.Clone(data)
		data[f.at] ^= f.bits
	}
	f.at -= len(data)
	return f.to.Write(data)
}
