package supervise

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestEveryThreadHasStoppedWhenSIGSTOPReturns(t *testing.T) {
	child := startReady(t, childSpec(make(chan string, 8), "idle"))
	for range 50 {
		if err := Signal(child.Process, syscall.SIGSTOP); err != nil {
			t.Fatal(err)
		}
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", child.Process.Pid))
		if len(threads) < 2 {
			t.Fatalf("the child has the threads %v", threads)
		}
		for _, thread := range threads {
			if status, _ := os.ReadFile(thread); !strings.Contains(string(status), "T (stopped)") && !strings.Contains(string(status), "t (tracing stop)") {
				t.Fatalf("%s says:\n%s", thread, status)
			}
		}
		if err := Signal(child.Process, syscall.SIGCONT); err != nil {
			t.Fatal(err)
		}
	}
}
