package supervise

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Signal sends a signal to a child process. After SIGSTOP it waits until every
// thread has stopped: on a busy host some run on for milliseconds, and a test that
// counts on a frozen peer would meet a live one.
func Signal(child *os.Process, signal syscall.Signal) error {
	if err := child.Signal(signal); err != nil || signal != syscall.SIGSTOP {
		return err
	}
	for {
		// WNOWAIT leaves an exit for the child's owner to collect.
		err := unix.Waitid(unix.P_PID, child.Pid, new(unix.Siginfo), unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil)
		if !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("waitid", err)
		}
	}
}
