package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// threadsBelow lists the threads of a process's descendants. Any may end meanwhile.
func threadsBelow(pid int) (threads []int) {
	for _, thread := range threadsOf(pid) {
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/children", pid, thread))
		for field := range strings.FieldsSeq(string(children)) {
			child, _ := strconv.Atoi(field)
			threads = append(append(threads, threadsOf(child)...), threadsBelow(child)...)
		}
	}
	return threads
}

func threadsOf(pid int) (threads []int) {
	entries, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	for _, entry := range entries {
		thread, _ := strconv.Atoi(entry.Name())
		threads = append(threads, thread)
	}
	return threads
}

// pause keeps one thread from running. It uses ptrace, since SIGSTOP takes the whole
// process, and SIGCONT would wake one that a test has frozen.
func pause(thread int, duration time.Duration) error {
	// Only the thread that attached may detach.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.PtraceSeize(thread); err != nil {
		return err
	}
	_ = unix.PtraceInterrupt(thread)
	for status := await(thread); status.Stopped(); status = await(thread) {
		time.Sleep(duration)
		// With no ptrace event, it stopped on its way to a signal, which it must still get.
		var signal unix.Signal
		if status>>16 == 0 {
			signal = status.StopSignal()
		}
		// This fails if the thread was killed, and its parent hears of that only once we have waited.
		if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_DETACH, uintptr(thread), 0, uintptr(signal), 0, 0); errno == 0 {
			break
		}
	}
	return nil
}

func await(thread int) (status unix.WaitStatus) {
	for {
		if _, err := unix.Wait4(thread, &status, unix.WALL, nil); !errors.Is(err, unix.EINTR) {
			return status
		}
	}
}
