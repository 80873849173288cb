package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/baton-serving/baton/internal/nvidia/driver"
	"github.com/baton-serving/baton/internal/nvidia/nvml"
)

// nvidiaFindings is what the PCI bus, the CUDA driver and NVML each say.
type nvidiaFindings struct {
	onBus int

	driver    *driver.Driver
	devices   []*driver.Device
	driverErr error

	inventory nvml.Inventory
	nvmlErr   error
}

func findNVIDIA() (found nvidiaFindings) {
	found.onBus = countOnBus(os.DirFS("/sys/bus/pci/devices"))
	found.driver, found.driverErr = driver.Load()
	for i := 0; found.driverErr == nil && i < found.driver.DeviceCount; i++ {
		var device *driver.Device
		if device, found.driverErr = found.driver.Device(i); found.driverErr == nil {
			found.devices = append(found.devices, device)
		}
	}
	nvml, err := nvml.Open()
	found.nvmlErr = err
	if err == nil {
		defer nvml.Close()
		found.inventory, found.nvmlErr = nvml.Inventory()
	}
	return found
}

// countOnBus finds NVIDIA's GPUs without a driver's help.
func countOnBus(devices fs.FS) (count int) {
	const nvidia, displayClass = "0x10de", "0x03"
	entries, _ := fs.ReadDir(devices, ".") // what cannot be read is not counted
	for _, entry := range entries {
		vendor, _ := fs.ReadFile(devices, path.Join(entry.Name(), "vendor"))
		class, _ := fs.ReadFile(devices, path.Join(entry.Name(), "class"))
		if strings.HasPrefix(string(vendor), nvidia) && strings.HasPrefix(string(class), displayClass) {
			count++
		}
	}
	return count
}

// cudaMajor is the newest major version of CUDA that the driver runs, or 0 with no driver.
func (f nvidiaFindings) cudaMajor() int {
	if f.driver == nil {
		return 0
	}
	return int(f.driver.Version) / 1000
}

func (f nvidiaFindings) checkDriver() Check {
	install := fmt.Sprintf("Install NVIDIA's driver, for CUDA %v or later; Baton needs no CUDA toolkit.", driver.MinimumVersion)
	check := Check{Name: "driver", Status: Absent, Detail: fmt.Sprint(f.driverErr)}
	switch err := f.driverErr; {
	case err == nil:
		check.Status, check.Detail = OK, fmt.Sprintf("CUDA %v, %s", f.driver.Version, f.driver.Path)
		if f.inventory.DriverVersion != "" {
			check.Detail = f.inventory.DriverVersion + ", " + check.Detail
		}
	case errors.Is(err, driver.ErrNoDriver) && os.Getenv(driver.LibCUDA.Override) != "":
		check.Status, check.Advice = Problem, "Correct or unset "+driver.LibCUDA.Override+"."
	case errors.Is(err, driver.ErrNoDriver) && f.onBus > 0:
		check.Status, check.Detail = Warning, fmt.Sprintf("NVIDIA GPUs on the PCI bus: %d, but %v", f.onBus, err)
		check.Advice = install + " In a container, use the NVIDIA Container Toolkit and --gpus all."
	case errors.Is(err, driver.ErrNoDriver):
		check.Detail = "no NVIDIA driver, and no NVIDIA GPU on the PCI bus"
	case errors.Is(err, driver.ErrNoDevice):
		if f.onBus > 0 || len(f.inventory.Boards) > 0 {
			check.Status, check.Advice = Warning, "Check CUDA_VISIBLE_DEVICES, and in a container that it was given a GPU."
		}
	case errors.Is(err, driver.ErrDriverTooOld):
		check.Status, check.Advice = Problem, install
	default:
		check.Status, check.Advice = Problem, "See whether nvidia-smi works, and what dmesg says under NVRM."
	}
	return check
}

func (f nvidiaFindings) checkNVML() Check {
	check := Check{Name: "nvml", Status: Warning, Detail: fmt.Sprint(f.nvmlErr)}
	switch {
	case f.nvmlErr == nil:
		check.Status, check.Detail = OK, "GPU metrics and fault detection are available"
	case f.driver == nil:
		check.Status = Absent
	default:
		check.Advice = "GPU workers will have no GPU metrics or fault detection. NVML comes with the driver, in the same version; " +
			"a container needs utility in NVIDIA_DRIVER_CAPABILITIES."
	}
	return check
}
