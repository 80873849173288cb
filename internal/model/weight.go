package model

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/model/checkpoint"
)

// weightShape says what a network expects of a saved weight.
type weightShape struct {
	// stack is the number of matrices in the tensor, or 0 for one with no such dimension.
	stack, rows, columns int
	// transposed matrices are saved as [columns][rows]. Interleaved ones have each row of
	// their first half just before its fellow of the second.
	transposed, interleaved bool
	table, exact            bool // as in linearStyle
}

// dimensions returns the shape of a tensor that has so many entries for the rows and the columns.
func (s weightShape) dimensions(rows, columns int) []int {
	shape := []int{rows, columns}
	if s.transposed {
		slices.Reverse(shape)
	}
	if s.stack > 0 {
		return append([]int{s.stack}, shape...)
	}
	return shape
}

// A weight is the saved tensors of a matrix, or of a stack of matrices.
type weight struct {
	weightShape
	// values holds floats or codes.
	values tensor
	// stored is the format on the device.
	stored device.Quantization

	// scheme is nil for floats. Otherwise there are scales, and perhaps a factor for each matrix.
	scheme         *scheme
	scales, factor tensor
}

// hasWeight reports whether a weight is saved, quantized or not.
func (l *loader) hasWeight(name string) bool { return l.has(name) || l.has(name+packedSuffix) }

// schemesOf returns those of the config's schemes that the weight's codes could belong to.
// The tensors decide this, and not the config's lists of layers, which tools spell in many ways.
func (l *loader) schemesOf(name string) []*scheme {
	return slices.DeleteFunc(slices.Clone(l.config.quantization.schemes), func(s *scheme) bool {
		return !l.source.holds(l.savedName(name+s.codes), s)
	})
}

// weight finds the tensors of the weight that is called name when it is not quantized.
func (l *loader) weight(name string, shape weightShape) *weight {
	schemes := l.schemesOf(name)
	if len(schemes) == 0 || shape.table || shape.exact {
		w := &weight{weightShape: shape, values: l.find(name, shape.dimensions(shape.rows, shape.columns), floatTypes)}
		w.values.inputs = shape.columns
		if l.atLoad != "" && !shape.exact {
			w.stored = device.Int8 // unless its matrix takes 4 bits
		}
		return w
	}
	// Schemes with the same codes differ in their scales.
	earlier, first := l.err, error(nil)
	for _, s := range schemes {
		l.err = earlier
		if w := l.quantized(name, shape, s); l.err == nil {
			return w
		}
		first = cmp.Or(first, l.err)
	}
	l.err = first
	return &weight{}
}

func (l *loader) quantized(name string, shape weightShape, s *scheme) *weight {
	// Codes of 4 bits are always packed along the inputs, in rows.
	shape.transposed = shape.transposed && s.code == device.E4M3
	w := &weight{weightShape: shape, scheme: s}
	perWord := s.codeType.Size() * 2 / s.code.Bytes(2)
	if l.err == nil && shape.columns%max(perWord, s.wholeGroups) != 0 {
		l.err = fmt.Errorf("tensor %s has %d inputs, which %s cannot pack", name, shape.columns, s.name)
	}
	codes := shape.dimensions(shape.rows, shape.columns/perWord)
	if s.wholeGroups > 0 {
		codes = append(shape.dimensions(shape.rows, shape.columns/s.group), s.group/perWord)
	}
	w.values = l.find(name+s.codes, codes, []checkpoint.DType{s.codeType})

	scales := s.scales[max(slices.IndexFunc(s.scales, func(suffix string) bool { return l.has(name + suffix) }), 0)]
	w.scales = l.find(name+scales, shape.dimensions(divideUp(shape.rows, w.scaleRows()), w.groups()), s.scaleTypes)
	w.scales.constant = typicalWeight(shape.columns) / 2
	if s.factor != "" {
		w.factor = l.find(name+s.factor, shape.dimensions(1, 1), floatTypes)
		w.factor.constant, w.scales.constant = w.scales.constant, 1
		if s.factorDivides {
			w.factor.constant = 1 / w.factor.constant
		}
	}

	w.stored = device.Quantization{Code: s.code, Group: cmp.Or(s.group, divideUp(shape.columns, device.MinGroup)*device.MinGroup), Scales: device.Float32}
	switch s.code {
	case device.E2M1:
		w.stored.Scales = device.BFloat16 // which holds both kinds of 8-bit scale
	case device.Int4:
		w.stored.Scales = deviceTypes[w.scales.dtype]
	default:
	}
	return w
}

// scaleRows is the number of rows that share their scales.
func (w *weight) scaleRows() int { return cmp.Or(w.scheme.rows, w.rows) }

// groups is the number of scales in a row.
func (w *weight) groups() int { return divideUp(w.columns, cmp.Or(w.scheme.group, w.columns)) }

// bytes is the size of so many saved weights.
func (w *weight) bytes(count int) int {
	if w.scheme != nil {
		return w.scheme.code.Bytes(count)
	}
	return count * w.values.dtype.Size()
}

// fills returns one for each of the weight's matrices.
func (w *weight) fills() []fill {
	fills := make([]fill, max(w.stack, 1))
	for i := range fills {
		fills[i] = fill{weight: w, index: i, taken: device.Run{Count: w.rows}, separates: w.interleaved}
	}
	return fills
}

func divideUp(n, by int) int { return (n + by - 1) / by }
