package driver

/*
#include <stdlib.h>
#include "calls.h"
*/
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unsafe"
)

// Module is compiled PTX.
type Module struct {
	context    C.CUcontext
	handle     C.CUmodule
	signatures map[string][]int
}

// LoadModule compiles PTX for the device. That can take seconds the first time;
// the driver caches the result on disk.
func (c *Context) LoadModule(ptx string) (*Module, error) {
	cPTX := C.CString(ptx)
	defer C.free(unsafe.Pointer(cPTX))
	var handle C.CUmodule
	log := make([]C.char, 8192)
	err := check("cuModuleLoadDataEx", C.baton_load_module(c.handle, &handle, cPTX, &log[0], C.size_t(len(log)-1)))
	if err == nil {
		return &Module{context: c.handle, handle: handle, signatures: parameterSizes(ptx)}, nil
	}
	if errors.Is(err, ErrUnsupportedPTXVersion) {
		err = fmt.Errorf("%w for these kernels: %w", ErrDriverTooOld, err)
	}
	if messages := strings.TrimSpace(C.GoString(&log[0])); messages != "" {
		err = fmt.Errorf("%w: %s", err, strings.ReplaceAll(messages, "\n", "; "))
	}
	return nil, err
}

// Close unloads the module. Its functions, and graphs that launch them, go with it.
func (m *Module) Close() error {
	return closeOnce(&m.context, "cuModuleUnload", func(context C.CUcontext) C.CUresult {
		return C.call_cuModuleUnload(context, m.handle)
	})
}

// Function is a kernel.
type Function struct {
	module         *Module
	handle         C.CUfunction
	name           string
	parameterSizes []int
}

// Function looks up a kernel. Do that at start-up: the driver loads kernels
// lazily, and may wait for the whole device when it does.
func (m *Module) Function(name string) (*Function, error) {
	cName := C.CString(name)
	defer C.free(unsafe.Pointer(cName))
	var handle C.CUfunction
	if err := check("cuModuleGetFunction", C.call_cuModuleGetFunction(m.context, &handle, m.handle, cName)); err != nil {
		return nil, fmt.Errorf("kernel %s: %w", name, err)
	}
	return &Function{module: m, handle: handle, name: name, parameterSizes: m.signatures[name]}, nil
}

// Name is the kernel's name in the PTX.
func (f *Function) Name() string { return f.name }

// FunctionAttributes describes a kernel as it was compiled for this device.
type FunctionAttributes struct {
	MaxThreadsPerBlock int
	StaticSharedBytes  int
	// Registers and LocalBytes are per thread. Local memory usually means spills.
	Registers, LocalBytes int
}

// Attributes describes the kernel.
func (f *Function) Attributes() (FunctionAttributes, error) {
	get := func(field *int, which C.CUfunction_attribute) error {
		var value C.int
		err := check("cuFuncGetAttribute", C.call_cuFuncGetAttribute(f.module.context, &value, which, f.handle))
		*field = int(value)
		return err
	}
	var attributes FunctionAttributes
	err := cmp.Or(
		get(&attributes.MaxThreadsPerBlock, C.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
		get(&attributes.StaticSharedBytes, C.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES),
		get(&attributes.Registers, C.CU_FUNC_ATTRIBUTE_NUM_REGS),
		get(&attributes.LocalBytes, C.CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES),
	)
	return attributes, err
}

// AllowSharedBytes sets the most dynamic shared memory that a launch may ask
// for. Without it, static and dynamic together are limited to 48 KiB.
func (f *Function) AllowSharedBytes(bytes int) error {
	result := C.call_cuFuncSetAttribute(f.module.context, f.handle, C.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, C.int(bytes))
	if err := check("cuFuncSetAttribute", result); err != nil {
		return fmt.Errorf("allowing kernel %s %d bytes of shared memory: %w", f.name, bytes, err)
	}
	return nil
}

// PreferSharedMemory asks that a multiprocessor which runs the kernel keep as much
// of its L1 cache as it can for shared memory. It is a hint.
func (f *Function) PreferSharedMemory() error {
	const percent = 100
	return check("cuFuncSetAttribute",
		C.call_cuFuncSetAttribute(f.module.context, f.handle, C.CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, percent))
}
