package cuda

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/nvidia/driver"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/sampler"
	"github.com/baton-serving/baton/internal/testkit/standin"
	"github.com/baton-serving/baton/kvconnector"
)

// A layerShape is the layers of a model like Llama. There are enough of them that
// no matrix is still in the L2 cache when its turn comes again.
type layerShape struct {
	name                                           string
	layers, hidden, mlp, heads, keyHeads, headSize int
	vocabulary                                     int
	traits
}

// traits are what sets a model's layers apart from Llama's.
type traits struct {
	// With experts, only they are quantized, and mlp is the size of one.
	quantization    device.Quantization
	experts, chosen int
	window          int
	fp8KV           bool
}

var llama8B = layerShape{"llama-3.1-8b", 8, 4096, 14336, 32, 8, 128, 128256, traits{}}

// A stepShape is sequences that each add tokens to so many cached ones.
type stepShape struct {
	name                      string
	sequences, cached, tokens int
}

func rooflineShapes() ([]layerShape, []stepShape) {
	if !standin.Real() {
		return []layerShape{
			{"small", 1, 64, 128, 2, 1, 32, 256, traits{}},
			{"small-moe", 1, 64, 64, 2, 1, 32, 256, traits{quantization: mxfp4, experts: 4, chosen: 2, window: 8, fp8KV: true}},
		}, []stepShape{{"batch-1", 1, 31, 1}, {"prefill", 1, 0, 32}}
	}
	return []layerShape{
			llama8B, {"llama-3.2-1b", 16, 2048, 8192, 32, 8, 64, 128256, traits{}},
			{"qwen3-30b-a3b-fp8", 8, 2048, 768, 32, 4, 128, 0, traits{quantization: fp8Blocks, experts: 128, chosen: 8, fp8KV: true}},
			{"gpt-oss-20b", 4, 2880, 2880, 64, 8, 64, 0, traits{quantization: mxfp4, experts: 32, chosen: 4, window: 128}},
			{"gemma-3-12b-int4", 8, 3840, 15360, 16, 8, 256, 0, traits{quantization: int4, window: 1024}},
		},
		[]stepShape{{"batch-1", 1, 1023, 1}, {"batch-64", 64, 1023, 1}, {"prefill", 1, 0, 2048}, {"turn-after-32k", 1, 32768, 64}}
}

// A cost is the least that an operation must move and compute.
type cost struct{ bytes, flops float64 }

// roofline is the time that the cost takes at the measured ceilings of an H100.
func (c cost) roofline() float64 { return max(c.bytes/3.0e12, c.flops/798e12) }

type operation struct {
	name string
	cost cost
	note func(layer int)
}

// A layerStack has what a model's layers compute with, full of random values:
// zeros take less power, and so run faster than real data would.
type layerStack struct {
	*bench
	layerShape
	q                               *queue
	kv                              device.KVCache
	blocks                          []device.BlockID
	states                          [][]device.BlockID
	qkvs, outs, ups, downs          []device.Linear
	mixtures                        []device.Experts
	norm                            device.Norm
	frequencies                     device.Vector
	x, normed, qkv, attended, inner device.Buffer
}

func newLayerStack(t testing.TB, g *gpu, shape layerShape, steps []stepShape) *layerStack {
	s := &layerStack{bench: newBench(t, g, device.BFloat16), layerShape: shape}
	rows := s.makeCache(device.KVLayer{Heads: s.keyHeads, HeadSize: s.headSize, Window: s.window}, steps)

	queries, all := s.heads*s.headSize, (s.heads+2*s.keyHeads)*s.headSize
	dense := s.quantization
	if s.experts > 0 {
		dense = device.Quantization{}
	}
	for range s.layers {
		s.qkvs = append(s.qkvs, s.linear(device.MatrixShape{Rows: all, Columns: s.hidden, Quantization: dense}))
		s.outs = append(s.outs, s.linear(device.MatrixShape{Rows: s.hidden, Columns: queries, Quantization: dense}))
		up := s.linear(device.MatrixShape{Rows: 2 * s.mlp, Columns: s.hidden, Gated: true, Experts: s.experts, Quantization: s.quantization})
		down := s.linear(device.MatrixShape{Rows: s.hidden, Columns: s.mlp, Experts: s.experts, Quantization: s.quantization})
		s.ups, s.downs = append(s.ups, up), append(s.downs, down)
		if s.experts > 0 {
			router := device.Router{Logits: s.linear(device.MatrixShape{Rows: s.experts, Columns: s.hidden}), Chosen: s.chosen, Normalize: true}
			s.mixtures = append(s.mixtures, device.Experts{Router: router, Up: up, Down: down})
		}
	}
	s.norm = device.Norm{Weight: keep[device.Vector](t)(g.NewVector(slices.Repeat([]float32{1}, s.hidden))), Epsilon: 1e-5}
	s.frequencies = keep[device.Vector](t)(g.NewVector(s.values(s.headSize/2, 1)))
	s.makeBuffers(rows, map[*device.Buffer]int{&s.x: s.hidden, &s.normed: s.hidden, &s.qkv: all, &s.attended: queries, &s.inner: s.mlp})
	s.reserve(rows)
	return s
}

