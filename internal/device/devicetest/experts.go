package devicetest

import (
	"fmt"
	"math"
	"slices"

	"github.com/baton-serving/baton/internal/device"
)

type expertsCase struct {
	rows, width, inner, experts int
	router                      device.Router
	bias, factors, add          bool
	quantization                device.Quantization
}

func testExperts(f *fixture) {
	for _, c := range []expertsCase{
		{rows: 1, width: 1, inner: 1, experts: 1, router: device.Router{Chosen: 1}},
		{rows: 1, width: 70, inner: 33, experts: 8, router: device.Router{Chosen: 3, Normalize: true}, add: true},
		{rows: 2, width: 300, inner: 5, experts: 4, router: device.Router{Chosen: 3}, bias: true},
		{rows: 5, width: 21, inner: 18, experts: 40, router: device.Router{Chosen: 9}, bias: true, factors: true},
		{rows: 150, width: 17, inner: 9, experts: 3, router: device.Router{Chosen: 2, Normalize: true}, add: true},
		{rows: 19, width: 12, inner: 7, experts: 12, router: device.Router{Chosen: 4, Sigmoid: true, Groups: 4, KeptGroups: 2, Normalize: true}, bias: true},
		{rows: 2, width: 8, inner: 2, experts: 260, router: device.Router{Chosen: 8, Sigmoid: true}, bias: true},
		{rows: 3, width: 136, inner: 20, experts: 4, router: device.Router{Chosen: 2}, quantization: quantizations[0][0]},
		{rows: 37, width: 48, inner: 34, experts: 4, router: device.Router{Chosen: 2}, quantization: quantizations[1][1], bias: true},
		{rows: 9, width: 40, inner: 64, experts: 4, router: device.Router{Chosen: 4}, quantization: quantizations[2][0]},
	} {
		f.checkExperts(c, f.exact(c.rows*c.width))
	}
}

func testRouterTies(f *fixture) {
	const rows, width = 3, 6
	for _, router := range []device.Router{{Chosen: 3}, {Chosen: 5, Sigmoid: true, Groups: 6, KeptGroups: 2}} {
		c := expertsCase{rows: rows, width: width, inner: 5, experts: 36, router: router}
		f.checkExperts(c, make([]float32, rows*width)) // every logit is 0

		// A row whose logits are not numbers gets some experts, and disturbs no other row.
		routed := f.exact(rows * width)
		layer, x := f.randomExperts(c), f.exact(rows*width)
		want := f.runExperts(c, layer, x, routed, x)
		routed[len(routed)-1] = float32(math.NaN())
		f.identical("rows beside a NaN", f.runExperts(c, layer, x, routed, x)[:(rows-1)*width], want[:(rows-1)*width])
	}
}

// experts is a layer on the device, with the values of its weights.
type experts struct {
	device.Experts
	logits, up, down    linear
	choiceBias, factors []float32
}

func (f *fixture) randomExperts(c expertsCase) experts {
	e := experts{
		logits: f.randomLinear(device.MatrixShape{Rows: c.experts, Columns: c.width}, c.bias),
		up:     f.randomLinear(device.MatrixShape{Rows: 2 * c.inner, Columns: c.width, Experts: c.experts, Gated: true, Quantization: c.quantization}, c.bias),
		down:   f.randomLinear(device.MatrixShape{Rows: c.width, Columns: c.inner, Experts: c.experts, Quantization: c.quantization}, c.bias),
	}
	e.up.Activation, e.up.Limit, e.up.Scale = device.SiLU, 1.5, 0.25
	if c.bias {
		e.up.Activation = device.ClampedSwiGLU
	}
	if c.bias && c.router.Sigmoid {
		e.choiceBias = f.exact(c.experts)
	}
	if c.factors {
		e.factors = f.exact(c.experts)
	}
	c.router.Logits, c.router.Bias, c.router.Factors = e.logits.Linear, f.vector(e.choiceBias), f.vector(e.factors)
	e.Experts = device.Experts{Router: c.router, Up: e.up.Linear, Down: e.down.Linear}
	return e
}

func (f *fixture) runExperts(c expertsCase, layer experts, x, routed, before []float32) []float32 {
	f.beginRows(c.rows)
	out, run := f.filled(before, c.width), f.queue.Experts
	if c.add {
		run = f.queue.AddExperts
	}
	run(out, f.filled(x, c.width), f.filled(routed, c.width), layer.Experts)
	return f.read(out, c.rows)
}

func (f *fixture) checkExperts(c expertsCase, routed []float32) {
	layer, x, before := f.randomExperts(c), f.exact(c.rows*c.width), f.exact(c.rows*c.width)
	want := make([]float64, len(before))
	if c.add {
		want = widen(before)
	}
	for row, sum := range slices.Collect(slices.Chunk(want, c.width)) {
		logits := layer.logits.apply(0, widen(routed[row*c.width:][:c.width]))
		chosen, weights := choose(c.router, logits, widen(layer.choiceBias), widen(layer.factors))
		for i, expert := range chosen {
			addTo(sum, layer.down.apply(expert, layer.up.apply(expert, widen(x[row*c.width:][:c.width]))), weights[i])
		}
	}
	// Two products, and so two roundings, lie between input and output.
	f.near(fmt.Sprintf("%+v", c), f.runExperts(c, layer, x, routed, before), want, 4*f.tolerance)
}
