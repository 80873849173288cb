package standin_test

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/nvidia/driver/gputest"
)

// These tests hold instructions to the PTX ISA. With BATON_TEST_GPU=real they ask a
// GPU the same, which shows that the interpreter and the tests read the ISA rightly.

const (
	nan, infinity, minusZero = 0x7fffffff, 0x7f800000, 0x80000000
	allOnes                  = 0xffffffff
)

func bits(x float32) uint32 { return math.Float32bits(x) }

func negative(n uint32) uint32 { return -n }

func TestPTXArithmetic(t *testing.T) {
	gpu := gputest.Open(t, 0)
	const truth = "; selp.u32 %r0, 1, 0, %p0"
	// The operands come from memory, so that a real compiler cannot fold them.
	for _, test := range []struct {
		code          string // from %r1, %r2 and %r3 to %r0
		a, b, c, want uint32
	}{
		{"mul.hi.s32 %r0, %r1, %r2", negative(2), 3, 0, allOnes},
		{"mul.hi.u32 %r0, %r1, %r2", negative(2), 3, 0, 2},
		{"mul.wide.s32 %rd0, %r1, %r2; mov.b64 {%r4, %r0}, %rd0", negative(1 << 20), 1 << 20, 0, negative(256)},
		{"mov.b64 %rd0, {%r1, %r2}; mul.hi.u64 %rd0, %rd0, 16; cvt.u32.u64 %r0, %rd0", 0, 0xa0000000, 0, 10},
		{"div.s32 %r0, %r1, %r2", negative(7), 2, 0, negative(3)},
		{"rem.s32 %r0, %r1, %r2", negative(7), 2, 0, negative(1)},
		{"div.s32 %r0, %r1, %r2", 1 << 31, allOnes, 0, 1 << 31},
		{"shl.b32 %r0, %r1, %r2", 1, 32, 0, 0},
		{"shr.s32 %r0, %r1, %r2", 1 << 31, 40, 0, allOnes},
		{"shr.u32 %r0, %r1, %r2", 1 << 31, 40, 0, 0},
		{"shf.l.wrap.b32 %r0, %r1, %r2, %r3", 0xa0000000, 1, 36, 0x1a},
		{"shf.r.clamp.b32 %r0, %r1, %r2, %r3", 1, 2, 40, 2},
		{"bfe.u32 %r0, %r1, %r2, %r3", 0xabcd, 4, 8, 0xbc},
		{"bfe.s32 %r0, %r1, %r2, %r3", 0xabcd, 4, 8, 0xffffffbc},
		{"bfe.s32 %r0, %r1, %r2, %r3", 0x90000000, 28, 8, 0xfffffff9},
		{"bfi.b32 %r0, %r1, %r2, %r3, 8", 0x1234, allOnes, 4, 0xfffff34f},
		{"prmt.b32 %r0, %r1, %r2, %r3", 0x33221100, 0x87665544, 0xf714, 0xff871144},
		{"lop3.b32 %r0, %r1, %r2, %r3, 0xca", 0xff00, 0x1234, 0x5678, 0x1278},
		{"popc.b32 %r0, %r1", 0xf0f1, 0, 0, 9},
		{"clz.b32 %r0, %r1", 0, 0, 0, 32},
		{"brev.b32 %r0, %r1", 6, 0, 0, 0x60000000},
		{"bfind.u32 %r0, %r1", 0, 0, 0, allOnes},
		{"bfind.s32 %r0, %r1", negative(5), 0, 0, 2},
		{"min.s32 %r0, %r1, %r2", allOnes, 1, 0, allOnes},
		{"min.u32 %r0, %r1, %r2", allOnes, 1, 0, 1},
		{"cvt.s32.s8 %r0, %r1", 0x180, 0, 0, negative(128)},
		{"mov.b64 %rd0, {%r1, %r2}; cvt.s64.s32 %rd0, %rd0; mov.b64 {%r4, %r0}, %rd0", 1 << 31, 5, 0, allOnes},
		{"mov.b32 {%h0, %h1}, %r1; add.s16 %h0, %h0, 1; setp.lt.s16 %p0, %h0, %h1" + truth, 0x00007fff, 0, 0, 1},
		{"ld.global.s8 %rd0, [%data+1]; mov.b64 {%r4, %r0}, %rd0", 0x8000, 0, 0, allOnes},
		{"ld.global.u8 %r0, [%data+1]", 0x8000, 0, 0, 0x80},
		{"setp.lt.u32 %p1, %r1, %r2; setp.eq.and.u32 %p0, %r3, 7, !%p1" + truth, 2, 1, 7, 1},
		{"setp.lt.u32 %p1|%p0, %r1, %r2" + truth, 2, 1, 0, 1},
		{"add.cc.u32 %r4, %r1, %r2; addc.u32 %r0, %r3, 0", allOnes, 1, 5, 6},
		{"sub.cc.u32 %r4, %r1, %r2; subc.u32 %r0, %r3, 0", 0, 1, 5, 4},
		{"mad.lo.cc.u32 %r4, %r1, %r2, %r3; madc.hi.u32 %r0, %r1, %r2, 0", allOnes, 2, 2, 2},

		{"fma.rn.f32 %r0, %r1, %r1, %r2", bits(1 + 0x1p-12), bits(-1 - 0x1p-11), 0, bits(0x1p-24)},
		{"add.rp.f32 %r0, %r1, %r2", bits(1), bits(0x1p-30), 0, bits(1 + 0x1p-23)},
		{"add.rz.f32 %r4, %r1, %r2; add.rn.f32 %r0, %r1, %r2; sub.f32 %r0, %r0, %r4", bits(1), bits(-0x1p-30), 0, bits(0x1p-24)},
		{"mul.ftz.f32 %r0, %r1, %r2", bits(-0x1p-100), bits(0x1p-30), 0, minusZero},
		{"mul.ftz.f32 %r0, %r1, %r2", 1, bits(0x1p100), 0, 0},
		{"add.sat.f32 %r0, %r1, %r2", bits(1), bits(1), 0, bits(1)},
		{"sub.f32 %r0, %r1, %r2", infinity, infinity, 0, nan},
		{"max.f32 %r0, %r1, %r2", nan, bits(-3), 0, bits(-3)},
		{"max.NaN.f32 %r0, %r1, %r2", nan, bits(-3), 0, nan},
		{"min.f32 %r0, %r1, %r2", 0, minusZero, 0, minusZero},
		{"setp.ne.f32 %p0, %r1, %r2" + truth, nan, 0, 0, 0},
		{"setp.ltu.f32 %p0, %r1, %r2" + truth, nan, 0, 0, 1},
		{"copysign.f32 %r0, %r1, %r2", minusZero, bits(2), 0, bits(-2)},
		{"div.approx.f32 %r0, %r1, %r2", bits(4), bits(0x1p127), 0, 0},
		{"ex2.approx.ftz.f32 %r0, %r1", bits(-130), 0, 0, 0},
		{"ex2.approx.ftz.f32 %r0, %r1", bits(200), 0, 0, infinity},
		{"cvt.rni.s32.f32 %r0, %r1", bits(2.5), 0, 0, 2},
		{"cvt.rmi.s32.f32 %r0, %r1", bits(-0.5), 0, 0, allOnes},
		{"cvt.rzi.s32.f32 %r0, %r1", bits(1e20), 0, 0, math.MaxInt32},
		{"cvt.rzi.u32.f32 %r0, %r1", bits(-4), 0, 0, 0},
		{"cvt.rzi.s32.f32 %r0, %r1", nan, 0, 0, 0},
		{"cvt.rz.f32.u32 %r0, %r1", allOnes, 0, 0, bits(0x1p32 - 256)},
		{"cvt.rn.bf16x2.f32 %r0, %r1, %r2", bits(1 + 0x3p-8), bits(-1 - 0x1p-8), 0, 0x3f82bf80},
		{"cvt.rn.f16x2.f32 %r0, %r1, %r2", bits(65520), bits(0x3p-25), 0, 0x7c000002},
		{"mov.b32 {%h0, %h1}, %r1; cvt.f32.f16 %r0, %h1", 0x80030000, 0, 0, bits(-0x3p-24)},
		{"add.f16x2 %r0, %r1, %r2", 0x3c004000, 0x3c00bc00, 0, 0x40003c00},
		{"fma.rn.bf16x2 %r0, %r1, %r2, %r3", 0x40003f81, 0x40403f81, 0x3f80bf82, 0x40e03880},

		{"atom.global.inc.u32 %r4, [%data], %r2; ld.global.u32 %r0, [%data]", 3, 3, 0, 0},
		{"atom.global.cas.b32 %r4, [%data], %r2, %r3; atom.global.exch.b32 %r0, [%data], 0", 3, 3, 9, 9},
		{"red.global.max.s32 [%data], %r2; ld.volatile.global.u32 %r0, [%data]", allOnes, 2, 0, 2},
		{"cvt.u64.u32 %rd0, %slot; cvta.shared.u64 %rd0, %rd0; st.u32 [%rd0+8], %r1; ld.shared.u32 %r0, [tile+8]", 7, 0, 0, 7},
		{".local .b32 array[4]; mov.u64 %rd0, array; cvta.local.u64 %rd0, %rd0; st.u32 [%rd0+4], %r1; ld.local.u32 %r0, [array+4]", 7, 0, 0, 7},
		{"createpolicy.fractional.L2::evict_first.b64 %rd0, 1.0; ld.global.L2::cache_hint.L2::128B.u32 %r0, [%data+4], %rd0", 0, 6, 0, 6},
	} {
		body := "ld.global.v4.u32 {%r1, %r2, %r3, %r4}, [%data];\n" + test.code + ";\nst.global.u32 [%data+12], %r0;"
		t.Run(test.code, func(t *testing.T) {
			if got := compute(t, gpu, header(80)+entry("test", body), 1, []uint32{test.a, test.b, test.c, 0})[3]; got != test.want {
				t.Errorf("with %#x, %#x and %#x: got %#x, want %#x", test.a, test.b, test.c, got, test.want)
			}
		})
	}
}

