package nvml

import (
	"fmt"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// Inventory is what NVML sees of a host. CUDA_VISIBLE_DEVICES hides nothing from it.
type Inventory struct {
	// DriverVersion is as in "580.65.06".
	DriverVersion string
	Boards        []Board
	Links         []Link
}

// Board is one physical GPU. What it does not tell is zero.
type Board struct {
	// Index is nvidia-smi's, which need not be CUDA's.
	Index        int
	UUID, Name   string
	Major, Minor int // compute capability

	MemoryBytes, UsedBytes uint64
	// MIG says that the GPU is cut into instances.
	MIG bool
	// Exclusive says that its compute mode admits at most one process.
	Exclusive bool
	// Fault is why the GPU cannot be used, or nil.
	Fault error
}

// Inventory lists the GPUs and the links between them. A GPU that is broken is
// listed with its fault.
func (l *Library) Inventory() (inventory Inventory, err error) {
	if inventory.DriverVersion, err = get(l, "nvmlSystemGetDriverVersion", l.api.SystemGetDriverVersion); err != nil {
		return inventory, err
	}
	count, err := get(l, "nvmlDeviceGetCount", l.api.DeviceGetCount)
	if err != nil {
		return inventory, err
	}
	var ends []linkEnd
	for index := range count {
		device, err := get(l, "nvmlDeviceGetHandleByIndex", func() (nvml.Device, nvml.Return) { return l.api.DeviceGetHandleByIndex(index) })
		if err != nil {
			inventory.Boards = append(inventory.Boards, Board{Index: index, Fault: fmt.Errorf("it cannot be opened (%w)", err)})
			continue
		}
		inventory.Boards = append(inventory.Boards, l.describe(index, device))
		ends = append(ends, l.linkEnd(index, device))
	}
	inventory.Links = l.links(ends)
	return inventory, nil
}

// describe ignores errors, each of which leaves its field zero.
func (l *Library) describe(index int, device nvml.Device) Board {
	board := Board{Index: index, Fault: l.persistentFault(device)}
	board.UUID, _ = get(l, "nvmlDeviceGetUUID", device.GetUUID)
	board.Name, _ = get(l, "nvmlDeviceGetName", device.GetName)
	_ = l.call("nvmlDeviceGetCudaComputeCapability", func() (status nvml.Return) {
		board.Major, board.Minor, status = device.GetCudaComputeCapability()
		return status
	})
	memory, _ := get(l, "nvmlDeviceGetMemoryInfo", device.GetMemoryInfo)
	board.MemoryBytes, board.UsedBytes = memory.Total, memory.Used
	_ = l.call("nvmlDeviceGetMigMode", func() nvml.Return {
		current, _, status := device.GetMigMode()
		board.MIG = current == nvml.DEVICE_MIG_ENABLE
		return status
	})
	mode, _ := get(l, "nvmlDeviceGetComputeMode", device.GetComputeMode)
	board.Exclusive = mode != nvml.COMPUTEMODE_DEFAULT
	return board
}
