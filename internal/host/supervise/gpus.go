package supervise

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/baton-serving/baton/internal/nvidia/driver"
)

const visibleDevicesVariable = "CUDA_VISIBLE_DEVICES"

// usableGPUs returns a value of CUDA_VISIBLE_DEVICES for each GPU that this
// process sees and a worker can use. The driver reads the variable, so indexes,
// UUIDs and CUDA_DEVICE_ORDER mean what they always do. It makes no context, and
// so takes no GPU memory.
func usableGPUs(log *slog.Logger) ([]string, error) {
	libcuda, err := driver.Load()
	if err != nil {
		return nil, err
	}
	if instances := migInstances(os.Getenv(visibleDevicesVariable)); instances != nil {
		return instances, nil
	}
	devices := make([]*driver.Device, libcuda.DeviceCount)
	for i := range devices {
		if devices[i], err = libcuda.Device(i); err != nil {
			return nil, err
		}
	}
	return nameUsable(devices, log)
}

// migInstances returns the entries of a list that names only MIG instances. The
// driver cannot be asked for those: it shows a process just one from each GPU.
func migInstances(visible string) []string {
	entries := strings.Split(strings.ReplaceAll(visible, " ", ""), ",")
	if slices.ContainsFunc(entries, func(entry string) bool { return !strings.HasPrefix(entry, "MIG-") }) {
		return nil
	}
	return entries
}

func nameUsable(devices []*driver.Device, log *slog.Logger) (gpus []string, err error) {
	var tooOld []string
	for _, device := range devices {
		switch {
		case device.Major < driver.MinimumCapability:
			tooOld = append(tooOld, fmt.Sprintf("%s has %d.%d", device.Name, device.Major, device.Minor))
		case strings.Contains(device.Name, " MIG "): // as in "NVIDIA H100 80GB HBM3 MIG 1g.10gb"
			gpus = append(gpus, "MIG-"+strings.TrimPrefix(device.UUID, "GPU-"))
		default:
			gpus = append(gpus, device.UUID)
		}
	}
	if tooOld == nil {
		return gpus, nil
	}
	err = fmt.Errorf("a GPU needs compute capability %d.0 or later, and %s", driver.MinimumCapability, strings.Join(tooOld, ", "))
	if gpus == nil {
		return nil, err
	}
	log.Warn("some GPUs are left out", "cause", err)
	return gpus, nil
}