func TestPTXApproximations(t *testing.T) {
	gpu := gputest.Open(t, 0)
	for name, test := range map[string]struct {
		exact     func(float64) float64
		tolerance float64 // as a share of 1 + the result
	}{
		"ex2": {math.Exp2, 0x1p-21}, "lg2": {math.Log2, 0x1p-21}, "tanh": {math.Tanh, 0x1p-10},
		"sin": {math.Sin, 0x1p-20}, "cos": {math.Cos, 0x1p-20}, "sqrt": {math.Sqrt, 0x1p-21},
		"rcp":   {func(x float64) float64 { return 1 / x }, 0x1p-22},
		"rsqrt": {func(x float64) float64 { return 1 / math.Sqrt(x) }, 0x1p-21},
	} {
		in := make([]uint32, 256)
		for i := range in {
			in[i] = bits(float32(i+1) * 0.0121)
		}
		body := "ld.global.f32 %r0, [%mine]; " + name + ".approx.f32 %r0, %r0; st.global.f32 [%mine], %r0;"
		for i, word := range compute(t, gpu, header(80)+entry("test", body), len(in), in) {
			x, got := float64(math.Float32frombits(in[i])), float64(math.Float32frombits(word))
			if want := test.exact(x); !(math.Abs(got-want) <= test.tolerance*(1+math.Abs(want))) {
				t.Fatalf("%s(%g) is %g, want %g", name, x, got, want)
			}
		}
	}
}

