package devicetest

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/baton-serving/baton/internal/device"
)

// SameBits checks that dev, given sequences cut into random chunks and batches
// over randomly placed blocks of a random size, computes the very outputs and KV
// that reference does when it takes each sequence alone and whole. The two may
// be one device, or any two with equal numerics.
func SameBits(t *testing.T, reference, dev device.Device, dtypes []device.DType) {
	const seeds, sequences, longest = firstLatentSeed + 3, 4, 70
	for seed := range uint64(seeds) {
		dtype := dtypes[seed%uint64(len(dtypes))]
		t.Run(fmt.Sprintf("%s/seed %d", dtype, seed), func(t *testing.T) {
			alone, together := newNetwork(newFixture(t, reference, dtype, seed), seed), newNetwork(newFixture(t, dev, dtype, seed), seed)
			f := together.fixture
			blockSize := 8 << (seed % 5)
			blocksEach := longest/blockSize + 1
			pool := f.shuffledBlocks(sequences * blocksEach)
			kv := together.newCache(len(pool), blockSize)
			whole := make([]device.Sequence, sequences)
			for i := range whole {
				whole[i].Blocks = pool[i*blocksEach:][:blocksEach]
				for range 1 + f.random.IntN(longest) {
					whole[i].Tokens = append(whole[i].Tokens, f.random.Int32N(networkVocab))
				}
			}

			for i, got := range together.runInChunks(kv, whole) {
				tokens := whole[i].Tokens
				want, _ := alone.runAlone(tokens, 16)
				f.identical(fmt.Sprint("sequence ", i), got, want)
				// Blocks can only be compared at one size.
				if _, wantKV := alone.runAlone(tokens, blockSize); !bytes.HasPrefix(f.readBlocks(kv, 0, whole[i].Blocks, len(tokens)), wantKV) {
					t.Errorf("sequence %d: the KV differs", i)
				}
			}
		})
	}
}

const networkVocab, networkRows = 50, 300

// Networks from this seed on have latent attention.
const firstLatentSeed = 6

// A network uses every operation once, with sizes and weights from its seed.
type network struct {
	*fixture
	shape                           attentionShape
	table                           device.Matrix
	norm                            device.Norm
	headNorm                        device.HeadNorm
	attention                       attention
	experts                         device.Experts
	toQKV, toResidual, up, down     device.Linear
	x, normed, qkv, attended, inner device.Buffer

	kvLayer      device.KVLayer
	addAttention func()
}

func newNetwork(f *fixture, seed uint64) *network {
	between := func(low, high int) int { return low + f.random.IntN(high-low+1) }
	// Full mantissas, so that any change in the order of a sum shows.
	noise := func(n int) []float32 {
		values := make([]float32, n)
		for i := range values {
			values[i] = float32(f.random.NormFloat64() / 4)
		}
		return values
	}
	width, inner, kvHeads := 2*between(9, 20), 2*between(9, 35), between(1, 2)
	shape := attentionShape{kvHeads * between(1, 3), kvHeads, 2 * between(3, 20)}
	a := plain(shape)
	a.Rotary.Frequencies, a.window, a.float8 = f.vector(noise(shape.headSize/2)), []int{0, 7, 0, 33}[seed%4], seed%3 == 2
	if seed%2 == 1 {
		a.Sinks, a.SoftCap = f.vector(noise(shape.heads)), 2
	}
	mixture := expertsCase{width: width, inner: inner, experts: 6, router: device.Router{Chosen: 3, Sigmoid: seed%2 == 0, Normalize: true}}
	var quantization device.Quantization
	if seed < uint64(len(quantizations)) {
		mixture.quantization, quantization = quantizations[seed][0], quantizations[(seed+1)%3][1]
	}
	down := f.randomLinear(device.MatrixShape{Rows: width, Columns: inner, Quantization: quantization}, false).Linear
	down.Scale = 0.3
	n := &network{
		fixture: f, shape: shape,
		table:      f.matrix(noise(100*width), width, false),
		norm:       device.Norm{Centered: between(0, 1) == 1, Weight: f.vector(noise(width)), Bias: f.vector(noise(width)), Epsilon: 1e-5},
		headNorm:   device.HeadNorm{HeadSize: shape.headSize, Weight: f.vector(noise(shape.queryWidth())), Epsilon: 1e-5},
		attention:  a,
		experts:    f.randomExperts(mixture).Experts,
		toQKV:      device.Linear{Weight: f.matrix(noise(shape.qkvWidth()*width), width, false), Bias: f.vector(noise(shape.qkvWidth()))},
		toResidual: device.Linear{Weight: f.matrix(noise(width*shape.queryWidth()), shape.queryWidth(), false), Activation: device.GELUTanh},
		up:         device.Linear{Weight: f.matrix(noise(2*inner*width), width, true), Activation: device.SiLU},
		down:       down,
		x:          f.buffer(networkRows, width),
		normed:     f.buffer(networkRows, width),
		qkv:        f.buffer(networkRows, shape.qkvWidth()),
		attended:   f.buffer(networkRows, shape.queryWidth()),
		inner:      f.buffer(networkRows, inner),
	}
	n.kvLayer, n.addAttention = a.kvLayer(), n.addPlainAttention
	if seed >= firstLatentSeed {
		n.useLatent(noise)
	}
	return n
}

