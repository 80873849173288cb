//go:build mutation

// Package mutation_test shows that the device suite, on the interpreter, fails when
// the shipped PTX is wrong. `make test-ptx` runs it.
package mutation_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/nvidia/driver/gputest"
	"github.com/baton-serving/baton/internal/testkit/standin"
)

const devicePackage = "../../../device/cuda"

// A mutation changes the first match of a pattern in each kernel, so that it survives changes to the kernels.
type mutation struct {
	pattern, replacement string
	isRace               bool // or else it gives wrong numbers
}

var mutations = map[string]mutation{
	"ldmatrix without .trans":     {pattern: `(ldmatrix\S*)\.trans`, replacement: "$1"},
	"no barrier after a copy":     {pattern: `(?s)(cp\.async\.wait_group.*?)bar\.sync[^;]*;`, replacement: "$1", isRace: true},
	"no barrier after a write":    {pattern: `(?s)(st\.shared.*?)bar\.sync[^;]*;`, replacement: "$1", isRace: true},
	"no wait for the last kernel": {pattern: `// sm_90: griddepcontrol\.wait;`, isRace: true},
	"a conversion's two sources":  {pattern: `(cvt\.rn\.b?f16x2\.f32[^,]+,)([^,]+),([^;]+)`, replacement: "$1$3,$2"},
	"two registers of mma's B":    {pattern: `(mma\.sync(?:[^}]+\}){2},\s*\{)([^,]+),([^}]+)`, replacement: "$1$3,$2"},
}

func (m mutation) apply(ptx string) string {
	pattern := regexp.MustCompile(m.pattern)
	kernels := strings.SplitAfter(ptx, ".entry")
	for i, kernel := range kernels {
		if at := pattern.FindStringSubmatchIndex(kernel); at != nil {
			kernels[i] = kernel[:at[0]] + string(pattern.ExpandString(nil, m.replacement, kernel, at)) + kernel[at[1]:]
		}
	}
	return strings.Join(kernels, "")
}

// editedPTX returns a folder with all the shipped files, edited, and whether any changed.
func editedPTX(t *testing.T, edit func(string) string) (dir string, changed bool) {
	t.Helper()
	dir = t.TempDir()
	files, err := filepath.Glob(devicePackage + "/ptx/*.ptx")
	gputest.OK(t, err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		edited := edit(string(text))
		changed = changed || edited != string(text)
		gputest.OK(t, err, os.WriteFile(filepath.Join(dir, filepath.Base(file)), []byte(edited), 0o644))
	}
	return dir, changed
}

func TestTheDeviceSuiteFailsOnWrongPTX(t *testing.T) {
	standin.Require(t)
	suite := filepath.Join(t.TempDir(), "suite")
	if output, err := exec.CommandContext(t.Context(), "go", "test", "-c", "-o", suite, devicePackage).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	run := func(t *testing.T, ptxDir string, flags ...string) (string, error) {
		command := exec.CommandContext(t.Context(), suite, flags...)
		command.Dir, command.Env = devicePackage, append(os.Environ(), "BATON_PTX_DIR="+ptxDir)
		output, err := command.CombinedOutput()
		return string(output), err
	}
	sound, _ := editedPTX(t, func(ptx string) string { return ptx })
	failedTest := regexp.MustCompile(`(?m)^--- FAIL: (\w+)`)

	for name, m := range mutations {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, changed := editedPTX(t, m.apply)
			if !changed {
				t.Fatal("the pattern matches nothing")
			}
			output, _ := run(t, dir, "-test.failfast")
			failed := failedTest.FindStringSubmatch(output)
			if failed == nil || strings.Contains(output, "ptxas") || strings.Contains(output, ": race: ") != m.isRace {
				t.Fatalf("the suite did not fail as it should:\n%s", output)
			}
			if output, err := run(t, sound, "-test.run", "^"+failed[1]+"$"); err != nil {
				t.Fatalf("%s fails without the mutation too:\n%s", failed[1], output)
			}
			t.Log(failed[1], "fails")
		})
	}
}
