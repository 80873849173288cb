package devicetest

import (
	"fmt"
	"slices"

	"github.com/baton-serving/baton/internal/device"
)

type linearCase struct {
	rows, inputs, outputs int
	gated, bias, add      bool
	activation            device.Activation
	scale                 float32
}

func testLinear(f *fixture) {
	for _, c := range []linearCase{
		{rows: 1, inputs: 1, outputs: 1},
		{rows: 1, inputs: 600, outputs: 161, bias: true},
		{rows: 2, inputs: 33, outputs: 97, add: true, scale: 0.22},
		{rows: 3, inputs: 17, outputs: 64, bias: true, activation: device.GELUTanh},
		{rows: 4, inputs: 50, outputs: 20, activation: device.SoftCap},
		{rows: 5, inputs: 40, outputs: 81, gated: true, activation: device.SiLU},
		{rows: 9, inputs: 70, outputs: 35, gated: true, bias: true, activation: device.ClampedSwiGLU, scale: 0.5},
		{rows: 16, inputs: 31, outputs: 17, gated: true, bias: true, add: true, activation: device.SiLU},
		{rows: 23, inputs: 64, outputs: 15, bias: true, activation: device.ReLU},
		{rows: 199, inputs: 9, outputs: 70, add: true, scale: -0.75},
		{rows: 26, inputs: 3100, outputs: 2},
		{rows: 1, inputs: 9, outputs: 1100, bias: true},
		{rows: 2, inputs: 7, outputs: 700, gated: true, bias: true, add: true, activation: device.SiLU},
	} {
		f.checkLinear(c, device.Quantization{}, f.tolerance)
	}
}

func testQuantizedLinear(f *fixture) {
	for i, c := range []linearCase{
		{rows: 1, inputs: 2, outputs: 1},
		{rows: 1, inputs: 608, outputs: 161, bias: true},
		{rows: 2, inputs: 130, outputs: 97, add: true},
		{rows: 5, inputs: 48, outputs: 41, gated: true, activation: device.SiLU},
		{rows: 19, inputs: 300, outputs: 17, gated: true, bias: true, activation: device.ClampedSwiGLU},
		{rows: 40, inputs: 544, outputs: 15},
		{rows: 135, inputs: 96, outputs: 20, add: true},
		{rows: 2, inputs: 18, outputs: 1000},
	} {
		// Each code meets each case, and each of its formats some of them.
		for _, formats := range quantizations {
			f.checkLinear(c, formats[i%len(formats)], 4*f.tolerance)
		}
	}
}

func (f *fixture) checkLinear(c linearCase, quantization device.Quantization, tolerance float64) {
	shape := device.MatrixShape{Rows: c.outputs, Columns: c.inputs, Gated: c.gated, Quantization: quantization}
	if c.gated {
		shape.Rows *= 2
	}
	layer := f.randomLinear(shape, c.bias)
	layer.Activation, layer.Limit, layer.Scale = c.activation, 1.5, c.scale
	x, before := f.exact(c.rows*c.inputs), f.exact(c.rows*c.outputs)
	var want []float64
	for row := range slices.Chunk(widen(x), c.inputs) {
		want = append(want, layer.apply(0, row)...)
	}

	f.beginRows(c.rows)
	out := f.filled(before, c.outputs)
	if c.add {
		f.queue.AddLinear(out, f.filled(x, c.inputs), layer.Linear)
		addTo(want, widen(before), 1)
	} else {
		f.queue.Linear(out, f.filled(x, c.inputs), layer.Linear)
	}
	f.near(fmt.Sprintf("%+v in %+v", c, quantization), f.read(out, c.rows), want, tolerance)
}

// A product with the identity shows each code's value, which must be exact.
func testEveryCode(f *fixture) {
	const columns = 32
	identity := make([]float32, columns*columns)
	for i := range columns {
		identity[i*columns+i] = 1
	}
	for _, formats := range quantizations {
		shape := device.MatrixShape{Rows: 256 / formats[0].Code.Bytes(columns), Columns: columns, Quantization: formats[0]}
		rows := device.QuantizedRows{Codes: make([]byte, 256), Scales: slices.Repeat([]float32{0.5}, shape.Rows*shape.Groups()), Factor: 2}
		for i := range rows.Codes {
			rows.Codes[i] = withoutNaN(shape.Code, byte(i))
		}
		m := f.emptyMatrix(shape)
		f.check(m.WriteCodes(0, rows))
		want := make([]float64, columns*shape.Rows)
		for i, value := range dequantize(shape, rows) {
			want[i%columns*shape.Rows+i/columns] = value
		}
		f.beginRows(columns)
		out := f.buffer(columns, shape.Rows)
		f.queue.Linear(out, f.filled(identity, columns), device.Linear{Weight: m})
		f.near(fmt.Sprint("code ", shape.Code), f.read(out, columns), want, 0)
	}
}

