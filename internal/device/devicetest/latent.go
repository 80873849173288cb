package devicetest

import (
	"fmt"
	"math"
	"slices"

	"github.com/baton-serving/baton/internal/device"
)

// A latentAttention is a latent layer's attention on the device. Its kvHeads is not used.
type latentAttention struct {
	attention
	latent int
}

func plainLatent(heads, latent, rotated int) latentAttention {
	return latentAttention{plain(attentionShape{heads: heads, headSize: latent + rotated}), latent}
}

func (a latentAttention) kvLayer() device.KVLayer {
	return device.KVLayer{Heads: 1, HeadSize: a.headSize, Latent: a.latent}
}

func (a latentAttention) cache(blocks, blockSize int) device.KVShape {
	return device.KVShape{Layers: []device.KVLayer{a.kvLayer()}, Blocks: blocks, BlockSize: blockSize, Float8: a.float8}
}

// apply takes a whole sequence. It leaves the keys as the cache holds them.
func (a latentAttention) apply(queries, keys []float64) (out []float64) {
	for position := range len(keys) / a.headSize {
		key := keys[position*a.headSize:][:a.headSize]
		a.rotate(key[a.latent:], position)
		if a.float8 {
			roundToFloat8(key, factor(a.KeyScale))
		}
		for query := range slices.Chunk(queries[position*a.queryWidth():][:a.queryWidth()], a.headSize) {
			a.rotate(query[a.latent:], position)
			sum, total := make([]float64, a.latent), 0.0
			for seen := range slices.Chunk(keys[:(position+1)*a.headSize], a.headSize) {
				weight := math.Exp(float64(a.Scale) * dot(query, seen))
				total += weight
				addTo(sum, seen, weight)
			}
			for _, x := range sum {
				out = append(out, x/total)
			}
		}
	}
	return out
}

// attendLatent runs the tokens of one sequence from start to end through a layer. The queries and keys start at position 0.
func (f *fixture) attendLatent(kv device.KVCache, a latentAttention, blocks []device.BlockID, start, end int, queries, keys []float32) []float32 {
	f.Helper()
	f.queue.Begin(kv, []device.Sequence{{Tokens: make([]int32, end-start), Start: start, Blocks: blocks}})
	in, out := f.filled(queries[start*a.queryWidth():end*a.queryWidth()], a.queryWidth()), f.buffer(end-start, a.heads*a.latent)
	f.queue.StoreLatent(in, f.filled(keys[start*a.headSize:end*a.headSize], a.headSize), a.Attention)
	f.queue.Attend(out, in, a.Attention)
	return f.read(out, end-start)
}

func testLatentAttention(f *fixture) {
	for _, c := range []struct {
		heads, latent, rotated, blockSize int
		// ends are those of the steps.
		ends          []int
		turns, float8 bool
		options       device.Attention
	}{
		{heads: 1, latent: 5, rotated: 2, blockSize: 8, ends: []int{1, 2, 32}},
		{heads: 3, latent: 40, rotated: 6, blockSize: 16, ends: []int{17, 18, 33}, turns: true, options: device.Attention{Rotary: device.Rotary{Magnitude: 1.25}}},
		{heads: 7, latent: 16, rotated: 16, blockSize: 32, ends: []int{25, 26}, turns: true},
		{heads: 70, latent: 8, rotated: 8, blockSize: 64, ends: []int{3, 4}},
		{heads: 2, latent: 8, rotated: 8, blockSize: 128, ends: []int{187, 199, 200}},
		{heads: 16, latent: 512, rotated: 64, blockSize: 16, ends: []int{5, 6}, turns: true, options: device.Attention{Scale: 0.0625}},
		{heads: 4, latent: 32, rotated: 16, blockSize: 16, ends: []int{20, 21}, float8: true},
		{heads: 2, latent: 18, rotated: 4, blockSize: 8, ends: []int{21, 22}, float8: true, options: device.Attention{KeyScale: 0x1p-9}},
	} {
		a := plainLatent(c.heads, c.latent, c.rotated)
		a.Rotary, a.KeyScale, a.float8 = c.options.Rotary, c.options.KeyScale, c.float8
		if c.options.Scale != 0 {
			a.Scale = c.options.Scale
		}
		tolerance := f.tolerance
		if c.turns {
			tolerance += f.turn(&a.attention, c.rotated/2)
		}
		length := slices.Max(c.ends)
		blocks := f.shuffledBlocks(length/c.blockSize + 2)
		kv, queries, keys := f.cache(a.cache(len(blocks), c.blockSize)), f.exact(length*a.queryWidth()), f.exact(length*a.headSize)

		var got []float32
		start := 0
		for _, end := range c.ends {
			got, start = append(got, f.attendLatent(kv, a, blocks, start, end, queries, keys)...), end
		}
		f.near(fmt.Sprintf("%+v", c), got, a.apply(widen(queries), widen(keys)), tolerance)
	}
}

