package device

import (
	"cmp"
	"fmt"
)

// MatrixShape describes a weight matrix the way PyTorch stores a linear layer:
// a row for each output and a column for each input.
type MatrixShape struct {
	Rows, Columns int
	// Experts, if not 0, makes this a stack of so many matrices, for [Experts].
	Experts int
	// Gated says that the first half of the rows are gates for the second half;
	// see [Linear].
	Gated bool
	// DType is the type of unquantized weights. A device that multiplies in 16 bits
	// also widens quantized weights to it.
	DType DType
	// KeepFloat32 asks for unquantized weights not to be rounded to DType. A device that multiplies in 16 bits ignores it.
	KeepFloat32 bool
	Quantization
	// Split matters only to a group of devices.
	Split Split
	// WholeRows, if not 0, says that this is a [Shard] of a matrix with so many rows.
	// A batch-invariant device must give each output the bits that the whole would.
	WholeRows int
}

// Quantization says how weights are kept in 8 bits or fewer. The zero value means that they are not.
//
// A weight is the value of its code, times the scale of its group, times the factor of its row.
type Quantization struct {
	Code Code
	// Group is the number of consecutive columns of a row that share a scale. It is a
	// multiple of [MinGroup], and a row's last group may be short.
	Group int
	// Scales is a type that holds every scale exactly.
	Scales DType
}

// MinGroup is the smallest [Quantization.Group].
const MinGroup = 16

// Code is the format of one quantized weight.
type Code int

// The codes. Those of 4 bits come two to a byte, the first in the low bits.
const (
	Unquantized Code = iota
	// Int8Code is made by the device from the values given to WriteRows; see [Int8].
	Int8Code
	// E4M3 is [Float8].
	E4M3
	// E2M1 is a sign bit above an index into 0, 0.5, 1, 1.5, 2, 3, 4, 6.
	E2M1
	// Int4 stands for its unsigned value minus 8.
	Int4
	// BlockInt4Code is Int4, made by the device like Int8Code; see [BlockInt4].
	BlockInt4Code
)

// These are the quantizations that a device makes itself, with package quantize. A product
// with them may round its inputs to 8-bit integers, in blocks of [QuantizedBlock].
var (
	Int8 = Quantization{Code: Int8Code, Group: QuantizedBlock, Scales: BFloat16}
	// In BlockInt4, the scales of a block's groups are small multiples of one unit, so that
	// together they fit 32 bits. A weight then takes 4.5 bits, and a block's sum is an integer.
	BlockInt4 = Quantization{Code: BlockInt4Code, Group: MinGroup, Scales: Float32}
)

// QuantizedBlock is a number of consecutive columns; see [Int8] and [BlockInt4].
const QuantizedBlock = 64

// Bytes is the size of count codes.
func (c Code) Bytes(count int) int {
	if c == E2M1 || c == Int4 || c == BlockInt4Code {
		return count / 2
	}
	return count
}

// Prequantized reports whether the matrix is filled with WriteCodes, and not with WriteRows.
func (q Quantization) Prequantized() bool { return q.Code != Unquantized && !q.MadeAtLoad() }

// MadeAtLoad reports whether the device quantizes what WriteRows is given.
func (q Quantization) MadeAtLoad() bool { return q.Code == Int8Code || q.Code == BlockInt4Code }

// Outputs is the width of a product with the matrix.
func (s MatrixShape) Outputs() int {
	if s.Gated {
		return s.Rows / 2
	}
	return s.Rows
}

// AllRows counts the rows of every expert.
func (s MatrixShape) AllRows() int { return s.Rows * max(s.Experts, 1) }

// Groups is the number of scales in a quantized row.
func (s MatrixShape) Groups() int { return (s.Columns + s.Group - 1) / s.Group }

// Bytes is the size of the weights and scales, without a device's padding.
func (s MatrixShape) Bytes() int64 {
	if s.Code == Unquantized {
		return int64(s.AllRows()) * int64(s.Columns*s.DType.Size())
	}
	scales := s.Groups()
	if s.Code == BlockInt4Code {
		scales = (s.Columns + QuantizedBlock - 1) / QuantizedBlock
	}
	return int64(s.AllRows()) * int64(s.Code.Bytes(s.Columns)+scales*s.Scales.Size())
}

// Check refuses a shape that no device may have.
func (s MatrixShape) Check() error {
	sound := min(s.Rows, s.Columns) > 0 && s.Experts >= 0 && s.Experts <= MaxExperts && (!s.Gated || s.Rows%2 == 0) && s.DType.Size() > 1
	if s.Prequantized() {
		sound = sound && s.Code >= E4M3 && s.Code <= Int4 && s.Group > 0 && s.Group%MinGroup == 0 && s.Scales.Size() > 1 && (s.Code == E4M3 || s.Columns%2 == 0)
	} else {
		sound = sound && (s.Quantization == Quantization{} || s.Quantization == Int8 || s.Quantization == BlockInt4 && s.Columns%2 == 0)
	}
	if !sound {
		return fmt.Errorf("a matrix cannot have the shape %+v", s)
	}
	return nil
}

// CountRows checks the arguments of [Matrix.WriteRows], and returns the number of rows in them.
func (s MatrixShape) CountRows(first int, data []byte, from DType) (int, error) {
	if s.Prequantized() || from.Size() < 2 {
		return 0, fmt.Errorf("values of type %s cannot be written to a matrix of %+v", from, s)
	}
	return s.count(first, len(data), s.Columns*from.Size())
}

// CountCodes checks the arguments of [Matrix.WriteCodes], and returns the number of rows in them.
func (s MatrixShape) CountCodes(first int, rows QuantizedRows) (int, error) {
	if !s.Prequantized() {
		return 0, fmt.Errorf("codes cannot be written to a matrix of %+v", s)
	}
	count, err := s.count(first, len(rows.Codes), s.Code.Bytes(s.Columns))
	if len(rows.Scales) != count*s.Groups() {
		return 0, cmp.Or(err, fmt.Errorf("%d rows of %d groups came with %d scales", count, s.Groups(), len(rows.Scales)))
	}
	return count, err
}

func (s MatrixShape) count(first, bytes, rowBytes int) (int, error) {
	if bytes%rowBytes != 0 || first < 0 || first >= s.AllRows() || first%s.Rows+bytes/rowBytes > s.Rows {
		return 0, fmt.Errorf("%d bytes from row %d are not whole rows of one %d x %d matrix", bytes, first, s.Rows, s.Columns)
	}
	return bytes / rowBytes, nil
}

// Matrix holds weights in whatever layout suits the device. It is filled in
// pieces, so that no whole copy is ever held on the host; pieces that do not
// overlap may be written concurrently.
//
// Rows are numbered on from one expert to the next, and a piece belongs to one expert.
type Matrix interface {
	Memory
	Shape() MatrixShape
	// WriteRows stores whole rows, from row first on. They are little-endian
	// values of type from, and are rounded to the matrix's format.
	WriteRows(first int, data []byte, from DType) error
	// WriteCodes is WriteRows for a prequantized matrix.
	WriteCodes(first int, rows QuantizedRows) error
}

// QuantizedRows are whole rows of a prequantized matrix.
type QuantizedRows struct {
	// Codes has no NaN.
	Codes []byte
	// Scales is [rows][groups].
	Scales []float32
	// Factor belongs to each of these rows.
	Factor float32
}
