package supervise

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// TestMain lets this binary be a child, whose first argument says how to behave.
func TestMain(m *testing.M) {
	if !slices.Contains(os.Args, "--"+Flag) {
		os.Exit(m.Run())
	}
	report := Attach()
	switch os.Args[1] {
	case "fail":
		os.Exit(3)
	case "deaf":
		signal.Ignore(syscall.SIGTERM)
	case "cores":
		fmt.Fprintln(os.Stderr, usableCores())
	case "gpus":
		host, err := Cluster{Device: os.Args[2], Log: quiet}.findHardware()
		fmt.Fprintf(os.Stderr, "%s|%v\n", strings.Join(host.gpus, ","), err)
	case "flaky": // ready and then dead, twice unable to start, and well from then on
		past, _ := os.ReadFile(os.Args[2]) // absent at first
		if os.WriteFile(os.Args[2], append(past, '.'), 0o600) != nil || len(past) == 1 || len(past) == 2 {
			os.Exit(3)
		}
		if len(past) == 0 {
			report(Addresses{})
			os.Exit(4)
		}
		fmt.Fprintln(os.Stderr, "well")
	}
	report(Addresses{HTTP: "127.0.0.1:1"})
	time.Sleep(time.Minute)
}

func childSpec(lines chan<- string, args ...string) Spec {
	return Spec{Name: "child", Program: os.Args[0], Args: args, Log: func(line string) { lines <- line }}
}

func startReady(t *testing.T, spec Spec) *Child {
	t.Helper()
	child, err := Start(spec)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = child.Stop() })
	if got, err := child.AwaitReady(t.Context()); err != nil || got.HTTP != "127.0.0.1:1" {
		t.Fatalf("AwaitReady = %v, %v", got, err)
	}
	return child
}

func TestAChildRunsOnItsCores(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can pin")
	}
	lines, cores := make(chan string, 8), usableCores()
	spec := childSpec(lines, "cores")
	spec.Cores = cores[len(cores)-1:]
	startReady(t, spec)
	if got := <-lines; got != fmt.Sprint(spec.Cores) {
		t.Errorf("the child runs on %s, want %v", got, spec.Cores)
	}
}

func TestStopKillsAChildThatDoesNotListen(t *testing.T) {
	spec := childSpec(make(chan string, 8), "deaf")
	spec.StopTimeout = 10 * time.Millisecond
	if exit := startReady(t, spec).Stop(); exit == nil || !strings.Contains(exit.Error(), "killed") {
		t.Errorf("Stop = %v", exit)
	}
}

func TestAFirstStartThatFailsIsAnError(t *testing.T) {
	err := keepRunning(t.Context(), childSpec(make(chan string, 8), "fail"), time.Millisecond, quiet, func() { t.Error("it was ready") })
	if err == nil || err.Error() != "child did not start (exit status 3)" {
		t.Errorf("keepRunning = %v", err)
	}
}

func TestARestartThatFailsIsTriedAgain(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	lines, ended, starts := make(chan string, 8), make(chan error, 1), 0
	spec := childSpec(lines, "flaky", filepath.Join(t.TempDir(), "starts"))
	go func() { ended <- keepRunning(ctx, spec, time.Millisecond, quiet, func() { starts++ }) }()
	select {
	case err := <-ended:
		t.Fatalf("keepRunning gave up: %v", err)
	case line := <-lines:
		cancel()
		if err := <-ended; err != nil || starts != 1 || line != "well" {
			t.Errorf("keepRunning = %v, with %d starts reported and %q logged", err, starts, line)
		}
	}
}