// makeCache makes room for each of the steps, and returns the most rows that one has.
func (s *layerStack) makeCache(layer device.KVLayer, steps []stepShape) int {
	const blockSize = 16
	s.q = s.queue.(*queue)
	rows, blocks := 0, 0
	for _, step := range steps {
		rows, blocks = max(rows, step.sequences*step.tokens), max(blocks, step.sequences*divideUp(step.cached+step.tokens, blockSize))
	}
	s.kv = s.cacheOf(device.KVShape{Layers: slices.Repeat([]device.KVLayer{layer}, s.layers), DType: s.dtype, Float8: s.fp8KV}, blocks, blockSize)
	s.randomize(s.kv.(*kvCache).pool, 1)
	s.blocks = s.shuffledBlocks(blocks)
	return rows
}

func (s *layerStack) makeBuffers(rows int, widths map[*device.Buffer]int) {
	for b, width := range widths {
		*b = s.buffer(rows, width)
		s.randomize((*b).(*buffer).allocation, 1)
	}
}

func (s *layerStack) reserve(rows int) {
	check(s, s.q.Reserve(device.Workload{
		Rows: rows, LogitRows: 1, Length: 1, Heads: s.heads, KV: s.kv.Layout().KVShape, Experts: s.mixtures,
		Weights: []device.Matrix{s.qkvs[0].Weight, s.outs[0].Weight, s.ups[0].Weight, s.downs[0].Weight},
	}))
}

func (s *layerStack) attention(layer int) device.Attention {
	return device.Attention{Layer: layer, Scale: float32(1 / math.Sqrt(float64(s.headSize))), Rotary: device.Rotary{Frequencies: s.frequencies}}
}

func (s *layerStack) linear(shape device.MatrixShape) device.Linear {
	shape.DType = s.dtype
	m, deviation := keep[device.Matrix](s)(s.NewMatrix(shape)).(*matrix), 1/math.Sqrt(float64(shape.Columns))
	s.randomize(m.allocation, deviation)
	if shape.Prequantized() {
		// Any bits are codes, and serve as factors. Scales are stored near the top of their format.
		s.randomize(&allocation{gpu: m.gpu, base: m.scales, size: int64(m.factors - m.scales)}, 0x1p120)
	}
	if shape.Gated {
		return device.Linear{Weight: m, Activation: device.SiLU}
	}
	return device.Linear{Weight: m}
}

// randomize sends a few normal values, and repeats them on the device.
func (s *layerStack) randomize(a *allocation, deviation float64) {
	values := make([]uint16, min(a.size/halfBytes, 100_003))
	for i := range values {
		values[i] = uint16(math.Float32bits(float32(s.random.NormFloat64()*deviation)) >> 16)
	}
	check(s, a.gpu.staging.upload(a.base, bytesOf(values)))
	for done := int64(len(values) * halfBytes); done < a.size; done *= 2 {
		check(s, s.q.stream.Copy(driver.Pointer(a.base+address(done)), driver.Pointer(a.base), min(done, a.size-done)))
	}
	check(s, await(s.q.stream))
}

// moved is the cost of reading or writing the step's rows of some buffers.
func (step stepShape) moved(buffers ...device.Buffer) (c cost) {
	for _, b := range buffers {
		c.bytes += float64(step.sequences * step.tokens * b.Width() * halfBytes)
	}
	return c
}

