package cuda

// #include "arguments.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/device/quantize"
)

// maxStackRows keeps the numbers of rows, padding included, within an int.
const maxStackRows = 1 << 30

var errMatrixClosed = errors.New("the matrix is closed")

// A matrix is [expert][row][stride], with each gate just before its value. A quantized
// one is its codes, its scales and its factors, as kernels/codes.cuh describes them.
type matrix struct {
	*allocation
	shape  device.MatrixShape
	stride int
	// scales and factors are 0 unless it is quantized.
	scales, factors address
	kernels         map[*tiling]kernel
}

func (g *gpu) NewMatrix(shape device.MatrixShape) (device.Matrix, error) {
	if err := cmp.Or(shape.Check(), checkDType(shape.DType)); err != nil {
		return nil, err
	}
	if max(shape.Rows, shape.Columns) > maxDimension || shape.AllRows() > maxStackRows {
		return nil, fmt.Errorf("a matrix cannot have the shape %+v", shape)
	}
	m, err := g.describeMatrix(shape)
	if err != nil {
		return nil, err
	}
	valueBytes, scaleBytes, factorBytes := m.partBytes()
	m.allocation, err = g.allocateZeros("the next weight matrix", valueBytes+scaleBytes+factorBytes)
	if err != nil {
		return nil, err
	}
	if m.quantized() {
		m.scales, m.factors = m.base+address(valueBytes), m.base+address(valueBytes+scaleBytes)
	}
	return m, nil
}

// describeMatrix returns a matrix that has its kernels, and no memory yet.
func (g *gpu) describeMatrix(shape device.MatrixShape) (*matrix, error) {
	m := &matrix{shape: shape, stride: strideFor(shape.Columns), kernels: map[*tiling]kernel{}}
	family := m.family()
	return m, g.load(func(find kernelFinder) {
		for _, t := range family.tilings() {
			m.kernels[t] = find(family.file, family.prefix+t.name+formatSuffixes[shape.DType], family.sharedBytes(t))
		}
		if m.fitsHeads() {
			m.kernels[headTiling] = find("linear_heads", "linear_heads"+formatSuffixes[shape.DType], family.sharedBytes(headTiling))
		}
	})
}

func (m *matrix) quantized() bool { return m.shape.Code != device.Unquantized }

func (m *matrix) partBytes() (values, scales, factors int) {
	if !m.quantized() {
		return m.shape.AllRows() * m.stride * halfBytes, 0, 0
	}
	rows := max(m.shape.Experts, 1) * roundUp(m.shape.Rows, C.PATCH_WEIGHTS)
	return rows * m.shape.Code.Bytes(m.stride), rows * divideUp(m.stride, 1<<m.groupShift()) * halfBytes, rows * floatBytes
}

// groupShift is log2 of the columns that share a stored scale. They are a power of two
// so that kernels need not divide, and a group of another size repeats its scale.
func (m *matrix) groupShift() int {
	if !m.quantized() || m.shape.Groups() == 1 {
		return bits.Len(maxDimension)
	}
	return bits.TrailingZeros(uint(m.shape.Group))
}

func (m *matrix) forKernel() C.struct_Weights {
	code := m.shape.Code
	if code == device.BlockInt4Code {
		code = device.Int4 // Its scales are stored like any others.
	}
	return C.struct_Weights{
		data: m.base, scales: m.scales, rows: C.int(m.shape.Rows), stride: C.int(m.stride), code: C.int(code), group_shift: C.int(m.groupShift()),
	}
}

// asTable describes a table's rows from row first on.
func (m *matrix) asTable(first int) C.struct_TableShard {
	return C.struct_TableShard{weights: m.forKernel(), factors: m.factors, first_row: C.int(first), width: C.int(m.shape.Columns)}
}

func (m *matrix) gates() C.int { return C.int(m.shape.Rows - m.shape.Outputs()) }

func (m *matrix) Shape() device.MatrixShape { return m.shape }

// WriteRows sends the values as they are, and leaves rounding and placing to the GPU. But the
// host quantizes them, so that every device has the same codes and scales.
func (m *matrix) WriteRows(first int, data []byte, from device.DType) error {
	if m.memory == nil {
		return errMatrixClosed
	}
	count, err := m.shape.CountRows(first, data, from)
	if err != nil {
		return err
	}
	if m.shape.MadeAtLoad() {
		return m.sendCodes(first, count, quantize.Rows(m.shape, data, from).QuantizedRows)
	}
	row, columns := first%m.shape.Rows, m.shape.Columns
	expert := m.base + address((first-row)*m.stride*halfBytes)
	return m.gpu.staging.inPieces(len(data), func(l *stagingBuffer, start, end int) error {
		const threads, valuesPerThread = 256, 8
		done, count := start/from.Size(), (end-start)/from.Size()
		pack := launch(m.gpu.kernels.of[m.shape.DType].pack, grid{X: divideUp(count, threads*valuesPerThread)}, threads, C.struct_PackArguments{
			out: expert, stride: C.int(m.stride), gates: m.gates(), values: l.device.base, dtype: C.int(from), count: C.int(count),
			first_row: C.int(row + done/columns), first_column: C.int(done % columns), columns: C.int(columns),
		})
		return cmp.Or(l.send(l.device.base, data[start:end]), pack.enqueue(l.stream))
	})
}

func (m *matrix) WriteCodes(first int, rows device.QuantizedRows) error {
	if m.memory == nil {
		return errMatrixClosed
	}
	count, err := m.shape.CountCodes(first, rows)
	if err != nil {
		return err
	}
	return m.sendCodes(first, count, rows)
}

// sendCodes sends whole rows at a time, since a row's scales are stored relative to its largest.
func (m *matrix) sendCodes(first, count int, rows device.QuantizedRows) (err error) {
	groups, rowBytes := m.shape.Groups(), m.shape.Code.Bytes(m.shape.Columns)
	atOnce := max(m.gpu.staging.bytes/(groups*floatBytes+rowBytes), 1)
	for done := 0; done < count && err == nil; done += atOnce {
		end := min(done+atOnce, count)
		err = m.packCodes(first+done, rows.Codes[done*rowBytes:end*rowBytes], bytesOf(rows.Scales[done*groups:end*groups]), rows.Factor)
	}
	return err
}

func (m *matrix) packCodes(first int, codes, scales []byte, factor float32) error {
	const maxThreads, bytesPerThread = 256, 16
	shape, rowBytes := m.shape, m.shape.Code.Bytes(m.shape.Columns)
	return m.gpu.staging.use(func(l *stagingBuffer) error {
		if err := l.fit(m.gpu, len(scales)+len(codes)); err != nil {
			return err
		}
		threads := threadsFor(divideUp(rowBytes, bytesPerThread), maxThreads)
		pack := launch(m.gpu.kernels.of[shape.DType].packCodes, grid{X: len(codes) / rowBytes}, threads, C.struct_PackCodesArguments{
			weights: m.forKernel(), factors: m.factors, expert: C.int(first / shape.Rows), first_row: C.int(first % shape.Rows), gates: m.gates(),
			scales: l.device.base, groups: C.int(shape.Groups()), group: C.int(min(shape.Group, maxDimension)), short_scales: cBool(shape.Scales != device.Float32),
			codes: l.device.base + address(len(scales)), row_bytes: C.int(rowBytes), factor: C.float(factor),
		})
		return cmp.Or(l.send(l.device.base, scales, codes), pack.enqueue(l.stream))
	})
}
