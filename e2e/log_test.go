package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-serving/baton/internal/host/supervise"
)

// withUnreadLog starts baton with its standard error on a pipe that nobody reads.
// stop sends SIGTERM and says how the process ended.
func withUnreadLog(t *testing.T, args ...string) (p *process, log *os.File, stop func() error) {
	t.Helper()
	log, stderr, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { log.Close() })
	cmd := exec.CommandContext(t.Context(), baton, append(args, "--port", "0", "--"+supervise.Flag)...)
	cmd.Env, cmd.Stderr = slices.Concat(os.Environ(), baseEnv, []string{"XDG_RUNTIME_DIR=" + t.TempDir()}), stderr
	_, _ = cmd.StdinPipe()
	report, _ := cmd.StdoutPipe()
	err = cmd.Start()
	stderr.Close()
	p = &process{t: t, Child: &supervise.Child{Spec: supervise.Spec{Name: args[0]}}}
	if err == nil {
		err = json.NewDecoder(report).Decode(&p.Addresses)
	}
	if err != nil {
		t.Fatal(err)
	}
	return p, log, func() error {
		defer time.AfterFunc(waitLimit, func() { _ = cmd.Process.Kill() }).Stop()
		_ = cmd.Process.Signal(syscall.SIGTERM)
		return cmd.Wait()
	}
}

func TestServingGoesOnWhateverTheReaderOfTheLogDoes(t *testing.T) {
	t.Parallel()
	longID := strings.Repeat("i", 256)
	for _, command := range []string{"serve", "up"} {
		for _, reader := range []string{"stuck", "gone"} {
			t.Run(command+" with a reader that is "+reader, func(t *testing.T) {
				t.Parallel()
				p, log, stop := withUnreadLog(t, command, "baton-tiny", "--threads", "1")
				if reader == "gone" {
					log.Close()
				}
				// Each choice logs its id twice, so this is more than the pipe and the queue hold.
				for range 16 {
					p.mustPost(completion(1, 1, 1).with(body{"n": 128}), "X-Request-Id", longID)
				}
				if err := p.post(body{}).refuses(http.StatusBadRequest, "prompt"); err != nil {
					t.Error(err)
				}
				if command == "serve" {
					eventually(t, func() error {
						if dropped := p.metric("baton_log_lines_dropped_total"); dropped == 0 {
							return fmt.Errorf("%v dropped lines are counted", dropped)
						}
						return nil
					})
				}
				if err := stop(); err != nil {
					t.Errorf("after SIGTERM: %v", err)
				}
			})
		}
	}
}
