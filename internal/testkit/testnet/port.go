package testnet

import (
	"cmp"
	"net"
	"os"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
)

// A port that the kernel picked is unsafe for a server that binds it later, or binds it again
// after a restart: once the port is closed, the kernel may give it to any other test.
// This range lies below the ports that kernels pick, and above those of vLLM's examples.
const first, count = 23000, 7000

var tried atomic.Int64

// ReservePort returns a free TCP port that no other test, in any process, is given until tb ends.
func ReservePort(tb testing.TB) string {
	tb.Helper()
	for range count {
		port := first + (os.Getpid()+int(tried.Add(1)))%count
		// The UDP port of the same number serves as the lock.
		lock, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
		if err != nil {
			continue
		}
		tb.Cleanup(func() { lock.Close() })
		if canBind(port) {
			return strconv.Itoa(port)
		}
	}
	tb.Fatalf("no port from %d to %d is free", first, first+count-1)
	return ""
}

// canBind does not listen, since a child that is forked meanwhile would keep the listener alive.
func canBind(port int) bool {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return false
	}
	defer syscall.Close(socket) //nolint:errcheck // nothing was written
	return cmp.Or(
		syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1),
		syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port}),
	) == nil
}
