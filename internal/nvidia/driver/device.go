package driver

// #include "calls.h"
import "C"

import (
	"cmp"
	"fmt"
	"unsafe"
)

// Device describes a GPU. Describing one takes none of its memory.
type Device struct {
	// Ordinal is its place among the devices that this process sees.
	Ordinal int
	Name    string
	// UUID is spelled as NVML and CUDA_VISIBLE_DEVICES spell a whole GPU's:
	// "GPU-" and five groups of hex digits. A MIG instance has its own digits.
	UUID string
	// Major and Minor are the compute capability.
	Major, Minor    int
	Multiprocessors int
	// SharedPerBlockOptIn is the most shared memory that [Function.AllowSharedBytes] can allow.
	SharedPerBlockOptIn int
	TotalMemory         int64
	// OverlapsKernels says that [LaunchConfig.Overlaps] works, in graphs too.
	OverlapsKernels bool

	handle C.CUdevice
}

const firstWithOverlapInGraphs Version = 12030

// Device describes the device with an ordinal below DeviceCount.
func (d *Driver) Device(ordinal int) (*Device, error) {
	if ordinal < 0 || ordinal >= d.DeviceCount {
		return nil, fmt.Errorf("%w with ordinal %d: this process sees %d", ErrNoDevice, ordinal, d.DeviceCount)
	}
	var handle C.CUdevice
	if err := check("cuDeviceGet", C.call_cuDeviceGet(&handle, C.int(ordinal))); err != nil {
		return nil, err
	}
	device := &Device{Ordinal: ordinal, handle: handle}
	var (
		name  [256]C.char
		uuid  C.CUuuid
		total C.size_t
	)
	attribute := func(field *int, which C.CUdevice_attribute) error {
		var value C.int
		err := check("cuDeviceGetAttribute", C.call_cuDeviceGetAttribute(&value, which, handle))
		*field = int(value)
		return err
	}
	if err := cmp.Or(
		check("cuDeviceGetName", C.call_cuDeviceGetName(&name[0], C.int(len(name)), handle)),
		check("cuDeviceGetUuid", C.call_cuDeviceGetUuid_v2(&uuid, handle)),
		check("cuDeviceTotalMem", C.call_cuDeviceTotalMem_v2(&total, handle)),
		attribute(&device.Major, C.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
		attribute(&device.Minor, C.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
		attribute(&device.Multiprocessors, C.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
		attribute(&device.SharedPerBlockOptIn, C.CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
	); err != nil {
		return nil, err
	}
	id := C.GoBytes(unsafe.Pointer(&uuid), C.sizeof_CUuuid)
	device.UUID = fmt.Sprintf("GPU-%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
	device.Name, device.TotalMemory = C.GoString(&name[0]), int64(total)
	device.OverlapsKernels = device.Major >= 9 && d.Version >= firstWithOverlapInGraphs
	return device, nil
}

// MinimumCapability is the lowest [Device.Major] that Baton's kernels run on.
const MinimumCapability = 8
