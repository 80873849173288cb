// Package driver owns Baton's calls into NVIDIA's driver. It opens libcuda
// at run time, so it builds with no CUDA installed.
//
// [Load] the driver, pick a [Device], retain its [Context], and make memory,
// streams, events and modules from that. Any goroutine may make any call: each
// one binds its context to the thread itself. Handles are safe for concurrent
// use, except with their own Close. Whoever makes a handle closes it, after the
// work that uses it is done and before its context; a second Close does nothing.
//
// Waits poll and take a context.Context, since a blocked driver call cannot be
// interrupted. But freeing memory, loading or closing a module and closing a
// context may wait for every stream of the device, one stuck in an NCCL
// transfer included: keep them for start-up and shutdown.
package driver

/*
#cgo CFLAGS: -O2
#cgo linux LDFLAGS: -ldl
#include "calls.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"sync"
)

// The reasons why [Load] fails on a healthy host.
var (
	ErrNoDriver     = errors.New("no NVIDIA driver")
	ErrDriverTooOld = errors.New("the NVIDIA driver is too old")
	ErrNoDevice     = errors.New("no CUDA device")
)

// Version is a CUDA version: 1000*major + 10*minor.
type Version int

// MinimumVersion is the oldest driver API that Baton accepts.
const MinimumVersion Version = 12000

// minimumRelease is the first Linux driver with MinimumVersion.
const minimumRelease = "525.60.13"

func (v Version) String() string { return fmt.Sprintf("%d.%d", v/1000, v%1000/10) }

// Driver is the initialized driver, which stays loaded for the life of the process.
type Driver struct {
	// Version is the newest CUDA that the driver supports.
	Version Version
	// Path is the library's file.
	Path string
	// DeviceCount counts the devices that CUDA_VISIBLE_DEVICES leaves: at least one.
	DeviceCount int
}

var loaded struct {
	sync.Mutex
	driver *Driver
}

// Load opens and initializes the driver, or returns the one already loaded.
func Load() (*Driver, error) {
	loaded.Lock()
	defer loaded.Unlock()
	if loaded.driver != nil {
		return loaded.driver, nil
	}
	library, err := LibCUDA.Open()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoDriver, err)
	}
	version, err := resolve(library)
	if err != nil {
		return nil, err
	}
	count, err := initialize()
	if err != nil {
		return nil, err
	}
	loaded.driver = &Driver{Version: version, Path: library.Path, DeviceCount: count}
	return loaded.driver, nil
}

// resolve looks at the version before it complains of missing symbols, since
// an old driver lacks some.
func resolve(library *SharedObject) (Version, error) {
	missing := C.baton_resolve_libcuda(library.Handle())
	if C.baton_libcuda.cuDriverGetVersion == nil {
		return 0, fmt.Errorf("%w: %s has no cuDriverGetVersion", ErrNoDriver, library.Path)
	}
	var version C.int
	result := C.call_cuDriverGetVersion(&version)
	switch {
	case result == C.CUDA_ERROR_STUB_LIBRARY:
		return 0, fmt.Errorf("%w: %s is the CUDA toolkit's link-time stub", ErrNoDriver, library.Path)
	case result != C.CUDA_SUCCESS:
		return 0, check("cuDriverGetVersion", result)
	case Version(version) < MinimumVersion:
		return 0, fmt.Errorf("%w: it supports CUDA %v, and Baton needs CUDA %v (driver %s) or later",
			ErrDriverTooOld, Version(version), MinimumVersion, minimumRelease)
	case missing != nil:
		return 0, fmt.Errorf("%w: %s has no %s", ErrNoDriver, library.Path, C.GoString(missing))
	}
	return Version(version), nil
}

func initialize() (devices int, err error) {
	switch result := C.call_cuInit(0); result {
	case C.CUDA_SUCCESS:
	case C.CUDA_ERROR_NO_DEVICE:
		return 0, noDeviceError()
	case C.CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
		return 0, fmt.Errorf("%w; libcuda and the kernel module differ in version, as after an upgrade with no reboot",
			check("cuInit", result))
	case C.CUDA_ERROR_SYSTEM_NOT_READY:
		return 0, fmt.Errorf("%w; a host with NVSwitch needs nvidia-fabricmanager running", check("cuInit", result))
	default:
		return 0, check("cuInit", result)
	}
	var count C.int
	if err := check("cuDeviceGetCount", C.call_cuDeviceGetCount(&count)); err != nil {
		return 0, err
	}
	if count == 0 {
		return 0, noDeviceError()
	}
	return int(count), nil
}

func noDeviceError() error {
	if visible, set := os.LookupEnv("CUDA_VISIBLE_DEVICES"); set {
		return fmt.Errorf("%w: the driver finds none with CUDA_VISIBLE_DEVICES=%q", ErrNoDevice, visible)
	}
	return fmt.Errorf("%w: the driver is installed but finds none", ErrNoDevice)
}
