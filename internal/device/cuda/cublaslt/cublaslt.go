// Package cublaslt owns Baton's calls into NVIDIA's cuBLASLt, which it opens at
// run time. It offers one thing: a 16-bit linear layer, summed in float32.
//
// Open the library, make a [Plan] for each shape, and run it on any stream of
// the context. Close the plans, then the library, then the context.
package cublaslt

/*
#cgo linux LDFLAGS: -ldl
#include "calls.h"
*/
import "C"

import (
	"fmt"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/nvidia/driver"
)

// Library is cuBLASLt, bound to one context.
type Library struct {
	// Path is the library's file.
	Path string

	context *driver.Context
	calls   *C.struct_lt_library
}

// Open finds the library as [driver.LibCUBLASLt] says.
func Open(context *driver.Context) (*Library, error) {
	object, err := driver.LibCUBLASLt.Open()
	if err != nil {
		return nil, err
	}
	l := &Library{Path: object.Path, context: context, calls: &C.struct_lt_library{}}
	if missing := C.baton_lt_bind(l.calls, object.Handle()); missing != nil {
		return nil, fmt.Errorf("%s has no function %s", l.Path, C.GoString(missing))
	}
	if err := l.call("starting", func() C.cublasStatus_t { return C.baton_lt_create(l.calls) }); err != nil {
		return nil, fmt.Errorf("%s: %w", l.Path, err)
	}
	return l, nil
}

func (l *Library) call(doing string, f func() C.cublasStatus_t) error {
	return l.context.Do(func() error {
		if status := f(); status != C.CUBLAS_STATUS_SUCCESS {
			return fmt.Errorf("cuBLASLt, %s: %s (status %d)", doing, C.GoString(C.baton_lt_describe(l.calls, status)), status)
		}
		return nil
	})
}

// Close may wait for the whole device. Call it once.
func (l *Library) Close() error {
	return l.call("stopping", func() C.cublasStatus_t { return C.baton_lt_destroy(l.calls) })
}

// Shape is the product of x[Rows][Inputs] with weights[Outputs][Inputs], into
// the leading columns of out[Rows][OutputStride].
type Shape struct {
	// DType is that of all three: bfloat16 or float16.
	DType                               device.DType
	Rows, Inputs, Outputs, OutputStride int
}

// Plan is the library's choice of algorithm for a shape.
type Plan struct {
	library *Library
	chosen  *C.struct_lt_plan
}

// Plan chooses an algorithm that needs a workspace of at most workspaceBytes,
// and that runs best on so many multiprocessors.
func (l *Library) Plan(shape Shape, workspaceBytes, multiprocessors int) (*Plan, error) {
	p := &Plan{l, &C.struct_lt_plan{
		_type: C.CUDA_R_16BF, rows: C.uint64_t(shape.Rows), inputs: C.uint64_t(shape.Inputs), outputs: C.uint64_t(shape.Outputs),
		output_stride: C.uint64_t(shape.OutputStride), workspace_bytes: C.uint64_t(workspaceBytes),
		multiprocessors: C.int32_t(multiprocessors),
	}}
	if shape.DType == device.Float16 {
		p.chosen._type = C.CUDA_R_16F
	}
	if err := l.call(fmt.Sprintf("planning %+v", shape), func() C.cublasStatus_t { return C.baton_lt_plan(l.calls, p.chosen) }); err != nil {
		_ = p.Close()
		return nil, err
	}
	return p, nil
}

// Operands are the memory of one product, each aligned to 256 bytes.
type Operands struct {
	Out, X, Weights, Workspace driver.Pointer
	// Add adds the product to Out.
	Add bool
}

// Run queues the product. The first run of a plan may load a kernel, and wait
// for the whole device to do so.
func (p *Plan) Run(stream *driver.Stream, o Operands) error {
	var outScale C.float
	if o.Add {
		outScale = 1
	}
	return p.library.call("multiplying", func() C.cublasStatus_t {
		return C.baton_lt_run(p.library.calls, p.chosen, C.uintptr_t(o.Out), C.uintptr_t(o.X), C.uintptr_t(o.Weights),
			C.uintptr_t(o.Workspace), outScale, stream.Handle())
	})
}

// Close frees the plan's descriptors, which are on the host.
func (p *Plan) Close() error {
	C.baton_lt_free_plan(p.library.calls, p.chosen)
	return nil
}