func testActivations(f *fixture) {
	x := []float32{-16384, -100, 100, 16384}
	for i := -128; i <= 128; i++ {
		x = append(x, float32(i)/8)
	}
	for _, activation := range []device.Activation{device.Identity, device.ReLU, device.SiLU, device.GELUTanh, device.SoftCap} {
		f.beginRows(len(x))
		out := f.buffer(len(x), 1)
		f.queue.Linear(out, f.filled(x, 1), device.Linear{Weight: f.matrix([]float32{1}, 1, false), Activation: activation, Limit: 3})
		want := widen(x)
		for i := range want {
			want[i] = activate(activation, 3, want[i])
		}
		f.near(fmt.Sprint("activation ", activation), f.read(out, len(x)), want, f.tolerance)
	}
}

func testEmbeddings(f *fixture) {
	const width, offset = 19, 2
	tokens, positions := f.exact(50*width), f.exact(40*width)
	sequences := []device.Sequence{{Tokens: []int32{49, 0, 16, 16}, Start: 34}, {Tokens: []int32{31, 32}}}
	f.begin(sequences...)
	x := f.buffer(6, width)
	f.queue.Embed(x, f.matrix(tokens, width, false))
	f.queue.Scale(x, -1.5)
	f.queue.AddPositions(x, f.matrix(positions, width, false), offset)

	var want []float64
	for _, s := range sequences {
		for i, token := range s.Tokens {
			for j := range width {
				want = append(want, float64(-1.5*tokens[int(token)*width+j]+positions[(offset+s.Start+i)*width+j]))
			}
		}
	}
	f.near("embeddings", f.read(x, 6), want, f.tolerance)
}

func testNorm(f *fixture) {
	const rows, epsilon = 35, 0.01
	for _, c := range []struct {
		width                                int
		centered, weight, bias, inPlace, add bool
	}{
		{width: 1},
		{width: 48, weight: true},
		{width: 77, weight: true, inPlace: true},
		{width: 5, centered: true},
		{width: 70, weight: true, add: true},
		{width: 131, centered: true, weight: true, bias: true, inPlace: true},
	} {
		var weight, bias []float32
		if c.weight {
			weight = f.exact(c.width)
		}
		if c.bias {
			bias = f.exact(c.width)
		}
		values, before := f.exact(rows*c.width), f.exact(rows*c.width)
		f.beginRows(rows)
		x, out := f.filled(values, c.width), f.filled(before, c.width)
		if c.inPlace {
			out = x
		}
		norm := device.Norm{Centered: c.centered, Weight: f.vector(weight), Bias: f.vector(bias), Epsilon: epsilon}

		var want []float64
		for row := range slices.Chunk(widen(values), c.width) {
			want = append(want, normRow(row, widen(weight), widen(bias), c.centered, epsilon)...)
		}
		if c.add {
			f.queue.AddNorm(out, x, norm)
			addTo(want, widen(before), 1)
		} else {
			f.queue.Norm(out, x, norm)
		}
		f.near(fmt.Sprintf("%+v", c), f.read(out, rows), want, f.tolerance)
	}
}

func testNormHeads(f *fixture) {
	const rows, epsilon = 18, 0.01
	for _, c := range []struct{ first, heads, size, untouched int }{{0, 1, 1, 0}, {0, 3, 18, 18}, {7, 10, 6, 5}, {0, 2, 128, 128}, {300, 1, 200, 0}} {
		width := c.first + c.heads*c.size + c.untouched
		weight, values := f.exact(c.heads*c.size), f.exact(rows*width)
		f.beginRows(rows)
		x := f.filled(values, width)
		f.queue.NormHeads(x, device.HeadNorm{First: c.first, HeadSize: c.size, Weight: f.vector(weight), Epsilon: epsilon})

		want := widen(values)
		for row := range slices.Chunk(want, width) {
			for at := 0; at < len(weight); at += c.size {
				copy(row[c.first+at:], normRow(row[c.first+at:][:c.size], widen(weight[at:][:c.size]), nil, false, epsilon))
			}
		}
		f.near(fmt.Sprintf("%+v", c), f.read(x, rows), want, f.tolerance)
	}
}
