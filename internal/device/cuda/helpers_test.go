package cuda

import (
	"cmp"
	"io"
	"iter"
	"log/slog"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/device/cpu"
	"github.com/baton-serving/baton/internal/device/devicetest"
	"github.com/baton-serving/baton/internal/testkit/standin"
)

// tolerances are the errors allowed in one operation, as a share of 1 + |result|.
// They are twice the spacing of each format's values near 1.
var tolerances = map[device.DType]float64{device.BFloat16: 0x1p-6, device.Float16: 0x1p-9}

var modes = map[string]Options{"fast": {}, "invariant": {BatchInvariant: true}}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantError fails unless err is one line that holds want.
func wantError(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got error %q, want one line with %q", err, want)
	}
}

// onHardware adds cases that only a real GPU has time for. -short leaves them out, for compute-sanitizer.
func onHardware[T any](always []T, large ...T) []T {
	if standin.Real() && !testing.Short() {
		return append(always, large...)
	}
	return always
}

// inBothFormats pairs each case with each format.
func inBothFormats[T any](cases []T) iter.Seq2[T, device.DType] {
	return func(yield func(T, device.DType) bool) {
		for _, c := range cases {
			if !yield(c, device.BFloat16) || !yield(c, device.Float16) {
				return
			}
		}
	}
}

// sharedGPUs stay open, since opening a real one takes a good part of a second.
var sharedGPUs = map[Options]*gpu{}

// openGPU returns a device that other tests use too, and checks at the end that
// this one freed what it allocated.
func openGPU(t testing.TB, opts Options) *gpu {
	t.Helper()
	g := sharedGPUs[opts]
	if g == nil {
		g = mustOpen(t, opts)
		sharedGPUs[opts] = g
	}
	wantAllocatedAtEnd(t, g, g.allocated.Load())
	return g
}

// openOwnGPU is for tests that change the device or how it opens.
func openOwnGPU(t testing.TB, opts Options) *gpu {
	t.Helper()
	g := mustOpen(t, opts)
	wantAllocatedAtEnd(t, g, 0)
	return keep[*gpu](t)(g, nil)
}

func mustOpen(t testing.TB, opts Options) *gpu {
	t.Helper()
	standin.Use(t)
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	dev, err := Open(opts)
	check(t, err)
	return dev.(*gpu)
}

func wantAllocatedAtEnd(t testing.TB, g *gpu, want int64) {
	t.Cleanup(func() {
		if got := g.allocated.Load(); got != want {
			t.Errorf("%d bytes were not freed", got-want)
		}
	})
}

func openCPU(t testing.TB) device.Device {
	t.Helper()
	dev, err := cpu.Open(cpu.Options{})
	check(t, err)
	t.Cleanup(func() { check(t, dev.Close()) })
	return dev
}

// A bench is a device and a queue, and closes what it makes when the test ends.
// Benches draw the same random values, so that one can be another's reference.
type bench struct {
	testing.TB
	device.Device
	queue    device.Queue
	dtype    device.DType
	random   *rand.Rand
	lastRead devicetest.Origin
}

func newBench(t testing.TB, dev device.Device, dtype device.DType) *bench {
	b := &bench{TB: t, Device: dev, dtype: dtype, random: rand.New(rand.NewPCG(1, 2))}
	b.queue = keep[device.Queue](b)(dev.NewQueue())
	return b
}

// keep returns a function that checks a constructor's results, and closes the handle later.
func keep[T io.Closer](t testing.TB) func(T, error) T {
	return func(handle T, err error) T {
		t.Helper()
		check(t, err)
		t.Cleanup(func() { check(t, handle.Close()) })
		return handle
	}
}

// values returns random multiples of scale/128 within ±scale, which both formats
// hold exactly if scale is a modest power of two.
func (b *bench) values(n int, scale float32) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(int8(b.random.Uint32())) / 128 * scale
	}
	return values
}

// weights returns a random matrix whose products stay near 1. Its rows differ in
// scale by up to 2^8 along their length, so that the order of a sum shows in its bits.
func (b *bench) weights(rows, columns int, gated bool) device.Matrix {
	m := keep[device.Matrix](b)(b.NewMatrix(device.MatrixShape{Rows: rows, Columns: columns, DType: b.dtype, Gated: gated}))
	values := b.values(rows*columns, float32(math.Exp2(2-math.Round(math.Log2(float64(columns))/2))))
	for i := range values {
		values[i] /= float32(int(1) << (i % 9))
	}
	check(b, m.WriteRows(0, bytesOf(values), device.Float32))
	return m
}

func (b *bench) buffer(rows, width int) device.Buffer {
	return keep[device.Buffer](b)(b.NewBuffer(rows, width))
}

func (b *bench) filled(values []float32, width int) device.Buffer {
	buffer := b.buffer(len(values)/width, width)
	b.queue.Write(buffer, values)
	return buffer
}

func (b *bench) read(buffer device.Buffer, rows int) []float32 {
	b.Helper()
	values := make([]float32, rows*buffer.Width())
	check(b, b.queue.Read(values, buffer))
	b.lastRead = devicetest.OriginOf(b.queue, buffer)
	return values
}

func (b *bench) cache(blocks, blockSize, heads, headSize int) device.KVCache {
	return keep[device.KVCache](b)(b.NewKVCache(device.KVShape{
		Layers: 1, Blocks: blocks, BlockSize: blockSize, Heads: heads, HeadSize: headSize, DType: b.dtype,
	}))
}

func (b *bench) shuffledBlocks(n int) []device.BlockID {
	blocks := make([]device.BlockID, n)
	for i, block := range b.random.Perm(n) {
		blocks[i] = device.BlockID(block)
	}
	return blocks
}

// oneSequence returns a cache, and a sequence of rows tokens that fits it.
func (b *bench) oneSequence(rows int) (device.KVCache, []device.Sequence) {
	blocks := make([]device.BlockID, divideUp(rows, 128))
	return b.cache(1, 128, 1, 8), []device.Sequence{{Tokens: make([]int32, rows), Blocks: blocks, LogitRows: rows}}
}

// wantNear takes got to be the last thing that the bench read.
func (b *bench) wantNear(got, want []float32, tolerance float64) {
	b.Helper()
	check(b, devicetest.Compare(b.lastRead, got, want, func(got, want float32) bool {
		return devicetest.Near(float64(got), float64(want), tolerance)
	}))
}
