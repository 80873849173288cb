package cuda

// #include "arguments.h"
import "C"

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/device/cuda/cublaslt"
	"github.com/baton-serving/baton/internal/nvidia/driver"
)

// cuBLASLt takes the products that arithmetic limits, since it has instructions
// that portable PTX lacks. It loads each of its kernels on first use, and may
// wait for the whole device then. So rows are rounded up to a few sizes, and
// only products that Reserve has run and checked are ever given to it.

const (
	libraryRowMultiple = 128
	// Up to ownRows the weights' bandwidth limits a product, and our own kernels are as good.
	ownRows = 64
	// workspaceBytes is what NVIDIA recommends for Hopper.
	workspaceBytes = 32 << 20
)

// libraryRows is the number of rows that cuBLASLt would compute, or 0 if it is left out.
func libraryRows(rows int) int {
	if rows <= ownRows {
		return 0
	}
	return roundUp(rows, libraryRowMultiple)
}

// librarySMs is the number of multiprocessors that cuBLASLt plans for. It keeps at least half.
func (g *gpu) librarySMs() int {
	all := g.hardware.Multiprocessors
	return all - min(g.TransferSMs, all/2)
}

type libraryProducts struct {
	plans     map[cublaslt.Shape]*cublaslt.Plan
	workspace scratch
	owned     closers
}

func (l *libraryProducts) Close() error { return cmp.Or(l.owned.Close(), l.workspace.Close()) }

// libraryReads reports whether m is one matrix of 16-bit weights. The library's fast
// kernels also need outputs in whole 16-byte words.
func libraryReads(m *matrix) bool {
	return !m.quantized() && m.shape.Experts == 0 && m.shape.Rows%chunk == 0
}

func libraryShape(m *matrix, rows int) cublaslt.Shape {
	return cublaslt.Shape{
		DType: m.shape.DType, Rows: libraryRows(rows), Inputs: m.stride, Outputs: m.shape.Rows, OutputStride: strideFor(m.shape.Rows),
	}
}

type libraryCall struct {
	plan     *cublaslt.Plan
	operands cublaslt.Operands
}

func (libraryCall) kernelName() string { return "cuBLASLt" }

func (c libraryCall) enqueue(stream *driver.Stream) error { return c.plan.Run(stream, c.operands) }

// noteLibraryProduct reports whether cuBLASLt took the product.
func (q *queue) noteLibraryProduct(p product) bool {
	e, shape := p.epilogue, libraryShape(p.weights, p.rows)
	plan := q.library.plans[shape]
	if plan == nil || e.float_out != 0 || !libraryReads(p.weights) {
		return false
	}
	if e.bias == 0 && e.activation == C.ACTIVATION_IDENTITY && e.gated == 0 && e.scale == 1 {
		q.note(q.libraryCall(plan, p, e.out, e.add != 0))
	} else if q.Check(q.sums.fit(q.gpu, shape.Rows*shape.OutputStride*halfBytes)) {
		q.note(q.libraryCall(plan, p, q.sums.base, false))
		q.noteFinish(p, 0)
	}
	return true
}

func (q *queue) libraryCall(plan *cublaslt.Plan, p product, out address, add bool) work {
	return libraryCall{plan, cublaslt.Operands{
		Out: driver.Pointer(out), X: driver.Pointer(p.x), Weights: driver.Pointer(p.weights.base),
		Workspace: driver.Pointer(q.library.workspace.base), Add: add,
	}}
}

// prepareLibrary plans and checks every size of product with each shape of matrix.
func (q *queue) prepareLibrary(weights []*matrix, maxRows int) error {
	q.library.plans = map[cublaslt.Shape]*cublaslt.Plan{}
	for _, m := range weights {
		largest := libraryShape(m, maxRows)
		if largest.Rows == 0 || !libraryReads(m) || q.library.plans[largest] != nil {
			continue
		}
		if err := cmp.Or(
			q.library.workspace.fit(q.gpu, workspaceBytes), q.sums.fit(q.gpu, largest.Rows*largest.OutputStride*halfBytes),
		); err != nil {
			return err
		}
		if err := q.prepareMatrix(m, largest.Rows); err != nil {
			return fmt.Errorf("%d x %d weights: %w", m.shape.Rows, m.shape.Columns, err)
		}
	}
	return nil
}

func (q *queue) prepareMatrix(m *matrix, maxRows int) error {
	var operands closers
	defer operands.Close()
	var buffers [3]*buffer
	for i, width := range []int{m.shape.Columns, m.shape.Rows, m.shape.Rows} {
		b, err := q.gpu.NewBuffer(maxRows, width)
		if err != nil {
			return err
		}
		operands.add(b)
		buffers[i] = b.(*buffer)
	}
	x, ours, theirs := buffers[0], buffers[1], buffers[2]
	p := plainProduct(ours.base, x.base, m, maxRows)
	err := cmp.Or(fillProbedRows(x, m.shape.DType), q.noteProduct(p), enqueueAll(q.stream, q.noted))
	q.noted = q.noted[:0]
	if err != nil {
		return err
	}

	for rows := libraryRowMultiple; rows <= maxRows; rows += libraryRowMultiple {
		shape := libraryShape(m, rows)
		plan, err := q.gpu.library.Plan(shape, workspaceBytes, q.gpu.librarySMs())
		if err != nil {
			return err
		}
		q.library.owned.add(plan)
		// Adding may use another kernel than writing does. Both together give twice the product.
		if err := cmp.Or(
			enqueueAll(q.stream, []work{q.libraryCall(plan, p, theirs.base, false), q.libraryCall(plan, p, theirs.base, true)}),
			await(q.stream),
		); err != nil {
			return err
		}
		if err := checkDoubled(theirs, ours, rows-1, m.shape.DType); err != nil {
			return fmt.Errorf("%d rows: %w", rows, err)
		}
		q.library.plans[shape] = plan
	}
	return nil
}

// fillProbedRows puts random values in the last row of each size of product.
func fillProbedRows(x *buffer, dtype device.DType) error {
	random, values := rand.New(rand.NewPCG(1, 1)), make([]float32, x.width)
	for row := libraryRowMultiple - 1; row < x.rows; row += libraryRowMultiple {
		for i := range values {
			values[i] = random.Float32() - 0.5
		}
		if err := x.asMatrix(x.rows, dtype).WriteRows(row, bytesOf(values), device.Float32); err != nil {
			return err
		}
	}
	return nil
}

// checkDoubled fails unless a row of got is twice that of half, within rounding.
func checkDoubled(got, half *buffer, row int, dtype device.DType) error {
	const tolerance = 1.0 / 32 // of the row's largest value
	gotRow, halfRow := make([]float32, got.width), make([]float32, got.width)
	if err := cmp.Or(got.read(gotRow, row, dtype), half.read(halfRow, row, dtype)); err != nil {
		return err
	}
	largest := 0.0
	for _, x := range halfRow {
		largest = max(largest, math.Abs(2*float64(x)))
	}
	for i, x := range gotRow {
		if off := math.Abs(float64(x - 2*halfRow[i])); math.IsNaN(off) || off > tolerance*largest {
			return fmt.Errorf("output %d is %g, and our kernel gives %g", i, x, 2*halfRow[i])
		}
	}
	return nil
}