func (s *layerStack) attentionCost(step stepShape) cost {
	layer, seen := s.kv.Layout().Layers[0], 0
	for position := step.cached; position < step.cached+step.tokens; position++ {
		seen += position + 1 - layer.FirstSeen(position)
	}
	keys, widths := step.cached+step.tokens-layer.FirstSeen(step.cached), s.heads*(layer.HeadSize+layer.ValueSize())
	return cost{
		bytes: float64(step.sequences * (keys*layer.Heads*layer.HeadValues()*s.kv.Layout().Stored().Size() + step.tokens*widths*halfBytes)),
		flops: float64(2 * step.sequences * seen * widths),
	}
}

// operations lists a layer's, and then the whole layer.
func (s *layerStack) operations(step stepShape) []operation {
	q, rows, moved := s.q, float64(step.sequences*step.tokens), step.moved
	product := func(name string, apply func(out, x device.Buffer, layer device.Linear), out, x device.Buffer, layers []device.Linear) operation {
		shape := layers[0].Weight.Shape()
		return operation{name, cost{float64(shape.Bytes()) + moved(out, x).bytes, 2 * rows * float64(shape.Rows*shape.Columns)}, func(i int) { apply(out, x, layers[i]) }}
	}
	norm := operation{"norm", moved(s.x, s.normed), func(int) { q.Norm(s.normed, s.x, s.norm) }}
	each := []operation{
		norm,
		product("qkv", q.Linear, s.qkv, s.normed, s.qkvs),
		{"store-kv", moved(s.qkv, s.qkv), func(i int) { q.StoreKV(s.qkv, s.attention(i)) }},
		{"attention", s.attentionCost(step), func(i int) { q.Attend(s.attended, s.qkv, s.attention(i)) }},
		product("attention-out", q.AddLinear, s.x, s.attended, s.outs),
	}
	if s.experts == 0 {
		each = append(each, product("gate-up", q.Linear, s.inner, s.normed, s.ups), product("down", q.AddLinear, s.x, s.inner, s.downs))
	} else {
		// Random rows are expected to choose this share of the experts.
		share := 1 - math.Pow(1-float64(s.chosen)/float64(s.experts), rows)
		weightBytes := float64(s.ups[0].Weight.Shape().Bytes() + s.downs[0].Weight.Shape().Bytes())
		experts := cost{share*weightBytes + moved(s.x, s.normed).bytes, 6 * rows * float64(s.chosen*s.hidden*s.mlp)}
		each = append(each, operation{"experts", experts, func(i int) { q.AddExperts(s.x, s.normed, s.normed, s.mixtures[i]) }})
	}
	inOrder := slices.Insert(slices.Clone(each), 5, norm)
	whole := operation{name: "whole-layer", note: func(i int) {
		for _, op := range inOrder {
			op.note(i)
		}
	}}
	for _, op := range inOrder {
		whole.cost = cost{whole.cost.bytes + op.cost.bytes, whole.cost.flops + op.cost.flops}
	}
	return append(each, whole)
}

// capture returns a graph of an operation on every layer.
func (s *layerStack) capture(step stepShape, op operation) *driver.Graph {
	sequences, each := make([]device.Sequence, step.sequences), len(s.blocks)/step.sequences
	for i := range sequences {
		sequences[i] = device.Sequence{Tokens: make([]int32, step.tokens), Start: step.cached, Blocks: s.blocks[i*each:][:each]}
		if s.states != nil {
			sequences[i].State, sequences[i].Saves = s.states[i], []device.StateSave{{Tokens: step.cached + step.tokens, Blocks: s.states[i]}}
		}
	}
	s.q.Begin(s.kv, sequences)
	for i := range s.layers {
		op.note(i)
	}
	check(s, s.q.Err)
	graph, err := s.q.stream.Capture(func() error { return enqueueAll(s.q.stream, s.q.noted) })
	check(s, err)
	s.q.noted = s.q.noted[:0]
	return graph
}

// time returns the device's seconds for one layer's operation: the mean of about
// `length` of replays, after as many again to settle the clocks.
func (s *layerStack) time(step stepShape, op operation, length time.Duration) float64 {
	graph := s.capture(step, op)
	defer graph.Close()
	start, end := keep[*driver.Event](s)(s.q.gpu.context.NewTimingEvent()), keep[*driver.Event](s)(s.q.gpu.context.NewTimingEvent())
	replay := func(times int) time.Duration {
		check(s, s.q.stream.Record(start))
		for range times {
			check(s, s.q.stream.LaunchGraph(graph))
		}
		check(s, s.q.stream.Record(end))
		check(s, await(end))
		took, err := end.Since(start)
		check(s, err)
		return took
	}
	times := min(int(length/max(replay(1), time.Microsecond))+1, 500)
	replay(times)
	return replay(times).Seconds() / float64(times*s.layers)
}

