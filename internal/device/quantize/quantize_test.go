package quantize_test

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/device/quantize"
)

func bytesOf(values any) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, values)
	return data
}

// bellShaped uses only integers, so that it is the same on every processor.
func bellShaped(count int) []float32 {
	random, values := rand.New(rand.NewPCG(1, 2)), make([]float32, count)
	for i := range values {
		sum := 0
		for range 12 {
			sum += random.IntN(1025) - 512
		}
		values[i] = float32(sum) / 1024
	}
	return values
}

func round(format device.Quantization, columns int, values []float32) (quantize.Rounded, []float32) {
	shape := device.MatrixShape{Columns: columns, Quantization: format}
	rounded := quantize.Rows(shape, bytesOf(values), device.Float32)
	return rounded, rounded.Values(shape)
}

// If a checksum changes, so do a model's answers, and its fingerprint must change with them.
func TestErrorsAndCodes(t *testing.T) {
	for _, c := range []struct {
		format   device.Quantization
		error    float64
		checksum uint32
	}{{device.Int8, 0.0061, 0xc81b6f66}, {device.BlockInt4, 0.074, 0xdfa5fc12}} {
		values := bellShaped(100 * 202)
		rounded, got := round(c.format, 202, values)
		var squares float64
		for i, want := range values {
			squares += math.Pow(float64(got[i]-want), 2)
		}
		if off := math.Sqrt(squares / float64(len(values))); !(off < c.error) {
			t.Errorf("%+v is off by %g standard deviations, want under %g", c.format, off, c.error)
		}
		if sum := crc32.ChecksumIEEE(append(bytesOf(rounded.Scales), rounded.Codes...)); sum != c.checksum {
			t.Errorf("%+v has the checksum %#x, want %#x", c.format, sum, c.checksum)
		}
	}
}

func TestPackedScalesHoldTheScales(t *testing.T) {
	values := bellShaped(40 * device.QuantizedBlock)
	for i := range values {
		values[i] *= float32(math.Pow(10, float64(i/16%3+i/64-25)))
	}
	rounded, _ := round(device.BlockInt4, len(values), values)
	for i, want := range rounded.Scales {
		packed := rounded.PackedScales[i/4]
		multiple, unit := int32(packed<<(27-i%4*5))>>27, math.Float32frombits(packed>>20<<19)
		if got := float32(multiple) * unit; got != want || multiple < -15 {
			t.Fatalf("scale %d is %g, and is packed as %d times %g", i, want, multiple, unit)
		}
	}
}

func TestZerosStayAndNonFiniteWeightsShow(t *testing.T) {
	for _, format := range []device.Quantization{device.Int8, device.BlockInt4} {
		_, got := round(format, 2, []float32{0, 0, 1, float32(math.NaN()), float32(math.Inf(-1)), 1})
		for i, value := range got {
			if finite := value-value == 0; finite != (i < 2) || finite && value != 0 {
				t.Errorf("%+v gave %v", format, got)
			}
		}
	}
}

func TestEverySavedTypeGivesTheSameWeights(t *testing.T) {
	shape := device.MatrixShape{Columns: 1, Quantization: device.Int8}
	_, want := round(shape.Quantization, 1, []float32{1.5, -0x1p-24})
	for from, halves := range map[device.DType][]uint16{device.BFloat16: {0x3fc0, 0xb380}, device.Float16: {0x3e00, 0x8001}} {
		if got := quantize.Rows(shape, bytesOf(halves), from).Values(shape); !slices.Equal(got, want) {
			t.Errorf("from %s: got %v, want %v", from, got, want)
		}
	}
}

func BenchmarkRows(b *testing.B) {
	data := bytesOf(bellShaped(64 * 2048))
	for name, format := range map[string]device.Quantization{"int8": device.Int8, "int4": device.BlockInt4} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				quantize.Rows(device.MatrixShape{Columns: 2048, Quantization: format}, data, device.Float32)
			}
		})
	}
}
