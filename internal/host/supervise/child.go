// Package supervise owns how one baton process runs others: a cluster on one
// host, each worker's share of its cores and GPUs, and the two pipes that tie
// each child to its parent.
//
// A child's standard input is its lifeline. The parent never writes to it, and
// the kernel closes it however the parent ends, so no child is left behind. On
// standard output the child reports its addresses once, when it is ready.
package supervise

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Flag tells a child that it is supervised.
const Flag = "supervised"

// ErrorPrefix starts the last line of a command that fails.
const ErrorPrefix = "baton: "

const defaultStopTimeout = 5 * time.Second

// Addresses is a child's report, as host:port.
type Addresses struct {
	HTTP      string `json:"http_address"`
	Discovery string `json:"discovery_address,omitempty"`
}

// Attach is the child's side. It makes the process exit when its parent does,
// and returns the function with which to report.
func Attach() func(Addresses) {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	return func(addresses Addresses) { _ = json.NewEncoder(os.Stdout).Encode(addresses) }
}

// Spec describes a child.
type Spec struct {
	Name string
	// Program is a baton binary. Flag is added to Args.
	Program string
	Args    []string
	// Env is added to the parent's environment.
	Env []string
	// Cores, if any, are the only ones that the child runs on.
	Cores []int
	// StopTimeout is how long Stop waits before it kills. Zero is 5 s.
	StopTimeout time.Duration
	// Log is given each line of the child's standard error. It must not wait on
	// anything slow: the child's exit is noticed only after its last line.
	Log func(line string)
}

// Child is a running process.
type Child struct {
	Spec
	Process *os.Process
	stderr  io.Closer
	reports chan Addresses
	exited  chan struct{}
	exit    error
	// failure is the line with which a baton command says why it failed.
	failure string
}

// Start starts a child.
func Start(spec Spec) (*Child, error) {
	cmd := exec.Command(spec.Program, append(slices.Clone(spec.Args), "--"+Flag)...)
	cmd.Env = append(os.Environ(), spec.Env...)
	// In a group of its own, Ctrl-C reaches only the parent, which stops children
	// in order; and the kernel hangs up on a stopped child whose parent has died.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, inErr := cmd.StdinPipe() // cmd keeps it open until Wait
	stdout, outErr := cmd.StdoutPipe()
	stderr, errErr := cmd.StderrPipe()
	err := cmp.Or(inErr, outErr, errErr)
	if err == nil {
		err = startOnCores(cmd, spec.Cores)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot start %s: %w", spec.Name, err)
	}
	c := &Child{Spec: spec, Process: cmd.Process, stderr: stderr, reports: make(chan Addresses, 1), exited: make(chan struct{})}
	reported := make(chan struct{})
	go func() {
		defer close(reported)
		var addresses Addresses
		if json.NewDecoder(stdout).Decode(&addresses) == nil {
			c.reports <- addresses
		}
	}()
	go func() {
		defer close(c.exited)
		for lines := bufio.NewReader(stderr); ; {
			line, err := lines.ReadString('\n')
			if line = strings.TrimSuffix(line, "\n"); line != "" {
				spec.Log(line)
			}
			if cause, ok := strings.CutPrefix(line, ErrorPrefix); ok {
				c.failure = cause
			}
			if err != nil {
				break
			}
		}
		<-reported // Wait closes the pipe, and a last report would be lost
		c.exit = cmd.Wait()
	}()
	return c, nil
}

// AwaitReady waits for the child's report. It is called once.
func (c *Child) AwaitReady(ctx context.Context) (Addresses, error) {
	select {
	case addresses := <-c.reports:
		return addresses, nil
	case <-c.exited:
		if len(c.reports) > 0 { // it did start, however briefly
			return <-c.reports, nil
		}
		return Addresses{}, fmt.Errorf("%s did not start (%s)", c.Name, cmp.Or(c.failure, describeExit(c.exit)))
	case <-ctx.Done():
		return Addresses{}, context.Cause(ctx)
	}
}

// CloseLog stops reading the child's standard error for good, as a reader that exits would.
func (c *Child) CloseLog() error { return c.stderr.Close() }

// Exited is closed once the child has ended and its log has been read.
func (c *Child) Exited() <-chan struct{} { return c.exited }

// Stop ends the child, by force if it takes too long, and returns how it exited.
func (c *Child) Stop() error {
	_ = c.Process.Signal(syscall.SIGTERM) // it may have ended already
	select {
	case <-c.exited:
	case <-time.After(cmp.Or(c.StopTimeout, defaultStopTimeout)):
		_ = c.Process.Kill()
		<-c.exited
	}
	return c.exit
}

func describeExit(exit error) string {
	if exit == nil {
		return "exit status 0"
	}
	return exit.Error()
}
