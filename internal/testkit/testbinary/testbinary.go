// Package testbinary builds the baton binary for tests that run real processes.
package testbinary

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"
)

// Main is a TestMain that first sets *binary, to BATON_TEST_BINARY or to a fresh build.
func Main(m *testing.M, binary *string) {
	*binary = os.Getenv("BATON_TEST_BINARY")
	if *binary == "" {
		dir, err := os.MkdirTemp("", "baton-test")
		if err == nil {
			defer os.RemoveAll(dir)
			*binary, err = Build(dir)
		}
		if err != nil {
			panic(err)
		}
	}
	m.Run()
}

// Build writes a binary into dir. It has the race detector if the calling test
// has, which also lets it reuse the packages that were compiled for that test.
func Build(dir string, flags ...string) (string, error) {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		flags = append(flags, "-race")
	}
	binary := filepath.Join(dir, "baton")
	args := slices.Concat([]string{"build", "-o", binary, "-ldflags=-w"}, flags, []string{"github.com/baton-serving/baton/cmd/baton"})
	if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, out)
	}
	return binary, nil
}
