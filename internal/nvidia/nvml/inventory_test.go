package nvml

import (
	"slices"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock/server"
)

// Where a link may lead, beside the index of a GPU.
const (
	aSwitch = -1
	down    = -2
)

func wire(d *server.Device, links ...int) {
	d.GetNvLinkStateFunc = func(link int) (nvml.EnableState, nvml.Return) {
		switch {
		case link >= len(links):
			return 0, nvml.ERROR_INVALID_ARGUMENT
		case links[link] == down:
			return nvml.FEATURE_DISABLED, nvml.SUCCESS
		}
		return nvml.FEATURE_ENABLED, nvml.SUCCESS
	}
	d.GetNvLinkRemoteDeviceTypeFunc = func(link int) (nvml.IntNvLinkDeviceType, nvml.Return) {
		if links[link] == aSwitch {
			return nvml.NVLINK_DEVICE_TYPE_SWITCH, nvml.SUCCESS
		}
		return nvml.NVLINK_DEVICE_TYPE_GPU, nvml.SUCCESS
	}
	d.GetNvLinkRemotePciInfoFunc = func(link int) (nvml.PciInfo, nvml.Return) {
		return nvml.PciInfo{Bus: uint32(links[link] + 1)}, nvml.SUCCESS
	}
	d.GetP2PStatusFunc = func(nvml.Device, nvml.GpuP2PCapsIndex) (nvml.GpuP2PStatus, nvml.Return) {
		return nvml.P2P_STATUS_OK, nvml.SUCCESS
	}
}

func TestLinks(t *testing.T) {
	const far = "several NUMA nodes"
	for name, test := range map[string]struct {
		wiring [][]int
		want   []Link
	}{
		"PCIe alone":     {nil, []Link{{0, 1, 0, far, false}, {0, 2, 0, far, false}, {1, 2, 0, far, false}}},
		"a bridged pair": {[][]int{{1, down, 1}, {0, down, 0}}, []Link{{0, 1, 2, far, true}, {0, 2, 0, far, true}, {1, 2, 0, far, true}}},
		"through a switch": {
			[][]int{{aSwitch, aSwitch}, {aSwitch, aSwitch}, {down, aSwitch}},
			[]Link{{0, 1, 2, far, true}, {0, 2, 1, far, true}, {1, 2, 1, far, true}},
		},
	} {
		h := newHost(t, 3)
		for i, links := range test.wiring {
			wire(h.gpus[i], links...)
		}
		if got, err := h.open(t).Inventory(); err != nil || !slices.Equal(got.Links, test.want) {
			t.Errorf("%s: links = %v, %v; want %v", name, got.Links, err, test.want)
		}
	}
}

func TestInventoryGoesOnPastABrokenGPU(t *testing.T) {
	h := newHost(t, 3)
	byIndex := h.DeviceGetHandleByIndexFunc
	h.DeviceGetHandleByIndexFunc = func(index int) (nvml.Device, nvml.Return) {
		if index == 0 {
			return nil, nvml.ERROR_GPU_IS_LOST
		}
		return byIndex(index)
	}
	h.gpus[1].MigMode = nvml.DEVICE_MIG_ENABLE
	h.gpus[1].GetComputeModeFunc = returns(nvml.COMPUTEMODE_EXCLUSIVE_PROCESS, nvml.SUCCESS)
	h.gpus[2].GetFieldValuesFunc = recoveryAction(nvml.GPU_RECOVERY_ACTION_NODE_REBOOT, nvml.SUCCESS)
	got, err := h.open(t).Inventory()
	if err != nil || got.DriverVersion != "580.65.06" || len(got.Boards) != 3 {
		t.Fatalf("Inventory = %+v, %v", got, err)
	}
	want := Board{Index: 1, UUID: h.gpus[1].UUID, Name: h.gpus[1].Config.Name, Major: 8, MemoryBytes: 4000, UsedBytes: 1000, MIG: true, Exclusive: true}
	if got.Boards[1] != want {
		t.Errorf("board = %+v, want %+v", got.Boards[1], want)
	}
	if got.Boards[0].Fault == nil || got.Boards[2].Fault == nil {
		t.Errorf("faults are missing: %+v", got.Boards)
	}
	if len(got.Links) != 1 || got.Links[0].From != 1 || got.Links[0].To != 2 {
		t.Errorf("links = %v", got.Links)
	}
}
