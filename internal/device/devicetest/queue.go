package devicetest

import (
	"bytes"
	"slices"

	"github.com/baton-serving/baton/internal/device"
)

func testKeepLogitRows(f *fixture) {
	const rows = 26
	shape := attentionShape{2, 1, 8}
	kv, values := f.cache(shape.cache(1, 3, 32)), f.exact(rows*shape.qkvWidth())
	attend := func(logitRows [3]int, kept int) []float32 {
		f.queue.Begin(kv, []device.Sequence{
			{Tokens: make([]int32, 20), Blocks: []device.BlockID{0}, LogitRows: logitRows[0]},
			{Tokens: make([]int32, 2), Blocks: []device.BlockID{1}, LogitRows: logitRows[1]},
			{Tokens: make([]int32, 4), Blocks: []device.BlockID{2}, LogitRows: logitRows[2]},
		})
		qkv, out := f.filled(values, shape.qkvWidth()), f.buffer(rows, shape.queryWidth())
		f.queue.StoreKV(qkv, plain(shape).Attention)
		f.queue.KeepLogitRows(qkv)
		f.queue.Attend(out, qkv, plain(shape).Attention)
		return f.read(out, kept)
	}
	all, width := attend([3]int{20, 2, 4}, rows), shape.queryWidth()
	f.identical("kept rows", attend([3]int{14, 0, 1}, 15), slices.Concat(all[6*width:20*width], all[25*width:]))
	attend([3]int{}, 0) // a step may keep no row at all
}

func testNotify(f *fixture) {
	const layers, rows = 3, 5
	shape := attentionShape{1, 1, 8}
	kv, blocks := f.cache(shape.cache(layers, 1, 8)), firstBlocks(1)
	f.queue.Begin(kv, []device.Sequence{{Tokens: make([]int32, rows), Blocks: blocks}})
	qkv := f.filled(f.exact(rows*shape.qkvWidth()), shape.qkvWidth())

	var order []int
	var seen [layers][]byte
	for layer := range layers {
		f.queue.StoreKV(qkv, device.Attention{Layer: layer, Scale: 1})
		f.queue.Notify(func() {
			order, seen[layer] = append(order, layer), make([]byte, kv.Layout().PageBytes)
			if err := kv.ReadBlocks(layer, blocks, rows, seen[layer]); err != nil {
				f.Error(err)
			}
		})
	}
	f.check(f.queue.Sync())
	if !slices.Equal(order, []int{0, 1, 2}) {
		f.Fatalf("notified in the order %v", order)
	}
	for layer := range layers {
		if !bytes.Equal(seen[layer], f.readBlocks(kv, layer, blocks, rows)) {
			f.Errorf("layer %d was not complete when it was announced", layer)
		}
	}
}

func testBadSteps(f *fixture) {
	q, kv := f.queue, f.cache(attentionShape{1, 1, 8}.cache(1, 2, 8))
	narrow, wide, qkv := f.buffer(2, 4), f.buffer(2, 8), f.buffer(2, 24)
	square := f.matrix(f.exact(4*4), 4, false)
	experts := f.randomExperts(expertsCase{width: 4, inner: 4, experts: 2, router: device.Router{Chosen: 1}}).Experts
	begin := func(s device.Sequence) { q.Begin(kv, []device.Sequence{s}) }
	good := device.Sequence{Tokens: []int32{1, 3}, Start: 2, Blocks: firstBlocks(1)}

	f.eachFails(func() { begin(good) }, func() { q.Embed(narrow, square) }, map[string]func(){
		"too few blocks":          func() { begin(device.Sequence{Tokens: good.Tokens, Start: 7, Blocks: good.Blocks}) },
		"a block beyond the pool": func() { begin(device.Sequence{Tokens: good.Tokens, Blocks: []device.BlockID{2}}) },
		"a negative start":        func() { begin(device.Sequence{Tokens: good.Tokens, Start: -1, Blocks: good.Blocks}) },
		"too many logit rows":     func() { begin(device.Sequence{Tokens: good.Tokens, Blocks: good.Blocks, LogitRows: 3}) },
		"no cache":                func() { q.Begin(nil, nil) },
		"a token beyond the table": func() {
			begin(device.Sequence{Tokens: []int32{4}, Blocks: good.Blocks})
			q.Embed(narrow, square)
		},
		"a position beyond the table": func() { q.AddPositions(narrow, square, 1) },
		"a table of another width":    func() { q.Embed(wide, square) },
		"a buffer with too few rows":  func() { q.Embed(f.buffer(1, 4), square) },
		"no buffer":                   func() { q.Norm(nil, narrow, device.Norm{}) },
		"a norm weight too short":     func() { q.Norm(wide, wide, device.Norm{Weight: f.vector(f.exact(4))}) },
		"heads beyond the row":        func() { q.NormHeads(narrow, device.HeadNorm{HeadSize: 4, Weight: f.vector(f.exact(8))}) },
		"weights for half a head":     func() { q.NormHeads(wide, device.HeadNorm{HeadSize: 4, Weight: f.vector(f.exact(6))}) },
		"a weight of another shape":   func() { q.Linear(wide, narrow, device.Linear{Weight: square}) },
		"a product in place":          func() { q.Linear(narrow, narrow, device.Linear{Weight: square}) },
		"a layer beyond the cache":    func() { q.StoreKV(qkv, device.Attention{Layer: 1, Scale: 1}) },
		"heads unlike the cache's":    func() { q.StoreKV(wide, device.Attention{Scale: 1}) },
		"too many frequencies": func() {
			q.StoreKV(qkv, device.Attention{Scale: 1, Rotary: device.Rotary{Frequencies: f.vector(f.exact(5))}})
		},
		"too many sinks": func() { q.Attend(wide, qkv, device.Attention{Scale: 1, Sinks: f.vector(f.exact(2))}) },
		"a freed block in use": func() {
			begin(device.Sequence{Tokens: good.Tokens, Start: 8, Blocks: []device.BlockID{device.NoBlock, 0}})
		},
		"a norm added in place":    func() { q.AddNorm(wide, wide, device.Norm{}) },
		"a stack as one matrix":    func() { q.Linear(f.buffer(2, 4), narrow, experts.Up) },
		"experts in place":         func() { q.Experts(narrow, narrow, narrow, experts) },
		"experts of another width": func() { q.Experts(wide, narrow, narrow, experts) },
		"no expert chosen": func() {
			q.Experts(f.buffer(2, 4), narrow, narrow, device.Experts{Router: device.Router{Logits: experts.Router.Logits}, Up: experts.Up, Down: experts.Down})
		},
		"attention into a narrow room": func() { q.Attend(narrow, qkv, device.Attention{Scale: 1}) },
	})
}

