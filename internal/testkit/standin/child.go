package standin

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

const childVariable = "STANDIN_CHILD"

// Child returns a command that runs the calling test alone in a new process,
// with more variables, and kills it when the test ends. It is for what a process
// decides only once, such as its devices, and for peers. There [IsChild] is true.
func Child(t *testing.T, env ...string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	command := exec.CommandContext(t.Context(), self, "-test.run", pattern, "-test.timeout", "2m")
	// The race detector would else sleep for a second at exit.
	command.Env = append(append(os.Environ(), childVariable+"=1", "GORACE=atexit_sleep_ms=0"), env...)
	return command
}

// IsChild reports whether [Child] started this process.
func IsChild() bool { return os.Getenv(childVariable) != "" }

// Isolate runs body in a [Child], against the stand-ins, and skips if [Real].
func Isolate(t *testing.T, env []string, body func()) {
	t.Helper()
	if IsChild() {
		body()
		return
	}
	Require(t)
	if output, err := Child(t, env...).CombinedOutput(); err != nil {
		t.Fatalf("with %v: %v\n%s", env, err, output)
	}
}

// Require is [Use] for a test that only the stand-ins can pass: it skips if [Real].
func Require(tb testing.TB) {
	tb.Helper()
	if Real() {
		tb.Skip("needs the stand-in GPU libraries")
	}
	Use(tb)
}
