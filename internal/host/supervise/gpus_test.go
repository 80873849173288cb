package supervise

import (
	"slices"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/nvidia/driver"
	"github.com/baton-serving/baton/internal/testkit/standin"
)

func TestOldGPUsAreLeftOutAndMIGInstancesAreSpeltAsSuch(t *testing.T) {
	old := &driver.Device{Name: "Tesla T4", UUID: "GPU-1", Major: 7, Minor: 5}
	got, err := nameUsable([]*driver.Device{
		old, {Name: "NVIDIA L4", UUID: "GPU-2", Major: 8, Minor: 9}, {Name: "NVIDIA A100-SXM4-40GB MIG 3g.20gb", UUID: "GPU-3", Major: 8},
	}, quiet)
	if err != nil || !slices.Equal(got, []string{"GPU-2", "MIG-3"}) {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := nameUsable([]*driver.Device{old}, quiet); err == nil || !strings.Contains(err.Error(), "Tesla T4 has 7.5") {
		t.Errorf("with only an old GPU: %v", err)
	}
}

func TestMIGInstances(t *testing.T) {
	for visible, want := range map[string][]string{"": nil, "0,1": nil, "GPU-1,MIG-2": nil, "MIG-1, MIG-2": {"MIG-1", "MIG-2"}} {
		if got := migInstances(visible); !slices.Equal(got, want) {
			t.Errorf("%q: %v, want %v", visible, got, want)
		}
	}
}

func TestTheDriverSaysWhichGPUsAreVisible(t *testing.T) {
	if standin.Real() {
		t.Skip("it needs a host with three GPUs")
	}
	standin.Use(t)
	// The driver reads its variables once, so each question takes a process.
	ask := func(device, visible string) (gpus, failure string) {
		lines := make(chan string, 8)
		spec := childSpec(lines, "gpus", device)
		spec.Env = []string{"STANDIN_DEVICES=3", visibleDevicesVariable + "=" + visible}
		startReady(t, spec)
		gpus, failure, _ = strings.Cut(<-lines, "|")
		return gpus, failure
	}
	listed, failure := ask("cuda", "0,1,2")
	all := strings.Split(listed, ",")
	if len(slices.Compact(slices.Clone(all))) != 3 || !strings.HasPrefix(all[0], "GPU-") {
		t.Fatalf("the GPUs are %v (%s)", all, failure)
	}
	for _, test := range []struct{ device, visible, gpus, failure string }{
		{"auto", "2,0", all[2] + "," + all[0], "<nil>"},
		{"auto", all[1], all[1], "<nil>"},
		{"cpu", "0,1,2", "", "<nil>"},
		{"auto", "", "", "<nil>"},
		{"cuda", "", "", "--device cuda: no CUDA device"},
	} {
		if gpus, failure := ask(test.device, test.visible); gpus != test.gpus || !strings.HasPrefix(failure, test.failure) {
			t.Errorf("got %q, %s; want %+v", gpus, failure, test)
		}
	}
}
