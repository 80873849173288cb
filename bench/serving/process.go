package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const (
	loopback     = "127.0.0.1"
	startTimeout = 10 * time.Minute
	logTailBytes = 2000
)

// server is a process that serves HTTP.
type server struct {
	cmd    *exec.Cmd
	url    string
	log    *os.File
	exited chan struct{}
}

// startServer runs command, with a host and a free port added to it.
func startServer(ctx context.Context, env []string, command ...string) (*server, error) {
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	s := &server{url: "http://" + net.JoinHostPort(loopback, port), exited: make(chan struct{})}
	if s.log, err = os.CreateTemp("", "baton-bench-*.log"); err != nil {
		return nil, err
	}
	_ = os.Remove(s.log.Name()) // it lasts while it is open
	s.cmd = exec.CommandContext(ctx, command[0], append(command[1:], "--host", loopback, "--port", port)...)
	s.cmd.Env, s.cmd.Stdout, s.cmd.Stderr = append(os.Environ(), env...), s.log, s.log
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := s.cmd.Start(); err != nil {
		return nil, errors.Join(err, s.log.Close())
	}
	go func() {
		_ = s.cmd.Wait() // await reports an early end
		close(s.exited)
	}()
	return s, nil
}

func freePort() (string, error) {
	listener, err := listen()
	if err != nil {
		return "", err
	}
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), listener.Close()
}

func listen() (net.Listener, error) { return net.Listen("tcp", loopback+":0") }

// stop ends the process and those that it has started.
func (s *server) stop() {
	_ = syscall.Kill(-s.cmd.Process.Pid, syscall.SIGKILL)
	<-s.exited
	_ = s.log.Close()
}

// drain lets the process end in good order.
func (s *server) drain() error {
	if err := s.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	<-s.exited // its own drain timeout bounds this
	return nil
}

// await repeats try until it works, at intervals that add at most 1% to a long wait.
func (s *server) await(try func() error) error {
	for began := time.Now(); ; {
		err := try()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(max(2*time.Millisecond, time.Since(began)/100)):
			if time.Since(began) < startTimeout {
				continue
			}
		case <-s.exited:
		}
		return fmt.Errorf("%v is not serving: %w\n%s", s.cmd.Args, err, s.logTail())
	}
}

func (s *server) awaitReady(ctx context.Context) error {
	return s.await(func() error {
		reply, err := send(ctx, http.MethodGet, s.url+"/ready", nil)
		if err != nil {
			return err
		}
		return reply.Body.Close()
	})
}

func (s *server) logTail() []byte {
	tail := make([]byte, logTailBytes)
	size, _ := s.log.Seek(0, 1)
	n, _ := s.log.ReadAt(tail, max(0, size-logTailBytes))
	return tail[:n]
}

// cpuTime is what a process has used, in the kernel too.
func cpuTime(pid int) (time.Duration, error) {
	const schedulerClock = 2 // the id is that of clock_getcpuclockid(3)
	var now unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &now)
	return time.Duration(now.Nano()), err
}

func status(pid int) (procfs.ProcStatus, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStatus{}, err
	}
	return process.NewStatus()
}

func (s *server) peakMegabytes() (float64, error) {
	process, err := status(s.cmd.Process.Pid)
	if process.VmHWM == 0 {
		return 0, errors.Join(errors.New("the process has no VmHWM"), err)
	}
	return float64(process.VmHWM) / 1e6, nil
}

// reserveCore moves this process off one of its cores until restore is called.
func reserveCore(ctx context.Context) (core string, restore func(), err error) {
	self, err := status(os.Getpid())
	if err != nil {
		return "", nil, err
	}
	var cores []string
	for _, core := range self.CpusAllowedList {
		cores = append(cores, fmt.Sprint(core))
	}
	if len(cores) < 2 {
		return "", nil, errors.New("a proxy is measured on a core of its own, and there is only one")
	}
	pin := func(cores []string) error {
		return exec.CommandContext(ctx, "taskset", "--all-tasks", "--cpu-list", "--pid", strings.Join(cores, ","), strconv.Itoa(os.Getpid())).Run()
	}
	return cores[0], func() { _ = pin(cores) }, pin(cores[1:])
}
