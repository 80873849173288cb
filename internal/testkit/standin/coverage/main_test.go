package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/nvidia/driver"
	"github.com/baton-serving/baton/internal/nvidia/driver/gputest"
	"github.com/baton-serving/baton/internal/testkit/standin"
)

const module = `.version 8.0
.target sm_90
.address_size 64
.visible .entry branching() {
	.reg .pred %p;
	.reg .b32 %r;
	setp.eq.u32 %p, %ntid.x, 1;
	@%p bra one;
	mov.u32 %r, 2;
	ret;
one:
	@!%p trap;
	griddepcontrol.wait;
	mov.u32 %r, 1;
	mov.u32 %r, 1;
	ret;
}
.visible .entry other() {
	.reg .pred %p;
	setp.eq.u32 %p, %ntid.x, 1;
	@%p ret;
	trap;
}
`

func TestProcessesAddUpToOneReport(t *testing.T) {
	standin.Require(t)
	if standin.IsChild() {
		gpu := gputest.Open(t, 0)
		name, threads, _ := strings.Cut(os.Getenv("LAUNCH"), " ")
		kernel, err := gputest.Keep(gpu.Context.LoadModule(module))(t).Function(name)
		gputest.OK(t, err)
		config := driver.LaunchConfig{Grid: driver.Dim{X: 1}, Block: driver.Dim{X: map[string]int{"alone": 1, "together": 2}[threads]}}
		gputest.OK(t, gpu.Stream.Launch(kernel, config))
		t.Log(gpu.Stream.Wait(gputest.Deadline(t))) // the report must show a fault that a test ignores
		return
	}
	dir := t.TempDir()
	file := filepath.Join(dir, "module.ptx")
	shipped := strings.NewReplacer("sm_90", "sm_80", "griddepcontrol", "// sm_90: griddepcontrol").Replace(module)
	gputest.OK(t, os.WriteFile(file, []byte(shipped), 0o644))
	if err := report(t.Output(), dir, []string{file}); err == nil || !strings.Contains(err.Error(), "never loaded") {
		t.Errorf("with no record: %v", err)
	}
	for _, step := range []struct{ launch, total, problems string }{
		{"branching alone", "6 of 12", "module.ptx: other was never launched\nunder 90% of the instructions were reached"},
		{"other alone", "8 of 12", "under 90% of the instructions were reached"},
		{"branching together", "10 of 12", "under 90% of the instructions were reached"},
		{"other together", "11 of 12", file + " faulted:\nkernel other, line 22, block (0,0,0), thread (0,0,0): trap\n"},
	} {
		if output, err := standin.Child(t, "STANDIN_COVERAGE_DIR="+dir, "LAUNCH="+step.launch).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		var out strings.Builder
		if err := report(&out, dir, []string{file}); err == nil || err.Error() != step.problems || !strings.Contains(out.String(), step.total) {
			t.Errorf("after %s: got %q and\n%swant %q and %s", step.launch, err, &out, step.problems, step.total)
		}
	}
	if list, err := os.ReadFile(filepath.Join(dir, "unreached.txt")); string(list) != "branching\n"+file+":12: @!%p trap;\n\n" {
		t.Errorf("the unreached lines are %q: %v", list, err)
	}
	faults, _ := filepath.Glob(filepath.Join(dir, "*.faults"))
	gputest.OK(t, os.Remove(faults[0]), report(t.Output(), dir, []string{file}))
}
