package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/baton-serving/baton/internal/nvidia/driver"
	"github.com/baton-serving/baton/internal/nvidia/nvml"
)

// GPU is one that NVML or the CUDA driver knows. What neither tells is left out.
type GPU struct {
	// Index is nvidia-smi's, and Ordinal CUDA's. A GPU with no ordinal is hidden from workers.
	Index   *int `json:"index,omitempty"`
	Ordinal *int `json:"cuda_ordinal,omitempty"`

	UUID            string  `json:"uuid,omitempty"`
	Name            string  `json:"name,omitempty"`
	Capability      string  `json:"compute_capability,omitempty"`
	MemoryBytes     uint64  `json:"memory_bytes,omitempty"`
	MemoryUsedBytes *uint64 `json:"memory_used_bytes,omitempty"`
	// Usable says that a worker started here could compute on it.
	Usable bool   `json:"usable"`
	Fault  string `json:"fault,omitempty"`
	// Notes are what limits its use.
	Notes []string `json:"notes,omitempty"`
}

// Link is how two GPUs, by their index, reach each other. See nvml.Link.
type Link struct {
	From       int    `json:"from"`
	To         int    `json:"to"`
	NVLinks    int    `json:"nvlinks"`
	PCIe       string `json:"pcie,omitempty"`
	PeerAccess bool   `json:"peer_access"`
}

func (r *Report) addNVIDIA(found nvidiaFindings) {
	for _, board := range found.inventory.Boards {
		r.GPUs = append(r.GPUs, describeBoard(board))
	}
	for _, device := range found.devices {
		r.addDevice(device)
	}
	for _, link := range found.inventory.Links {
		r.Links = append(r.Links, Link(link))
	}
	r.Device = "cpu"
	if slices.ContainsFunc(r.GPUs, func(gpu GPU) bool { return gpu.Usable }) {
		r.Device = "cuda"
	}
	r.Checks = append(r.Checks, found.checkDriver(), found.checkNVML(), checkGPUs(r.GPUs))
}

func describeBoard(board nvml.Board) GPU {
	gpu := GPU{Index: &board.Index, UUID: board.UUID, Name: board.Name, MemoryBytes: board.MemoryBytes}
	if board.Major > 0 {
		gpu.Capability = fmt.Sprintf("%d.%d", board.Major, board.Minor)
	}
	if board.MemoryBytes > 0 {
		gpu.MemoryUsedBytes = &board.UsedBytes
	}
	if board.Fault != nil {
		gpu.Fault = board.Fault.Error()
	}
	if board.MIG {
		gpu.Notes = append(gpu.Notes, "cut into MIG instances")
	}
	if board.Exclusive {
		gpu.Notes = append(gpu.Notes, "its compute mode keeps workers from sharing it")
	}
	return gpu
}

// addDevice joins CUDA's view to NVML's by UUID, since the two number GPUs differently.
func (r *Report) addDevice(device *driver.Device) {
	at := slices.IndexFunc(r.GPUs, func(gpu GPU) bool { return gpu.UUID == device.UUID })
	if at < 0 { // a MIG instance, or there is no NVML
		at, r.GPUs = len(r.GPUs), append(r.GPUs, GPU{UUID: device.UUID, Name: device.Name})
	}
	gpu := &r.GPUs[at]
	gpu.Ordinal, gpu.Capability = &device.Ordinal, fmt.Sprintf("%d.%d", device.Major, device.Minor)
	if gpu.MemoryBytes == 0 {
		gpu.MemoryBytes = uint64(device.TotalMemory)
	}
	gpu.Usable = device.Major >= driver.MinimumCapability && gpu.Fault == ""
	if device.Major < driver.MinimumCapability {
		gpu.Notes = append(gpu.Notes, "too old")
	}
}

func checkGPUs(gpus []GPU) Check {
	if len(gpus) == 0 {
		return Check{Name: "gpus", Status: Absent, Detail: "none"}
	}
	var usable int
	var faults []string
	for _, gpu := range gpus {
		if gpu.Usable {
			usable++
		}
		if gpu.Fault != "" {
			faults = append(faults, fmt.Sprintf("GPU %d: %s", *gpu.Index, gpu.Fault))
		}
	}
	check := Check{Name: "gpus", Status: OK, Detail: fmt.Sprintf("%d usable of %d", usable, len(gpus))}
	switch {
	case faults != nil:
		check.Status, check.Detail = Problem, check.Detail+"; "+strings.Join(faults, "; ")
		check.Advice = "Reset the GPU (nvidia-smi --gpu-reset) or reboot; until then leave it out of CUDA_VISIBLE_DEVICES."
	case usable == 0:
		check.Status = Warning
		check.Advice = fmt.Sprintf("Baton needs a GPU of compute capability %d.0 or later that CUDA can see.", driver.MinimumCapability)
	}
	return check
}
