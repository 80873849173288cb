//go:build !linux

package supervise

import (
	"os"
	"syscall"
)

// Signal sends a signal to a child process. Only on Linux does it wait for SIGSTOP to take hold.
func Signal(child *os.Process, signal syscall.Signal) error { return child.Signal(signal) }
