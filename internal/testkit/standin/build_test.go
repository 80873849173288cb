package standin

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheKeyFollowsTheSources(t *testing.T) {
	root := t.TempDir()
	for _, dir := range sourceDirs {
		if err := os.MkdirAll(filepath.Join(root, dir), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	keyAfterWriting := func(name, text string) string {
		if err := os.WriteFile(filepath.Join(root, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		key, err := sourceKey(root)
		if err != nil {
			t.Fatal(err)
		}
		return key
	}
	first := keyAfterWriting("internal/testkit/standin/a.cpp", "one")
	if keyAfterWriting("internal/testkit/standin/a.go", "package standin") != first {
		t.Error("a Go file changed the key")
	}
	if keyAfterWriting("internal/testkit/standin/a.cpp", "two") == first {
		t.Error("an edited source left the key as it was")
	}
}

func TestMisuseFromCIsRefused(t *testing.T) {
	Require(t)
	dir, err := Build()
	if err != nil {
		t.Fatal(err)
	}
	program := filepath.Join(t.TempDir(), "misuse")
	err = runCompiler(".", "", []string{
		"testdata/misuse.cpp", "-o", program, filepath.Join(dir, libNCCL), filepath.Join(dir, libCUDA), "-Wl,-rpath," + dir,
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		misuse string
		result int
		reason string
	}{
		{"no-init", 3, "cuInit has not succeeded"},
		{"context-on-another-thread", 201, "no live context"},
		{"released-context", 201, "no live context"},
		{"default-stream", 400, "not a live handle"},
		{"destroyed-stream", 400, "not a live handle"},
		{"double-free", 1, "not the start of a live allocation"},
		{"export-of-an-inner-pointer", 1, "only the start"},
		{"capture-ended-on-another-thread", 908, "another thread"},
		{"nccl-without-a-context", 1, "no CUDA context"},
		{"nccl-config-without-magic", 4, "NCCL_CONFIG_INITIALIZER"},
		{"nccl-send-during-init", 4, "before the previous operation"},
		{"nccl-send-during-send", 4, "before the previous operation"},
		{"nccl-two-calls-on-one-thread", 5, "on another communicator"},
		{"nccl-abort-on-another-thread", 5, "belongs to another thread"},
		{"nccl-send-after-abort", 4, "not a live communicator"},
	} {
		command := exec.CommandContext(t.Context(), program, test.misuse)
		command.Env = []string{"NCCL_DEBUG=WARN"}
		output, err := command.CombinedOutput()
		want := fmt.Sprintf("result %d\n", test.result)
		if err != nil || !strings.HasSuffix(string(output), want) || !strings.Contains(string(output), test.reason) {
			t.Errorf("%s: want %q and %q, got %v:\n%s", test.misuse, test.reason, want, err, output)
		}
	}
}
