package doctor

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/baton-serving/baton/internal/nvidia/driver"
	"github.com/baton-serving/baton/internal/nvidia/nvml"
)

// twoGPUs is a healthy host on which CUDA sees only the second of NVML's GPUs.
func twoGPUs() nvidiaFindings {
	board := func(index int) nvml.Board {
		return nvml.Board{Index: index, UUID: fmt.Sprint("GPU-", index), Name: "H100", Major: 9, MemoryBytes: 80 << 30, UsedBytes: 1 << 30}
	}
	return nvidiaFindings{
		onBus:   2,
		driver:  &driver.Driver{Version: 13000, Path: "libcuda.so.1", DeviceCount: 1},
		devices: []*driver.Device{{UUID: "GPU-1", Name: "H100", Major: 9, TotalMemory: 79 << 30}},
		inventory: nvml.Inventory{
			DriverVersion: "580.65.06", Boards: []nvml.Board{board(0), board(1)},
			Links: []nvml.Link{{From: 0, To: 1, NVLinks: 18, PCIe: "one switch", PeerAccess: true}},
		},
	}
}

// textOf is the report's text, with the columns' padding taken out.
func textOf(t *testing.T, r Report) string {
	t.Helper()
	var text strings.Builder
	if err := r.WriteText(&text); err != nil {
		t.Fatal(err)
	}
	return strings.Join(strings.Fields(text.String()), " ")
}

func TestHosts(t *testing.T) {
	t.Setenv(driver.LibCUDA.Override, "")
	noDriver := func(err error) func(*nvidiaFindings) {
		return func(f *nvidiaFindings) { f.driver, f.devices, f.driverErr = nil, nil, err }
	}
	for name, test := range map[string]struct {
		change  func(*nvidiaFindings)
		device  string
		problem bool
		says    []string
	}{
		"healthy": {func(*nvidiaFindings) {}, "cuda", false, []string{
			"driver ok 580.65.06, CUDA 13.0", "gpus ok 1 usable of 2",
			"0 hidden H100 9.0 80 GiB 1.0 GiB GPU-0", "1 0 H100 9.0 80 GiB 1.0 GiB GPU-1", "0-1 18 one switch yes",
		}},
		"no GPU": {func(f *nvidiaFindings) {
			*f = nvidiaFindings{driverErr: driver.ErrNoDriver, nvmlErr: nvml.ErrNotInstalled}
		}, "cpu", false, []string{"driver absent", "nvml absent", "gpus absent", "workers run on the CPU"}},
		"a GPU and no driver": {func(f *nvidiaFindings) {
			*f = nvidiaFindings{onBus: 1, driverErr: driver.ErrNoDriver, nvmlErr: nvml.ErrNotInstalled}
		}, "cpu", false, []string{"driver warning", "Install NVIDIA's driver", "--gpus all"}},
		"all GPUs hidden": {noDriver(driver.ErrNoDevice), "cpu", false, []string{"driver warning", "CUDA_VISIBLE_DEVICES", "0 usable of 2"}},
		"an old driver":   {noDriver(driver.ErrDriverTooOld), "cpu", true, []string{"driver problem", "for CUDA 12.0 or later"}},
		"a broken driver": {noDriver(errors.New("cuInit: unknown error")), "cpu", true, []string{"driver problem cuInit: unknown error"}},
		"no NVML": {func(f *nvidiaFindings) {
			f.inventory, f.nvmlErr = nvml.Inventory{}, nvml.ErrNotInstalled
		}, "cuda", false, []string{"nvml warning", "NVIDIA_DRIVER_CAPABILITIES", "- 0 H100 9.0 79 GiB - GPU-1"}},
		"an old GPU": {func(f *nvidiaFindings) { f.devices[0].Major = 7 }, "cpu", false, []string{"gpus warning", "capability 8.0 or later", "too old"}},
		"a broken GPU": {func(f *nvidiaFindings) {
			f.inventory.Boards[1].Fault = errors.New("it is lost")
		}, "cpu", true, []string{"gpus problem 0 usable of 2; GPU 1: it is lost"}},
		"an exclusive GPU": {func(f *nvidiaFindings) { f.inventory.Boards[1].Exclusive = true }, "cuda", false, []string{"from sharing it"}},
	} {
		found, r := twoGPUs(), Report{}
		test.change(&found)
		r.addNVIDIA(found)
		if r.Device != test.device || (r.Err() != nil) != test.problem {
			t.Errorf("%s: device %s, %v", name, r.Device, r.Err())
		}
		for _, words := range test.says {
			if text := textOf(t, r); !strings.Contains(text, words) {
				t.Errorf("%s: %q is not in: %s", name, words, text)
			}
		}
	}
}

func TestPairsThatAreLinkedAlikeShareARow(t *testing.T) {
	text := textOf(t, Report{Links: []Link{{0, 1, 4, "one switch", true}, {0, 2, 0, "", false}, {1, 2, 0, "", false}}})
	if !strings.Contains(text, "0-1 4 one switch yes 0-2 1-2 0 unknown no") {
		t.Error(text)
	}
}

func TestOnlyNVIDIAsGPUsAreCountedOnTheBus(t *testing.T) {
	bus := fstest.MapFS{}
	for name, ids := range map[string][2]string{
		"gpu": {"0x10de", "0x030200"}, "nvswitch": {"0x10de", "0x068000"}, "other-gpu": {"0x1a03", "0x030000"},
	} {
		bus[name+"/vendor"], bus[name+"/class"] = &fstest.MapFile{Data: []byte(ids[0] + "\n")}, &fstest.MapFile{Data: []byte(ids[1] + "\n")}
	}
	if got := countOnBus(bus); got != 1 {
		t.Errorf("%d GPUs, want 1", got)
	}
}