func (n *network) addPlainAttention() {
	q := n.queue
	q.Linear(n.qkv, n.normed, n.toQKV)
	q.NormHeads(n.qkv, n.headNorm)
	q.StoreKV(n.qkv, n.attention.Attention)
	q.Attend(n.attended, n.qkv, n.attention.Attention)
	q.AddLinear(n.x, n.attended, n.toResidual)
}

func (n *network) newCache(blocks, blockSize int) device.KVCache {
	return n.cache(device.KVShape{Layers: []device.KVLayer{n.kvLayer}, Blocks: blocks, BlockSize: blockSize, Float8: n.attention.float8})
}

func (n *network) step(kv device.KVCache, sequences []device.Sequence) []float32 {
	q, rows := n.queue, 0
	for _, s := range sequences {
		rows += len(s.Tokens)
	}
	q.Begin(kv, sequences)
	q.Embed(n.x, n.table)
	q.AddPositions(n.x, n.table, 1)
	q.Norm(n.normed, n.x, n.norm)
	n.addAttention()
	q.Linear(n.inner, n.x, n.up)
	q.AddLinear(n.x, n.inner, n.down)
	q.Norm(n.normed, n.x, n.norm)
	q.AddExperts(n.x, n.normed, n.normed, n.experts)
	q.Scale(n.x, 0.7)
	q.AddNorm(n.x, n.normed, n.norm)
	return n.read(n.x, rows)
}

func (n *network) runAlone(tokens []int32, blockSize int) (outputs []float32, blocks []byte) {
	table := firstBlocks((len(tokens) + blockSize - 1) / blockSize)
	kv := n.newCache(len(table), blockSize)
	return n.step(kv, []device.Sequence{{Tokens: tokens, Blocks: table}}), n.readBlocks(kv, 0, table, len(tokens))
}

// runInChunks returns the outputs of each sequence.
func (n *network) runInChunks(kv device.KVCache, whole []device.Sequence) [][]float32 {
	outputs, left := make([][]float32, len(whole)), slices.Clone(whole)
	for slices.ContainsFunc(left, func(s device.Sequence) bool { return len(s.Tokens) > 0 }) {
		order, most := n.random.Perm(len(left)), 1<<n.random.IntN(6)
		var batch []device.Sequence
		for _, i := range order {
			chunk := left[i]
			chunk.Tokens = chunk.Tokens[:min(n.random.IntN(most+1), len(chunk.Tokens))]
			left[i].Tokens, left[i].Start = left[i].Tokens[len(chunk.Tokens):], chunk.Start+len(chunk.Tokens)
			chunk.Blocks = inWindows(kv.Layout(), chunk.Blocks, chunk.Start)
			batch = append(batch, chunk)
		}
		result := n.step(kv, batch)
		for j, i := range order {
			size := len(batch[j].Tokens) * n.x.Width()
			outputs[i], result = append(outputs[i], result[:size]...), result[size:]
		}
	}
	return outputs
}
