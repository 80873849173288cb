package cpu

// #include "ops.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"unsafe"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/device/quantize"
	"github.com/baton-serving/baton/internal/host/hugepages"
)

// maxDimension keeps the kernels' int arithmetic on one dimension in range.
const maxDimension = math.MaxInt32 / 8

type buffer struct {
	region
	rows, width, stride int
}

func (p *processor) NewBuffer(rows, width int) (device.Buffer, error) {
	if width < 1 || width > maxDimension {
		return nil, fmt.Errorf("a buffer cannot have width %d", width)
	}
	stride := strideFor(width)
	size, err := byteCount(rows, stride, 4)
	if err != nil {
		return nil, err
	}
	memory, err := mapRegion(size)
	if err != nil {
		return nil, err
	}
	hugepages.Advise(memory.data)
	return &buffer{memory, rows, width, stride}, nil
}

// strideFor gives rows an odd number of cache lines, which spreads a tile's over the cache's sets.
func strideFor(width int) int { return roundUp(width, C.PAIR) + C.PANEL }

func (b *buffer) Width() int { return b.width }

func (b *buffer) row(i int) []float32 { return b.floats()[i*b.stride:][:b.width] }

func (b *buffer) forC() C.struct_buffer {
	return C.struct_buffer{data: (*C.float)(b.pointer()), width: C.int(b.width), stride: C.size_t(b.stride)}
}

// source reads the buffer from a column on, and stands for the given columns or experts.
func (b *buffer) source(column int, standsFor device.Run) C.struct_source {
	return C.struct_source{data: unsafe.Add(b.pointer(), 4*column), stride: C.size_t(b.stride), first: C.int(standsFor.First), count: C.int(standsFor.Count)}
}

type vector struct {
	region
	length int
}

func (p *processor) NewVector(values []float32) (device.Vector, error) {
	memory, err := p.weights.allocate(4 * (len(values) + C.PAIR))
	if err != nil {
		return nil, err
	}
	copy(memory.floats(), values)
	return &vector{memory, len(values)}, nil
}

func (v *vector) Len() int { return v.length }

type matrix struct {
	region
	shape device.MatrixShape
}

func (p *processor) NewMatrix(shape device.MatrixShape) (device.Matrix, error) {
	if err := shape.Check(); err != nil {
		return nil, err
	}
	if max(shape.Rows, shape.AllRows(), shape.Columns, shape.Group) > maxDimension {
		return nil, fmt.Errorf("a matrix of %+v is too large", shape)
	}
	m := &matrix{shape: shape}
	size, err := byteCount(max(shape.Experts, 1), int(C.baton_matrix_bytes(m.forC())))
	if err == nil {
		m.region, err = p.weights.allocate(size)
	}
	if err != nil {
		return nil, err
	}
	return m, nil
}

func (m *matrix) Shape() device.MatrixShape { return m.shape }

var errMatrixClosed = errors.New("the matrix is closed")

func (m *matrix) WriteRows(first int, data []byte, from device.DType) error {
	if m.data == nil {
		return errMatrixClosed
	}
	count, err := m.shape.CountRows(first, data, from)
	if err != nil {
		return err
	}
	switch m.shape.Code {
	case device.Int8Code:
		rows := quantize.Rows(m.shape, data, from)
		C.baton_pack_int8(new(m.forC()), C.int(first), C.int(count), bytesForC(rows.Codes), (*C.float)(unsafe.SliceData(rows.Scales)))
	case device.BlockInt4Code:
		rows := quantize.Rows(m.shape, data, from)
		C.baton_pack_int4(new(m.forC()), C.int(first), C.int(count), bytesForC(rows.Codes), (*C.uint32_t)(unsafe.SliceData(rows.PackedScales)))
	default:
		C.baton_pack_rows(new(m.forC()), C.int(first), C.int(count), bytesForC(data), uint32(from))
	}
	return nil
}

func (m *matrix) WriteCodes(first int, rows device.QuantizedRows) error {
	if m.data == nil {
		return errMatrixClosed
	}
	count, err := m.shape.CountCodes(first, rows)
	scales := (*C.float)(unsafe.SliceData(rows.Scales))
	C.baton_pack_codes(new(m.forC()), C.int(first), C.int(count), bytesForC(rows.Codes), scales, C.float(rows.Factor))
	return err
}

func (m *matrix) forC() C.struct_matrix {
	s := m.shape
	if s.KeepFloat32 && s.Code == device.Unquantized {
		s.DType = device.Float32
	}
	return C.struct_matrix{
		data: (*C.char)(m.pointer()), dtype: uint32(cmp.Or(s.Scales, s.DType)), code: uint32(s.Code), group: C.int(s.Group),
		outputs: C.int(s.Outputs()), inputs: C.int(s.Columns), gated: C.bool(s.Gated),
		// Gates and their values have a panel each, so padding both takes no more.
		pairs: C.int(roundUp(s.Rows, C.PAIR) / C.PAIR),
	}
}
