// Package devicetest owns the suite that every [device.Device] must pass. It
// checks each operation against its definition in float64, and knows nothing of
// a device's layouts. All its randomness is seeded.
package devicetest

import (
	"encoding/binary"
	"io"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/baton-serving/baton/internal/device"
)

// Limits says what a device can be held to.
type Limits struct {
	// DTypes are the formats that it supports for weights and KV.
	DTypes []device.DType
	// Tolerance is the error allowed in a result, as a share of 1 + |result|.
	Tolerance float64
	// VariesWithBatch excuses a device from batch invariance.
	VariesWithBatch bool
}

// Run checks dev against the contract of package device.
func Run(t *testing.T, dev device.Device, limits Limits) {
	tests := []namedTest{
		{"Linear", testLinear},
		{"Activations", testActivations},
		{"QuantizedLinear", testQuantizedLinear},
		{"EveryCode", testEveryCode},
		{"Experts", testExperts},
		{"RouterTies", testRouterTies},
		{"Embeddings", testEmbeddings},
		{"Norm", testNorm},
		{"NormHeads", testNormHeads},
		{"Attention", testAttention},
		{"LinearHeads", testLinearHeads},
		{"LatentAttention", testLatentAttention},
		{"LatentBlocks", testLatentBlocks},
		{"LatentCausality", testLatentCausality},
		{"BadLatentStepsFail", testBadLatentSteps},
		{"GroupsOfLayers", testGroups},
		{"Float8Rounding", testFloat8Rounding},
		{"LaterTokensCannotDisturbEarlierOnes", testCausality},
		{"BlocksMoveBetweenCaches", testBlocksMove},
		{"DeadSlotsReadAsZeros", testDeadSlots},
		{"BadCopiesAreRefused", testBadCopies},
		{"KeepLogitRows", testKeepLogitRows},
		{"Notify", testNotify},
		{"BadStepsFail", testBadSteps},
		{"BadAllocationsFail", testBadAllocations},
	}
	runEach(t, dev, limits, tests)
	if !limits.VariesWithBatch {
		t.Run("BatchInvariance", func(t *testing.T) { SameBits(t, dev, dev, limits.DTypes) })
	}
}

type namedTest struct {
	name string
	run  func(*fixture)
}

func runEach(t *testing.T, dev device.Device, limits Limits, tests []namedTest) {
	for _, dtype := range limits.DTypes {
		for _, test := range tests {
			t.Run(dtype.String()+"/"+test.name, func(t *testing.T) {
				f := newFixture(t, dev, dtype, 0)
				f.tolerance = limits.Tolerance
				test.run(f)
			})
		}
	}
}

// A fixture makes operands on a device, and closes them when the test ends.
type fixture struct {
	*testing.T
	device    device.Device
	queue     device.Queue
	dtype     device.DType
	tolerance float64
	random    *rand.Rand
	lastRead  Origin
}

func newFixture(t *testing.T, dev device.Device, dtype device.DType, seed uint64) *fixture {
	f := &fixture{T: t, device: dev, dtype: dtype, random: rand.New(rand.NewPCG(seed, 0))}
	var err error
	f.queue, err = dev.NewQueue()
	f.keep(f.queue, err)
	return f
}

func (f *fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) keep(handle io.Closer, err error) {
	f.Helper()
	f.check(err)
	f.Cleanup(func() { f.check(handle.Close()) })
}

// exact returns random values in [-1, 1] that every format holds exactly.
func (f *fixture) exact(n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(f.random.IntN(257)-128) / 128
	}
	return values
}

func float32Bytes(values []float32) []byte {
	data := make([]byte, 0, 4*len(values))
	for _, x := range values {
		data = binary.LittleEndian.AppendUint32(data, math.Float32bits(x))
	}
	return data
}

func (f *fixture) emptyMatrix(shape device.MatrixShape) device.Matrix {
	shape.DType = f.dtype
	m, err := f.device.NewMatrix(shape)
	f.keep(m, err)
	return m
}

func (f *fixture) matrix(values []float32, columns int, gated bool) device.Matrix {
	m := f.emptyMatrix(device.MatrixShape{Rows: len(values) / columns, Columns: columns, Gated: gated})
	f.check(m.WriteRows(0, float32Bytes(values), device.Float32))
	return m
}

// vector returns nil for no values.
func (f *fixture) vector(values []float32) device.Vector {
	if values == nil {
		return nil
	}
	v, err := f.device.NewVector(values)
	f.keep(v, err)
	return v
}

func (f *fixture) buffer(rows, width int) device.Buffer {
	b, err := f.device.NewBuffer(rows, width)
	f.keep(b, err)
	return b
}

// filled makes a buffer that holds values, one row for each row of the step.
func (f *fixture) filled(values []float32, width int) device.Buffer {
	b := f.buffer(len(values)/width, width)
	f.queue.Write(b, values)
	return b
}

func (f *fixture) read(b device.Buffer, rows int) []float32 {
	f.Helper()
	values := make([]float32, rows*b.Width())
	f.check(f.queue.Read(values, b))
	f.lastRead = OriginOf(f.queue, b)
	return values
}

// cache makes a cache that is full of NaN, which no result may show.
func (f *fixture) cache(shape device.KVShape) device.KVCache {
	shape.DType = f.dtype
	kv, err := f.device.NewKVCache(shape)
	f.keep(kv, err)
	poison := make([]byte, shape.Blocks*kv.Layout().PageBytes)
	poison[0] = 0xff
	for n := 1; n < len(poison); n *= 2 {
		copy(poison[n:], poison[:n])
	}
	for page := range kv.Layout().Pages {
		f.check(kv.WriteBlocks(page, firstBlocks(shape.Blocks), poison))
	}
	return kv
}

func (f *fixture) readBlocks(kv device.KVCache, page int, blocks []device.BlockID, tokens int) []byte {
	f.Helper()
	data := make([]byte, len(blocks)*kv.Layout().PageBytes)
	f.check(kv.ReadBlocks(page, blocks, tokens, data))
	return data
}

func firstBlocks(n int) []device.BlockID {
	blocks := make([]device.BlockID, n)
	for i := range blocks {
		blocks[i] = device.BlockID(i)
	}
	return blocks
}

func (f *fixture) shuffledBlocks(n int) []device.BlockID {
	blocks := firstBlocks(n)
	f.random.Shuffle(n, func(i, j int) { blocks[i], blocks[j] = blocks[j], blocks[i] })
	return blocks
}

// begin starts a step for operations that do not use the cache.
func (f *fixture) begin(sequences ...device.Sequence) {
	const blocks = 4
	for i := range sequences {
		sequences[i].Blocks = firstBlocks(blocks)
	}
	f.queue.Begin(f.cache(device.KVShape{Layers: device.FullLayers(1, 1, 8), Blocks: blocks, BlockSize: 128}), sequences)
}

func (f *fixture) beginRows(rows int) { f.begin(device.Sequence{Tokens: make([]int32, rows)}) }

// near and identical take got to be the last thing that was read.
func (f *fixture) near(what string, got []float32, want []float64, tolerance float64) {
	f.Helper()
	agree := func(got float32, want float64) bool { return Near(float64(got), want, tolerance) }
	if err := Compare(f.lastRead, got, want, agree); err != nil {
		f.Fatalf("%s: %v", what, err)
	}
}

func (f *fixture) identical(what string, got, want []float32) {
	f.Helper()
	agree := func(got, want float32) bool { return got == want && math.Float32bits(got) == math.Float32bits(want) }
	if err := Compare(f.lastRead, got, want, agree); err != nil {
		f.Fatalf("%s: %v", what, err)
	}
}
