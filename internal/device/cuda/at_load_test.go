package cuda

import (
	"fmt"
	"math"
	"testing"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/device/quantize"
)

var formatsMadeAtLoad = []device.Quantization{device.Int8, device.BlockInt4}

// madeAtLoad writes the values in two pieces, and returns the weights that package quantize makes of them.
func (b *bench) madeAtLoad(format device.Quantization, columns int, values []float32) (device.Matrix, []float32) {
	shape := device.MatrixShape{Rows: len(values) / columns, Columns: columns, DType: b.dtype, Quantization: format}
	m := keep[device.Matrix](b)(b.NewMatrix(shape))
	check(b, m.WriteRows(1, bytesOf(values[columns:]), device.Float32))
	check(b, m.WriteRows(0, bytesOf(values[:columns]), device.Float32))
	return m, quantize.Rows(shape, bytesOf(values), device.Float32).Values(shape)
}

// Each weight is met alone, and must be the quantizer's but for rounding to 16 bits: a wrong code would be off by more.
func TestWeightsMadeAtLoadAreTheQuantizers(t *testing.T) {
	const rows, columns = 19, 70
	for format, dtype := range inBothFormats(formatsMadeAtLoad) {
		t.Run(fmt.Sprintf("code %d/%s", format.Code, dtype), func(t *testing.T) {
			b := newBench(t, openGPU(t, Options{}), dtype)
			values := b.values(rows*columns, 1)
			clear(values[:columns])
			m, weights := b.madeAtLoad(format, columns, values)
			// An int8 weight is rounded once, and an int4 weight after its scale has been.
			rounding := tolerances[dtype] / 8
			if format == device.BlockInt4 {
				rounding *= 2
			}

			kv, sequences := b.oneSequence(rows)
			for i := range rows {
				sequences[0].Tokens[i] = int32(i)
			}
			b.queue.Begin(kv, sequences)
			embedded, positions := b.buffer(rows, columns), b.buffer(rows, columns)
			b.queue.Embed(embedded, m)
			b.queue.AddPositions(positions, m, 0)
			b.wantNear(b.read(embedded, rows), weights, rounding)
			b.wantNear(b.read(positions, rows), weights, rounding)

			identity, transposed := make([]float32, columns*columns), make([]float32, len(weights))
			for i, weight := range weights {
				identity[i%columns*(columns+1)], transposed[i%columns*rows+i/columns] = 1, weight
			}
			out := keep[device.Buffer](t)(b.queue.NewLogits(columns, rows))
			for _, count := range []int{directTiling.rows, 32, columns} {
				b.queue.Begin(b.oneSequence(count))
				b.queue.Linear(out, b.filled(identity[:count*columns], columns), device.Linear{Weight: m})
				b.wantNear(b.read(out, count), transposed[:count*rows], rounding)
			}
		})
	}
}

func TestNonFiniteWeightsSpoilOnlyTheirOutput(t *testing.T) {
	const size = 4
	for format, dtype := range inBothFormats(formatsMadeAtLoad) {
		b := newBench(t, openGPU(t, Options{}), dtype)
		values := b.values(size*size, 1)
		values[1*size], values[2*size+1] = float32(math.NaN()), float32(math.Inf(-1))
		m, _ := b.madeAtLoad(format, size, values)
		b.queue.Begin(b.oneSequence(1))
		out := b.buffer(1, size)
		b.queue.Linear(out, b.filled(b.values(size, 1), size), device.Linear{Weight: m})
		for i, y := range b.read(out, 1) {
			if finite := math.Abs(float64(y)) < math.Inf(1); finite != (i == 0 || i == 3) {
				t.Errorf("code %d in %s: output %d is %g", format.Code, dtype, i, y)
			}
		}
	}
}