func (s *layerStack) report(b *testing.B, name string, c cost, seconds func() float64) {
	b.Run(name, func(b *testing.B) {
		defer func(outer testing.TB) { s.TB = outer }(s.TB)
		s.TB = b
		took := seconds()
		b.ReportMetric(took*1e6, "us")
		b.ReportMetric(c.roofline()/took, "of-roofline")
	})
}

func (s *layerStack) reportEach(b *testing.B, step stepShape, operations []operation) {
	for _, op := range operations {
		s.report(b, step.name+"/"+op.name, op.cost, func() float64 { return s.time(step, op, 40*time.Millisecond) })
	}
}

// shortest times work that cannot be a graph by the host's clock, so a launch and a wait are included.
func shortest(work func()) float64 {
	best := time.Hour
	for range 10 {
		began := time.Now()
		work()
		best = min(best, time.Since(began))
	}
	return best.Seconds()
}

// reportEnds times what a decode step has before and after its layers.
func (s *layerStack) reportEnds(b *testing.B, step stepShape) {
	head, rows := s.linear(device.MatrixShape{Rows: s.vocabulary, Columns: s.hidden}), float64(step.sequences)
	logits, weights := keep[device.Buffer](b)(s.q.NewLogits(step.sequences, s.vocabulary)), float64(s.vocabulary*s.hidden)
	logitBytes := rows * float64(s.vocabulary) * floatBytes
	s.reportEach(b, step, []operation{
		{"embed", cost{bytes: 2 * rows * float64(s.hidden) * halfBytes}, func(int) { s.q.Embed(s.x, head.Weight) }},
		{"output-head", cost{weights*halfBytes + logitBytes, 2 * rows * weights}, func(int) { s.q.Linear(logits, s.normed, head) }},
	})
	greedy, topP := request.DefaultSampling(), request.DefaultSampling()
	greedy.Temperature, topP.TopP = 0, 0.9
	for name, sampling := range map[string]request.Sampling{"sample-greedy": greedy, "sample-top-p": topP} {
		s.report(b, step.name+"/"+name, cost{bytes: logitBytes}, func() float64 {
			return shortest(func() {
				pending, err := s.q.Sample(logits, slices.Repeat([]sampler.Input{{Sampling: sampling}}, step.sequences))
				check(s, err)
				_, err = pending.Wait()
				check(s, err)
			})
		})
	}
}

// reportCopies moves half of the pool's blocks onto the other half.
func (s *layerStack) reportCopies(b *testing.B) {
	copier, move, count := keep[*Copier](b)(NewCopier(0)), wholeBlocks(s.kv.(*kvCache), s.kv.(*kvCache)), len(s.blocks)/2
	bytes := count * move.RunBytes
	move.To.Base += uint64(bytes)
	for name, peer := range map[string]bool{"copy": false, "copy-as-from-a-peer": true} {
		s.report(b, "hand-off/"+name, cost{bytes: float64(2 * s.layers * bytes)}, func() float64 {
			return shortest(func() {
				_, err := copier.Copy(Blocks{Layers: s.layers, Count: count, FromPeer: peer}, move)
				check(s, err)
			})
		})
	}
}

// BenchmarkKernels times each operation of a step against its roofline. An
// operation may take two kernels. Run it with -benchtime 1x.
func BenchmarkKernels(b *testing.B) {
	g := openGPU(b, Options{TransferSMs: kvconnector.DefaultChannels})
	shapes, steps := rooflineShapes()
	for _, shape := range shapes {
		b.Run(shape.name, func(b *testing.B) {
			s := newLayerStack(b, g, shape, steps)
			// What lies outside the layers would only be timed again.
			likeLlama := shape.traits == traits{}
			for _, step := range steps {
				s.reportEach(b, step, s.operations(step))
				if step.tokens == 1 && likeLlama {
					s.reportEnds(b, step)
				}
			}
			if likeLlama {
				s.reportCopies(b)
			}
		})
	}
	benchmarkLatent(b, g, steps)
	benchmarkRecurrent(b, g, steps)
}