func TestPTXThreadsWorkTogether(t *testing.T) {
	const threads = 64
	const triple = `.func (.param .b32 result) triple(.param .b32 x) {
		.reg .b32 %r<2>; .reg .pred %p;
		ld.param.b32 %r0, [x]; st.param.b32 [result], 100;
		setp.eq.u32 %p, %r0, 5; @%p ret;
		mul.lo.u32 %r1, %r0, 3; st.param.b32 [result], %r1; ret;
	}
	.global .b32 table[4] = {10, 20, 30};
	`
	choose := func(condition bool, a, b uint32) uint32 { return map[bool]uint32{true: a, false: b}[condition] }
	// An 8x8 matrix whose elements count along its rows, two to a lane; and a lane's pair after a transpose.
	const matrix = "and.b32 %r1, %thread, 31; mad.lo.u32 %r1, %r1, 0x20002, 0x10000;"
	transposed := func(i uint32) uint32 { return (i%4*16+8+i%32/4)<<16 | (i%4*16 + i%32/4) }
	const rows = "and.b32 %r2, %thread, 39; shl.b32 %r2, %r2, 4; mov.u32 %r3, tile; add.u32 %r2, %r2, %r3;"
	for name, test := range map[string]struct {
		target int
		code   string // sets %r0
		want   func(thread uint32) uint32
	}{
		"shuffle down in segments of 8": {80, "shfl.sync.down.b32 %r0, %thread, 3, 0x181f, -1;", func(i uint32) uint32 { return choose(i%8 < 5, i+3, i) }},
		"shuffle up": {
			80, "shfl.sync.up.b32 %r0|%p0, %thread, 2, 0, -1; @!%p0 mov.u32 %r0, 99;",
			func(i uint32) uint32 { return choose(i%32 >= 2, i-2, 99) },
		},
		"shuffle from a lane of 4": {80, "shfl.sync.idx.b32 %r0, %thread, 6, 0x1c1f, -1;", func(i uint32) uint32 { return i/4*4 + 2 }},
		"ballot":                   {80, "setp.lt.u32 %p0, %thread, 35; vote.sync.ballot.b32 %r0, !%p0, -1;", func(i uint32) uint32 { return choose(i < 32, 0, 0xfffffff8) }},
		"sums of half warps": {
			80, "and.b32 %r1, %thread, 16; shl.b32 %r1, 0xffff, %r1; redux.sync.add.u32 %r0, %thread, %r1;",
			func(i uint32) uint32 { return i/16*256 + 120 },
		},
		"match":              {80, "shr.u32 %r1, %thread, 2; match.any.sync.b32 %r0, %r1, -1;", func(i uint32) uint32 { return 15 << (i % 32 / 4 * 4) }},
		"count at a barrier": {80, "setp.lt.u32 %p0, %thread, 37; bar.red.popc.u32 %r0, 0, %p0;", func(uint32) uint32 { return 37 }},
		"loops of different lengths meet again": {
			80, `mov.u32 %r1, 0; mov.u32 %r2, 0;
			again: add.u32 %r1, %r1, %r2; add.u32 %r2, %r2, 1; setp.le.u32 %p0, %r2, %thread; @%p0 bra again;
			shfl.sync.bfly.b32 %r0, %r1, 1, 31, -1;`,
			func(i uint32) uint32 { return (i ^ 1) * (i ^ 1 + 1) / 2 },
		},
		"a branch that lies after its join": {
			80, `mov.u32 %r1, %thread; and.b32 %r2, %thread, 1; setp.eq.u32 %p0, %r2, 1; @%p0 bra odd;
			join: shfl.sync.bfly.b32 %r0, %r1, 1, 31, -1; bra done;
			odd: add.u32 %r1, %r1, 100; bra join;
			done:`,
			func(i uint32) uint32 { return choose(i%2 == 0, i+101, i-1) },
		},
		"a barrier after some threads exit": {
			80, `setp.ge.u32 %p0, %thread, 40; @%p0 exit;
			st.shared.u32 [%slot], %thread; bar.sync 0; ld.shared.u32 %r0, [tile+156];`,
			func(i uint32) uint32 { return choose(i < 40, 39, 0) },
		},
		"a call that returns early": {
			80, `{ .param .b32 in; .param .b32 out; st.param.b32 [in], %thread; call.uni (out), triple, (in); ld.param.b32 %r0, [out]; }`,
			func(i uint32) uint32 { return choose(i == 5, 100, 3*i) },
		},
		"a module's variable": {
			80, "and.b32 %r1, %thread, 3; mov.u64 %rd0, table; mad.wide.u32 %rd0, %r1, 4, %rd0; ld.global.u32 %r0, [%rd0];",
			func(i uint32) uint32 { return (i + 1) % 4 * 10 },
		},
		"a copy of part of its bytes": {
			80, `st.global.u32 [%mine], 0x04030201; membar.gl; and.b32 %r1, %thread, 3;
			cp.async.ca.shared.global [%slot], [%mine], 4, %r1; cp.async.wait_all; ld.shared.u32 %r0, [%slot];`,
			func(i uint32) uint32 { return 0x04030201 & (1<<(i%4*8) - 1) },
		},
		"movmatrix": {80, matrix + "movmatrix.sync.aligned.m8n8.trans.b16 %r0, %r1;", transposed},
		"stmatrix and ldmatrix": {
			90, matrix + rows + `stmatrix.sync.aligned.m8n8.x1.trans.shared.b16 [%r2], {%r1}; bar.warp.sync -1;
			ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%r2];`, transposed,
		},
	} {
		t.Run(name, func(t *testing.T) {
			gpu := gputest.Open(t, 0)
			if test.target > capability(gpu) {
				t.Skipf("needs sm_%d", test.target)
			}
			ptx := header(test.target) + triple + entry("test", test.code+"\nst.global.u32 [%mine], %r0;")
			for thread, got := range compute(t, gpu, ptx, threads, make([]uint32, threads)) {
				if want := test.want(uint32(thread)); got != want {
					t.Fatalf("thread %d got %#x, want %#x", thread, got, want)
				}
			}
		})
	}
}

