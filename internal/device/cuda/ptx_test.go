package cuda

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/testkit/standin"
)

// overridePTX points BATON_PTX_DIR at a new folder with one file.
func overridePTX(t *testing.T, name, text string) {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	t.Setenv(ptxDirVariable, dir)
}

func TestReplacedPTXIsLoggedAndChangesTheNumerics(t *testing.T) {
	shipped, err := embeddedPTX.ReadFile("ptx/rows.ptx")
	check(t, err)
	seen := map[string]bool{openGPU(t, Options{}).Info().Numerics: true}
	for _, comment := range []string{"// one\n", "// another\n"} {
		overridePTX(t, "rows.ptx", string(shipped)+comment)
		var log bytes.Buffer
		numerics := openOwnGPU(t, Options{Log: slog.New(slog.NewTextHandler(&log, nil))}).Info().Numerics
		if seen[numerics] || !strings.Contains(log.String(), "rows.ptx") {
			t.Errorf("the numerics are %s after %v, and the log has %q", numerics, seen, &log)
		}
		seen[numerics] = true
	}
}

func TestAPTXFolderThatCannotBeUsedIsRefused(t *testing.T) {
	standin.Use(t)
	for name, want := range map[string]string{
		"rows.ptx":  "rows.ptx",
		"row.ptx":   `"row.ptx" is not the name of one of Baton's PTX files`,
		"notes.txt": "has no .ptx file",
	} {
		overridePTX(t, name, "this is not PTX")
		_, err := Open(Options{Log: slog.New(slog.DiscardHandler)})
		wantError(t, err, want)
	}
	t.Setenv(ptxDirVariable, filepath.Join(t.TempDir(), "absent"))
	_, err := Open(Options{})
	wantError(t, err, "no such file")
}
