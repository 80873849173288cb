package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

// run runs a command of baton's that ends by itself.
func (s setup) run(t *testing.T, args ...string) (stdout, stderr string, err error) {
	ctx, cancel := context.WithTimeout(t.Context(), waitLimit)
	defer cancel()
	var errorOutput strings.Builder
	cmd := exec.CommandContext(ctx, cmp.Or(s.binary, baton), args...)
	cmd.Env, cmd.Stderr = slices.Concat(os.Environ(), baseEnv, s.env), &errorOutput
	out, err := cmd.Output()
	return string(out), errorOutput.String(), err
}

// mustRun fails the test unless the command succeeds, and returns its standard output.
func (s setup) mustRun(t *testing.T, args ...string) string {
	t.Helper()
	stdout, stderr, err := s.run(t, args...)
	if err != nil {
		t.Fatalf("%q: %v\n%s%s", args, err, stdout, stderr)
	}
	return stdout
}

// runJSON is mustRun for a command that takes --json.
func (s setup) runJSON(t *testing.T, args ...string) body {
	t.Helper()
	return parseJSON(t, s.mustRun(t, append(args, "--json")...))
}

func parseJSON(t *testing.T, text string) (object body) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &object); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return object
}

// cli runs an operator's command against a proxy, with the proxy's keys, and returns all that it prints.
func (p *process) cli(args ...string) (string, error) {
	stdout, stderr, err := setup{env: p.Env}.run(p.t, append(args, "--url", p.HTTP)...)
	return stdout + stderr, err
}

func (p *process) mustCLI(args ...string) string {
	p.t.Helper()
	out, err := p.cli(args...)
	if err != nil {
		p.t.Fatalf("%q: %v: %s", args, err, out)
	}
	return out
}

func (p *process) awaitStatus(words string) {
	p.t.Helper()
	eventually(p.t, func() error {
		if out := p.mustCLI("status"); !strings.Contains(strings.Join(strings.Fields(out), " "), words) {
			return fmt.Errorf("the status lacks %q:\n%s", words, out)
		}
		return nil
	})
}

// failsToStart says what is wrong unless the command fails, with one line that has words.
func (s setup) failsToStart(t *testing.T, commandLine, words string) error {
	p := s.launch(t, strings.Fields(commandLine)...)
	p.mayFail = true
	select {
	case <-p.Exited():
	case <-time.After(waitLimit):
		return fmt.Errorf("%s went on", commandLine)
	}
	lines := slices.DeleteFunc(p.grep(""), func(line string) bool { return strings.Contains(line, "level=INFO") })
	if exit := p.Stop(); exit == nil || len(lines) != 1 || !strings.Contains(lines[0], words) {
		return fmt.Errorf("%s logged %q, want a failure and one line with %q", commandLine, lines, words)
	}
	return nil
}
