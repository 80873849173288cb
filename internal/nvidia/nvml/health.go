package nvml

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

var errECC = errors.New("it had an uncorrectable ECC error")

// recoveryActions are the driver's verdicts under which a GPU must not compute.
// Under "drain and reset" it still may, with less memory.
var recoveryActions = map[nvml.DeviceGpuRecoveryAction]string{
	nvml.GPU_RECOVERY_ACTION_GPU_RESET:     "a reset of the GPU",
	nvml.GPU_RECOVERY_ACTION_NODE_REBOOT:   "a reboot of the host",
	nvml.GPU_RECOVERY_ACTION_DRAIN_P2P:     "an end to all traffic between GPUs",
	nvml.GPU_RECOVERY_ACTION_BUS_RESET:     "a reset of the GPU's PCIe bus",
	nvml.GPU_RECOVERY_ACTION_SYSTEM_REBOOT: "a reboot of the system",
}

// faultIn returns the fault that a failed call reveals, or nil if the failure
// says nothing against the GPU.
func faultIn(err error) error {
	switch {
	case hasStatus(err, nvml.ERROR_GPU_IS_LOST):
		return errors.New("it has fallen off the bus or cannot be reached")
	case hasStatus(err, nvml.ERROR_RESET_REQUIRED):
		return errors.New("the driver asks for a reset of the GPU")
	}
	return nil
}

// persistentFault returns a fault that lasts, and so shows even to a process that
// started after it.
func (l *Library) persistentFault(board nvml.Device) error {
	// Any GPU answers this, or says that it is lost.
	if _, err := get(l, "nvmlDeviceGetMemoryInfo", board.GetMemoryInfo); faultIn(err) != nil {
		return faultIn(err)
	}
	fields := []nvml.FieldValue{{FieldId: nvml.FI_DEV_GET_GPU_RECOVERY_ACTION}}
	err := l.call("nvmlDeviceGetFieldValues", func() nvml.Return { return board.GetFieldValues(fields) })
	if err != nil || nvml.Return(fields[0].NvmlReturn) != nvml.SUCCESS { // older drivers lack the field
		return faultIn(err)
	}
	action := nvml.DeviceGpuRecoveryAction(binary.LittleEndian.Uint32(fields[0].Value[:]))
	if need, ok := recoveryActions[action]; ok {
		return fmt.Errorf("the driver asks for %s", need)
	}
	return nil
}

// uncorrectedECCErrors counts those since the driver was loaded.
func (l *Library) uncorrectedECCErrors(board nvml.Device) (uint64, error) {
	return get(l, "nvmlDeviceGetTotalEccErrors", func() (uint64, nvml.Return) {
		return board.GetTotalEccErrors(nvml.MEMORY_ERROR_TYPE_UNCORRECTED, nvml.VOLATILE_ECC)
	})
}