// Blocks have the keys slot after slot and then zeros, and a sequence goes on from them in another pool.
func testLatentBlocks(f *fixture) {
	const prompt = 21
	for _, blockSize := range []int{8, 32} {
		a := plainLatent(2, 10, 4)
		a.float8 = blockSize == 8
		here, there := []device.BlockID{3, 0, 2}, []device.BlockID{4, 1, 3}
		from, to := f.cache(a.cache(4, blockSize)), f.cache(a.cache(5, blockSize))
		queries, keys := f.exact((prompt+1)*a.queryWidth()), f.exact((prompt+1)*a.headSize)
		f.attendLatent(from, a, here, 0, prompt, queries, keys)

		data, want := f.readBlocks(from, 0, here, prompt), make([]float64, len(here)*blockSize*a.headSize)
		a.apply(widen(queries), want[:copy(want, widen(keys[:prompt*a.headSize]))])
		f.near("the blocks", from.Layout().Stored().Decode(data), want, 0)
		f.check(to.WriteBlocks(0, there, data))
		f.identical("the next token", f.attendLatent(to, a, there, prompt, prompt+1, queries, keys), f.attendLatent(from, a, here, prompt, prompt+1, queries, keys))
	}
}

func testLatentCausality(f *fixture) {
	const rows = 10
	a := plainLatent(2, 16, 8)
	kv, queries, keys := f.cache(a.cache(1, 16)), f.exact(rows*a.queryWidth()), f.exact(rows*a.headSize)
	want := f.attendLatent(kv, a, firstBlocks(1), 0, rows, queries, keys)
	for i := (rows - 1) * a.headSize; i < len(keys); i++ {
		keys[i] = float32(math.Inf(1))
	}
	earlier := (rows - 1) * a.heads * a.latent
	f.identical("earlier rows", f.attendLatent(kv, a, firstBlocks(1), 0, rows, queries, keys)[:earlier], want[:earlier])
}

func (f *fixture) randomHeads(heads, outputs, inputs int) linear {
	return f.randomLinear(device.MatrixShape{Experts: heads, Rows: outputs, Columns: inputs, Split: device.Split{Kind: device.ByExperts}}, false)
}

func testLinearHeads(f *fixture) {
	for _, c := range []struct{ rows, heads, outputs, inputs, kept int }{
		{1, 1, 1, 1, 0}, {7, 3, 40, 10, 6}, {100, 2, 9, 70, 0}, {13, 5, 70, 16, 3}, {2, 2, 512, 128, 64}, {1, 2, 128, 512, 0},
	} {
		f.beginRows(c.rows)
		l, x := f.randomHeads(c.heads, c.outputs, c.inputs), f.exact(c.rows*c.heads*(c.inputs+c.kept))
		out := f.buffer(c.rows, c.heads*(c.outputs+c.kept))
		f.queue.LinearHeads(out, f.filled(x, len(x)/c.rows), device.HeadLinear{Weight: l.Weight, Kept: c.kept})
		var want []float64
		for i, head := range slices.Collect(slices.Chunk(widen(x), c.inputs+c.kept)) {
			want = append(append(want, l.apply(i%c.heads, head[:c.inputs])...), head[c.inputs:]...)
		}
		f.near(fmt.Sprintf("%+v", c), f.read(out, c.rows), want, f.tolerance)
	}
}