func TestPTXUnsetValuesArePoison(t *testing.T) {
	for _, code := range []string{
		"@%second mov.u32 %r0, 1;",
		"ld.shared.u32 %r0, [%slot];",
		".local .b32 unset; ld.local.u32 %r0, [unset];",
		"shfl.sync.bfly.b32 %r0, %thread, 1, 31, 1;",
	} {
		if got := compute(t, open(t, 0), header(80)+entry("test", code+"st.global.u32 [%mine], %r0;"), 1, []uint32{0}); got[0] != allOnes {
			t.Errorf("%s gave %#x", code, got[0])
		}
	}
}

// A halfFormat is one of the two 16-bit float formats.
type halfFormat struct {
	name               string
	fractionBits, bias int
}

var halfFormats = []halfFormat{{"bf16", 7, 127}, {"f16", 10, 15}}

// power returns the code of 2^exponent.
func (f halfFormat) power(exponent int) uint16 { return uint16(exponent+f.bias) << f.fractionBits }

// split returns the value of a finite number, and the exponent by which a tensor core aligns it.
func split(code uint32, width, fractionBits, bias int) (value float64, exponent int) {
	field, significand := int(code&(1<<(width-1)-1)>>fractionBits), code&(1<<fractionBits-1)
	if field > 0 {
		significand |= 1 << fractionBits
	}
	exponent = max(field, 1) - bias
	return math.Ldexp(float64(significand), exponent-fractionBits) * (1 - 2*float64(code>>(width-1))), exponent
}