// eachFails checks that each mistake fails its step, and not the sound step after it.
func (f *fixture) eachFails(begin, sound func(), mistakes map[string]func()) {
	q := f.queue
	for name, mistake := range mistakes {
		begin()
		mistake()
		q.Notify(func() { f.Errorf("%s: work after the mistake ran", name) })
		if q.Sync() == nil {
			f.Errorf("%s: the step succeeded", name)
		}
		begin()
		sound()
		if err := q.Sync(); err != nil {
			f.Errorf("%s: the next step failed: %v", name, err)
		}
	}
}

func testBadAllocations(f *fixture) {
	errorOf := func(_ any, err error) error { return err }
	cache := func(blocks, blockSize int) error {
		return errorOf(f.device.NewKVCache(device.KVShape{Layers: device.FullLayers(80, 8, 128), Blocks: blocks, BlockSize: blockSize, DType: f.dtype}))
	}
	m, row := f.emptyMatrix(device.MatrixShape{Rows: 2, Columns: 3, Experts: 2}), float32Bytes(f.exact(3))
	coded := f.emptyMatrix(device.MatrixShape{Rows: 2, Columns: 3, Quantization: quantizations[0][0]})
	for name, err := range map[string]error{
		"a cache with no blocks":      cache(0, 16),
		"a cache beyond any memory":   cache(1<<31-1, 128),
		"a block size of 12":          cache(1, 12),
		"a buffer with no rows":       errorOf(f.device.NewBuffer(0, 4)),
		"a matrix with no type":       errorOf(f.device.NewMatrix(device.MatrixShape{Rows: 2, Columns: 2})),
		"a gate with no value":        errorOf(f.device.NewMatrix(device.MatrixShape{Rows: 3, Columns: 2, DType: f.dtype, Gated: true})),
		"a row beyond the matrix":     m.WriteRows(4, row, device.Float32),
		"part of a row":               m.WriteRows(0, row[:8], device.Float32),
		"a row before the first":      m.WriteRows(-1, row, device.Float32),
		"rows of two experts":         m.WriteRows(1, slices.Concat(row, row), device.Float32),
		"values in place of codes":    coded.WriteRows(0, row, device.Float32),
		"codes in place of values":    m.WriteCodes(0, device.QuantizedRows{Codes: row[:3], Scales: []float32{1}}),
		"codes with no scale":         coded.WriteCodes(0, device.QuantizedRows{Codes: row[:3]}),
		"half a byte of codes":        errorOf(f.device.NewMatrix(device.MatrixShape{Rows: 2, Columns: 3, DType: f.dtype, Quantization: quantizations[1][0]})),
		"weights of an unknown dtype": m.WriteRows(0, row, 0),
	} {
		if err == nil {
			f.Errorf("%s was accepted", name)
		}
	}
}
