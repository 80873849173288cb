package devicetest

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/device/quantize"
)

// Quantizing returns dev with every matrix in a format that is made at load, but for those that cannot
// be: prequantized ones, those with a matrix for each head, and in 4 bits those of an odd width.
func Quantizing(dev device.Device, format device.Quantization) device.Device {
	return quantizingDevice{dev, format}
}

type quantizingDevice struct {
	device.Device
	format device.Quantization
}

func (d quantizingDevice) NewMatrix(shape device.MatrixShape) (device.Matrix, error) {
	quantized := shape
	quantized.Quantization = d.format
	if !shape.Prequantized() && shape.Split.Kind != device.ByExperts && quantized.Check() == nil {
		shape = quantized
	}
	return d.Device.NewMatrix(shape)
}

// RunMadeAtLoad checks a device's matrices in such a format.
func RunMadeAtLoad(t *testing.T, dev device.Device, format device.Quantization) {
	tests := map[string]func(*fixture){
		"Linear":              testIntegerLinear,
		"LargestSums":         func(f *fixture) { testIntegerExtremes(f, device.QuantizedBlock) },
		"LargestHalfSums":     func(f *fixture) { testIntegerExtremes(f, device.QuantizedBlock/2) },
		"NonFiniteValuesShow": testIntegerNonFinite,
	}
	if format == device.Int8 {
		tests["Rounding"] = testInt8Rounding
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) { test(newFixture(t, Quantizing(dev, format), device.BFloat16, 0)) })
	}
}

// onGrid returns rows that lose nothing as 8-bit inputs. In each half of a block one value reaches 127, and
// no pair's sum goes past that. The scales are powers of two, of which the second half's is not the larger.
func (f *fixture) onGrid(rows, width int) []float32 {
	values := make([]float32, rows*width)
	for row := range slices.Chunk(values, width) {
		for block := range slices.Chunk(row, device.QuantizedBlock) {
			scale := float32(int(1)<<f.random.IntN(4)) / 1024
			for half := range slices.Chunk(block, device.QuantizedBlock/2) {
				for i := range half {
					half[i] = float32(f.random.IntN(127)-63) * scale
				}
				peak := f.random.IntN(len(half))
				half[min(peak^1, len(half)-1)] = 0
				half[peak] = float32((1-2*f.random.IntN(2))*math.MaxInt8) * scale
				scale /= float32(1 + f.random.IntN(2))
			}
		}
	}
	return values
}

func testIntegerLinear(f *fixture) {
	for i, rows := range []int{1, 1, 2, 3, 4, 5, 6, 13, 16, 101, 9} {
		inputs, outputs := []int{2, 600, 64, 66, 190}[i%5], 1+f.random.IntN(150)
		gated, weightRows := i%2 == 1, outputs*(1+i%2)
		x, weight, bias := f.onGrid(rows, inputs), f.onGrid(weightRows, inputs), f.exact(weightRows)
		m := f.emptyMatrix(device.MatrixShape{Rows: weightRows, Columns: inputs, Gated: gated})
		f.writeInPieces(m, weight)
		saved, _ := binary.Append(nil, binary.LittleEndian, weight)
		stored := quantize.Rows(m.Shape(), saved, device.Float32).Values(m.Shape())
		layer := linear{device.Linear{Weight: m, Bias: f.vector(bias), Activation: device.SiLU}, widen(stored), widen(bias)}

		var want []float64
		for row := range slices.Chunk(widen(x), inputs) {
			want = append(want, layer.apply(0, row)...)
		}
		f.beginRows(rows)
		out := f.buffer(rows, outputs)
		f.queue.Linear(out, f.filled(x, inputs), layer.Linear)
		f.near(fmt.Sprintf("%d rows of %d to %d", rows, inputs, outputs), f.read(out, rows), want, 1e-5)
	}
}

// Rows of equal magnitudes give the largest sums, which must not saturate or wrap on their way, even
// if the second half of their block is empty.
func testIntegerExtremes(f *fixture, width int) {
	patterns := [][]float32{{1, 1}, {-1, -1}, {1, -1}, {-1, 1}, {1, 0}, {0, -1}}
	var values []float32
	var want []float64
	for _, x := range patterns {
		values = append(values, slices.Repeat(x, width/2)...)
		for _, w := range patterns {
			want = append(want, float64(x[0]*w[0]+x[1]*w[1])*float64(width)/2)
		}
	}
	f.beginRows(len(patterns))
	out := f.buffer(len(patterns), len(patterns))
	f.queue.Linear(out, f.filled(values, width), device.Linear{Weight: f.matrix(values, width, false)})
	for i, got := range widen(f.read(out, len(patterns))) {
		if !(math.Abs(got-want[i]) <= 0.08*float64(width)) { // in 4 bits, -8 and 7 stand for 1 and -1
			f.Errorf("%v times %v gave %g, want %g", patterns[i/len(patterns)], patterns[i%len(patterns)], got, want[i])
		}
	}
}

// A look-up shows the weights as stored: each within half a step of its group.
func testInt8Rounding(f *fixture) {
	const rows = 40
	width := 2*device.Int8.Group + 9
	table, tokens := make([]float32, rows*width), make([]int32, rows)
	for i := width; i < len(table); i++ { // the first row is all zeros
		table[i] = float32(f.random.NormFloat64() * math.Pow(10, float64((i/width+i%width/device.Int8.Group)%9-6)))
		tokens[i/width] = int32(i / width)
	}
	f.begin(device.Sequence{Tokens: tokens})
	out := f.buffer(rows, width)
	f.queue.Embed(out, f.matrix(table, width, false))
	for i, got := range f.read(out, rows) {
		row, start := table[i-i%width:][:width], i%width/device.Int8.Group*device.Int8.Group
		group := row[start:min(start+device.Int8.Group, width)]
		step := max(slices.Max(group), -slices.Min(group)) / math.MaxInt8
		if off := max(got-table[i], table[i]-got); !(off <= 0.51*step) {
			f.Fatalf("weight %d is %g, want %g within half of %g", i, got, table[i], step)
		}
	}
}

// Integers cannot hold NaN or infinity, and must not hide them or spread them.
func testIntegerNonFinite(f *fixture) {
	const size = 4
	for _, bad := range []float64{math.NaN(), math.Inf(-1)} {
		x, weight := f.exact(size*size), f.exact(size*size)
		x[1*size], weight[2*size+1] = float32(bad), float32(bad)
		f.beginRows(size)
		out := f.buffer(size, size)
		f.queue.Linear(out, f.filled(x, size), device.Linear{Weight: f.matrix(weight, size, false)})
		for i, y := range widen(f.read(out, size)) {
			if spoilt := i/size == 1 || i%size == 2; spoilt != (math.IsNaN(y) || math.IsInf(y, 0)) {
				f.Errorf("with %g in input row 1 and weight row 2, result [%d][%d] is %g", bad, i/size, i%size, y)
			}
		}
	}
}