// dot states Hopper's sum, one term at a time.
func (f halfFormat) dot(a, b [16]uint16, c uint32) uint32 {
	var terms []float64
	largest := -133
	add := func(value float64, exponent int) {
		if value != 0 {
			terms, largest = append(terms, value), max(largest, exponent)
		}
	}
	add(split(c, 32, 23, 127))
	for k := range a {
		x, xExponent := split(uint32(a[k]), 16, f.fractionBits, f.bias)
		y, yExponent := split(uint32(b[k]), 16, f.fractionBits, f.bias)
		add(x*y, xExponent+yExponent)
	}
	sum := 0.0
	for _, term := range terms {
		sum += math.Trunc(math.Ldexp(term, 25-largest))
	}
	exact := math.Ldexp(sum, largest-25)
	nearest, accuracy := big.NewFloat(exact).Float32()
	if math.Abs(exact) < 0x1p128 && (accuracy == big.Above && exact > 0 || accuracy == big.Below && exact < 0) {
		return bits(nearest) - 1
	}
	return bits(nearest)
}

// A product is the operands of one mma, with B transposed.
type product struct {
	a [16][16]uint16
	b [8][16]uint16
	c [16][8]uint32
}

// multiply gives each product a warp.
func (f halfFormat) multiply(t *testing.T, products []product) [][16][8]uint32 {
	t.Helper()
	gpu := gputest.Open(t, 0)
	if capability(gpu) != 90 {
		t.Skip("other GPUs than Hopper round their sums differently")
	}
	const laneWords = 12
	var words []uint32
	pair := func(row [16]uint16, k int) uint32 { return uint32(row[k+1])<<16 | uint32(row[k]) }
	for _, p := range products {
		for lane := range 32 {
			g, k := lane/4, lane%4*2
			words = append(words, p.c[g][k], p.c[g][k+1], p.c[g+8][k], p.c[g+8][k+1],
				pair(p.a[g], k), pair(p.a[g+8], k), pair(p.a[g], k+8), pair(p.a[g+8], k+8), pair(p.b[g], k), pair(p.b[g], k+8), 0, 0)
		}
	}
	body := strings.ReplaceAll(`mad.wide.u32 %rd0, %thread, 48, %data;
		ld.global.v4.b32 {%r0, %r1, %r2, %r3}, [%rd0];
		ld.global.v4.b32 {%r4, %r5, %r6, %r7}, [%rd0+16];
		ld.global.v2.b32 {%r8, %r9}, [%rd0+32];
		mma.sync.aligned.m16n8k16.row.col.f32.HALF.HALF.f32 {%r0, %r1, %r2, %r3}, {%r4, %r5, %r6, %r7}, {%r8, %r9}, {%r0, %r1, %r2, %r3};
		st.global.v4.b32 [%rd0], {%r0, %r1, %r2, %r3};`, "HALF", f.name)
	sums := make([][16][8]uint32, len(products))
	for thread, d := range slices.Collect(slices.Chunk(compute(t, gpu, header(80)+entry("test", body), 32*len(products), words), laneWords)) {
		for i := range 4 {
			sums[thread/32][thread%32/4+i/2*8][thread%4*2+i%2] = d[i]
		}
	}
	return sums
}

