package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/model/tinymodel"
)

func TestPlanCalibratesAndRanks(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "calibration.json")
	plan := append(strings.Fields("plan --input-len 100 --output-len 8 --num-prompts 20 --request-rate 1 --goodput ttft:90000 tpot:90000 --calibration"), file)
	if _, stderr, err := (setup{}).run(t, plan...); err == nil || !strings.Contains(stderr, "--calibrate") {
		t.Errorf("with no calibration: %v: %s", err, stderr)
	}
	// The small pool keeps the probes small.
	measured := setup{}.runJSON(t, append(plan, tinymodel.Name, "--calibrate", "--rounds", "1", "--kv-cache-memory-bytes", "2M")...)
	layouts := measured["layouts"].([]any)
	if measured["estimated"] != false || len(layouts) != 5 || layouts[0].(map[string]any)["attainment"] != 1.0 {
		t.Errorf("got %v", measured)
	}
	if _, stderr, err := (setup{}).run(t, append(plan, "another-model")...); err == nil || !strings.Contains(stderr, "a calibration of "+tinymodel.Name) {
		t.Errorf("with another model: %v: %s", err, stderr)
	}
	if stdout, stderr, err := (setup{}).run(t, append(plan, tinymodel.Name, "--gpu", "l4", "--layouts", "1P3D,4U")...); err != nil || !strings.Contains(stdout, "ESTIMATE") {
		t.Errorf("with a data sheet: %v: %s%s", err, stdout, stderr)
	}
	tiered := append(plan, tinymodel.Name, "--gpu", "l4", "--layouts", "1P1D", "--turns", "2", "--later-input-len", "4", "--kv-offloading-size", "2")
	if stdout, stderr, err := (setup{}).run(t, tiered...); err != nil || !strings.Contains(stdout, "--kv-offloading-size=2") {
		t.Errorf("a plan with a tier gave %v: %s%s", err, stdout, stderr)
	}
	pinned := append(plan, tinymodel.Name, "--gpu", "b200", "--devices", "6", "-tp", "4", "--prefill-tp", "2")
	if stdout := (setup{}).mustRun(t, pinned...); !strings.Contains(stdout, "--prefill 1 --prefill-tp 2 --decode 1 --decode-tp 4") {
		t.Errorf("with pinned sizes: %s", stdout)
	}
}