func testBadLatentSteps(f *fixture) {
	q, a := f.queue, plainLatent(2, 8, 4)
	kv := f.cache(device.KVShape{Layers: []device.KVLayer{a.kvLayer(), {Heads: 1, HeadSize: 8}}, Blocks: 2, BlockSize: 8})
	queries, key, out := f.buffer(1, 24), f.buffer(1, 12), f.buffer(1, 16)
	heads := device.HeadLinear{Weight: f.randomHeads(2, 8, 4).Weight, Kept: 4}
	f.eachFails(func() { q.Begin(kv, []device.Sequence{{Tokens: []int32{0}, Blocks: firstBlocks(2)}}) }, func() { q.LinearHeads(queries, out, heads) }, map[string]func(){
		"keys and values for a latent layer": func() { q.StoreKV(queries, a.Attention) },
		"a latent for another layer":         func() { q.StoreLatent(queries, f.buffer(1, 8), device.Attention{Layer: 1, Scale: 1}) },
		"a key of another width":             func() { q.StoreLatent(queries, out, a.Attention) },
		"part of a query":                    func() { q.StoreLatent(out, key, a.Attention) },
		"too few frequencies": func() {
			q.StoreLatent(queries, key, device.Attention{Scale: 1, Rotary: device.Rotary{Frequencies: f.vector(f.exact(1))}})
		},
		"a soft cap":                   func() { q.Attend(out, queries, device.Attention{Scale: 1, SoftCap: 1}) },
		"outputs as wide as queries":   func() { q.Attend(f.buffer(1, 24), queries, a.Attention) },
		"heads of another width":       func() { q.LinearHeads(queries, key, heads) },
		"one matrix for all the heads": func() { q.LinearHeads(queries, out, device.HeadLinear{Weight: f.matrix(f.exact(24*16), 16, false)}) },
	})
}

// useLatent replaces the network's attention by a latent one, with its products of heads.
func (n *network) useLatent(noise func(int) []float32) {
	const plainSize = 10
	heads, latent, rotated, width := 1+n.random.IntN(7), 9+n.random.IntN(40), 2+2*n.random.IntN(6), n.x.Width()
	a := plainLatent(heads, latent, rotated)
	a.Rotary.Frequencies = n.vector(noise(rotated / 2))
	toQueries := device.Linear{Weight: n.matrix(noise(heads*(plainSize+rotated)*width), width, false)}
	toKey, toResidual := device.Linear{Weight: n.matrix(noise(a.headSize*width), width, false)}, device.Linear{Weight: n.matrix(noise(width*heads*plainSize), heads*plainSize, false)}
	absorb, expand := device.HeadLinear{Weight: n.randomHeads(heads, latent, plainSize).Weight, Kept: rotated}, device.HeadLinear{Weight: n.randomHeads(heads, plainSize, latent).Weight}
	queries, absorbed, key := n.buffer(networkRows, heads*(plainSize+rotated)), n.buffer(networkRows, a.queryWidth()), n.buffer(networkRows, a.headSize)
	sums, values := n.buffer(networkRows, heads*latent), n.buffer(networkRows, heads*plainSize)
	n.kvLayer, n.addAttention = a.kvLayer(), func() {
		q := n.queue
		q.Linear(queries, n.normed, toQueries)
		q.LinearHeads(absorbed, queries, absorb)
		q.Linear(key, n.normed, toKey)
		q.StoreLatent(absorbed, key, a.Attention)
		q.Attend(sums, absorbed, a.Attention)
		q.LinearHeads(values, sums, expand)
		q.AddLinear(n.x, values, toResidual)
	}
}