func TestPTXTensorCoresTruncate(t *testing.T) {
	const minus = 0x8000
	for _, f := range halfFormats {
		one, infinite := f.power(0), f.power(f.bias+1)
		threeHalves := one | 1<<(f.fractionBits-1)
		for name, test := range map[string]struct {
			a, b    uint16 // repeated `count` times
			count   int
			c, want uint32
		}{
			"the 25th fraction bit is kept":           {f.power(-12), f.power(-13), 16, bits(1), bits(1 + 0x1p-21)},
			"the 26th is dropped":                     {f.power(-13), f.power(-13), 16, bits(1), bits(1)},
			"a negative term is cut toward zero":      {f.power(-13) | minus, f.power(-13), 16, bits(1), bits(1)},
			"the sum is cut toward zero":              {f.power(-12), f.power(-13), 3, bits(1), bits(1)},
			"a negative sum too":                      {f.power(-12) | minus, f.power(-13), 3, bits(-1), bits(-1)},
			"C is aligned like a product":             {threeHalves, threeHalves, 1, bits(-0x1p-26), bits(2.25)},
			"a product of 2 or more keeps a bit more": {threeHalves, threeHalves, 1, bits(-0x1p-25), bits(2.25 - 0x1p-22)},
			"an infinity stays":                       {infinite | minus, one, 2, bits(5), infinity | minusZero},
			"zero times infinity":                     {infinite, 0, 1, 0, nan},
			"opposite infinities":                     {infinite | minus, one, 1, infinity, nan},
		} {
			t.Run(f.name+"/"+name, func(t *testing.T) {
				var p product
				for k := range test.count {
					p.a[9][k], p.b[3][k], p.c[9][3] = test.a, test.b, test.c
				}
				if got := f.multiply(t, []product{p})[0][9][3]; got != test.want {
					t.Errorf("got %#x, want %#x", got, test.want)
				}
			})
		}
	}
}

func TestPTXTensorCoresMatchTheModel(t *testing.T) {
	for _, f := range halfFormats {
		// The exponents of A and B, and of C, lie within `spread` above these.
		for _, scale := range []struct{ factors, c, spread int }{{-2, -2, 4}, {-12, -20, 24}, {-f.bias, -30, 6}, {-f.bias/2 - 8, -127, 12}, {f.bias/2 - 3, 20, 4}} {
			t.Run(fmt.Sprint(f.name, scale), func(t *testing.T) {
				random := rand.New(rand.NewPCG(1, 2))
				draw := func(width, fractionBits, lowestField int) uint32 {
					if random.IntN(8) == 0 {
						return 0
					}
					return random.Uint32N(2)<<(width-1) | uint32(lowestField+random.IntN(scale.spread))<<fractionBits | random.Uint32N(1<<fractionBits)
				}
				products := make([]product, 16)
				for i := range len(products) * 256 {
					p, row, k := &products[i/256], i/16%16, i%16
					p.a[row][k], p.b[row%8][k] = uint16(draw(16, f.fractionBits, scale.factors+f.bias)), uint16(draw(16, f.fractionBits, scale.factors+f.bias))
					p.c[row][k%8] = draw(32, 23, scale.c+127)
				}
				wrong := 0
				for i, sums := range f.multiply(t, products) {
					for j := range 128 {
						a, b, c := products[i].a[j/8], products[i].b[j%8], products[i].c[j/8][j%8]
						if got, want := sums[j/8][j%8], f.dot(a, b, c); got != want {
							wrong++
							if wrong == 1 {
								t.Errorf("%x times %x plus %#x: got %#x, want %#x", a, b, c, got, want)
							}
						}
					}
				}
				if wrong > 0 {
					t.Errorf("%d of %d sums differ", wrong, 128*len(products))
				}
			})
		}
	}
}
