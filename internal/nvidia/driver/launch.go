package driver

/*
#cgo noescape baton_launch
#cgo nocallback baton_launch
#include "calls.h"
*/
import "C"

import (
	"fmt"
	"math"
	"unsafe"
)

// Dim is the size of a grid or a block. Y and Z count as 1 when they are 0; an
// X of 0 is an error.
type Dim struct{ X, Y, Z int }

// LaunchConfig is the shape of a launch.
type LaunchConfig struct {
	Grid, Block Dim
	// SharedBytes is the dynamic shared memory of each block.
	SharedBytes int
	// Overlaps lets the kernel start once the one before it allows that, which CUDA
	// calls a programmatic dependent launch. The kernel must then wait by itself,
	// with griddepcontrol.wait. It needs [Device.OverlapsKernels].
	Overlaps bool
}

// Arg is the bytes of one argument of a kernel.
type Arg []byte

// ArgOf passes *v by value. T must be laid out as the kernel's parameter is, and
// hold no Go pointers.
func ArgOf[T any](v *T) Arg { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }

// Launch queues a kernel, without allocating. The arguments are copied before
// it returns, and must match the kernel's parameters in number and size.
func (s *Stream) Launch(f *Function, config LaunchConfig, args ...Arg) error {
	if f.module.context == nil {
		return fmt.Errorf("kernel %s: its module is closed: %w", f.name, ErrInvalidHandle)
	}
	launch := C.struct_launch{
		grid: config.Grid.array(), block: config.Block.array(), shared_bytes: saturate(config.SharedBytes), overlaps: C.bool(config.Overlaps),
	}
	if err := f.pack(&launch, args); err != nil {
		return err
	}
	if err := check("cuLaunchKernelEx", C.baton_launch(s.context, f.handle, s.handle, &launch)); err != nil {
		return fmt.Errorf("kernel %s with %+v: %w", f.name, config, err)
	}
	return nil
}

func (f *Function) pack(launch *C.struct_launch, args []Arg) error {
	if len(args) != len(f.parameterSizes) {
		return fmt.Errorf("kernel %s takes %d arguments, not %d", f.name, len(f.parameterSizes), len(args))
	}
	word := 0
	for i, arg := range args {
		if len(arg) != f.parameterSizes[i] {
			return fmt.Errorf("kernel %s: argument %d takes %d bytes, not %d", f.name, i, f.parameterSizes[i], len(arg))
		}
		words := (len(arg) + 7) / 8
		if i >= len(launch.offsets) || word+words > len(launch.values) {
			return fmt.Errorf("kernel %s takes more than %d arguments or %d bytes", f.name, C.MAX_ARGUMENTS, C.MAX_ARGUMENT_BYTES)
		}
		copy(unsafe.Slice((*byte)(unsafe.Pointer(&launch.values[word])), len(arg)), arg)
		launch.offsets[i] = C.ushort(8 * word)
		word += words
	}
	launch.count = C.uint(len(args))
	return nil
}

func (d Dim) array() [3]C.uint {
	return [3]C.uint{saturate(d.X), max(saturate(d.Y), 1), max(saturate(d.Z), 1)}
}

// saturate turns what does not fit, negatives included, into a size that the driver refuses.
func saturate(n int) C.uint { return C.uint(min(uint64(n), math.MaxUint32)) }
