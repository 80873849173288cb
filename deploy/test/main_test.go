//go:build deploy

package test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	// waitLimit bounds every wait. It is never a measurement.
	waitLimit = 3 * time.Minute
	// nodeIP is on the bridge that joins the pods.
	nodeIP = "10.244.0.1"
)

var baton = os.Getenv("BATON_TEST_BINARY")

// direct ignores HTTP_PROXY, and opens a connection for each call as a kubelet's probe does.
var direct = &http.Client{Timeout: waitLimit, Transport: &http.Transport{DisableKeepAlives: true}}

func TestMain(m *testing.M) {
	if os.Getpid() != 1 {
		fmt.Println("These tests change the network and the mounts, so they need namespaces of their own: run `make test-cluster`.")
		os.Exit(1)
	}
	for _, variable := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"} {
		_ = os.Unsetenv(variable)
	}
	if _, err := run("", "sh", "-ec", `mount -t tmpfs tmpfs /run; ip link set lo up
		ip link add name pods type bridge; ip address add `+nodeIP+`/24 dev pods; ip link set pods address 02:00:00:00:00:01 up`); err != nil {
		panic(err)
	}
	m.Run()
}

// run returns what a command prints. Its error quotes all of that.
func run(input, program string, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String() + stderr.String(), fmt.Errorf("%s: %w\n%s%s", cmd, err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

func mustRun(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := run("", program, args...)
	check(t, err)
	return out
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	check(t, err)
	return string(data)
}

// writeFile returns the path of a new file in a folder of its own.
func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func eventually(t *testing.T, attempt func() error) {
	t.Helper()
	deadline := time.Now().Add(waitLimit)
	for err := attempt(); err != nil; err = attempt() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(250 * time.Millisecond)
	}
}

// startDaemon runs a program until kill is called or the test ends.
func startDaemon(t *testing.T, program string, args ...string) (kill func()) {
	t.Helper()
	var log bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = &log, &log
	check(t, cmd.Start())
	kill = func() {
		_ = cmd.Process.Signal(syscall.SIGKILL)
		_ = cmd.Wait()
	}
	t.Cleanup(func() {
		kill()
		if t.Failed() {
			t.Logf("the log of %s ends:\n%s", program, tail(log.String()))
		}
	})
	return kill
}

func tail(log string) string { return log[max(0, len(log)-2000):] }
