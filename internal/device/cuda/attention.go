package cuda

// #include "arguments.h"
import "C"

import (
	"math"

	"github.com/baton-serving/baton/internal/device"
)

// maxBlockTableBytes is enough for two million blocks, which few pools have.
const maxBlockTableBytes = 8 << 20

// reserveAttention loads a workload's kernels, and returns the room that it needs in q.sums and in a table.
func (q *queue) reserveAttention(w device.Workload, layout *device.KVLayout) (sumBytes, tableBytes int, err error) {
	kinds, err := q.gpu.loadKinds(layout)
	q.queryHeads = w.Heads
	for _, kind := range kinds {
		planner := q.gpu.attentionPlanner(kind, w.Heads)
		partials := planner.maxPartials()
		sumBytes = max(sumBytes, partialAttentionBytes(partials, w.Heads, kind))
		tableBytes += 2*(w.Rows+partials)*(C.sizeof_struct_Row+C.sizeof_struct_KVRow+C.sizeof_struct_AttentionTile) +
			min(w.LogitRows*kind.groups*divideUp(w.Length, device.MinBlockSize)*blockIDBytes, maxBlockTableBytes)
	}
	return sumBytes, tableBytes, err
}

func partialAttentionBytes(partials, queryHeads int, kind layerKind) int {
	return partials * queryHeads * (C.PARTIAL_HEADER + kind.decode.summed()) * floatBytes
}

// A cachedLayer is one layer of the step's cache.
type cachedLayer struct {
	layerKind
	plan *attentionPlan
	kv   C.struct_KVLayer
	// tables is the step's block tables, moved on to the entries of the layer's group.
	tables               address
	queryHeads           int
	keyScale, valueScale C.float
}

// onCache starts an operation on one layer of the cache, and reports whether it is ready.
func (q *queue) onCache(a device.Attention, qkv *buffer) (l cachedLayer, ready bool) {
	if q.Err != nil {
		return l, false
	}
	cache := q.step.kv
	queryHeads, err := a.QueryHeads(cache.layout, qkv.width)
	if !q.Check(err) || !q.ready() {
		return l, false
	}
	group, place := cache.layout.GroupOf(a.Layer), cache.layout.Places[a.Layer]
	kind := cache.kindOf(group)
	l = cachedLayer{layerKind: cache.kinds[kind], plan: &q.step.attention[kind], queryHeads: queryHeads, keyScale: 1, valueScale: 1}
	l.kv = cache.heads(place, l.Heads)
	l.tables = q.step.at.blocks + address((group-l.firstGroup)*blockIDBytes)
	if cache.layout.Float8 {
		l.keyScale, l.valueScale = factor(a.KeyScale), factor(a.ValueScale)
	}
	if l.IsLatent() {
		l.valueScale = l.keyScale
	}
	return l, true
}

func (q *queue) StoreKV(qkv device.Buffer, a device.Attention) {
	in := q.buffer(qkv)
	l, ready := q.onCache(a, in)
	if !ready || !q.Check(l.CheckStore(0)) {
		return
	}
	arguments := C.struct_StoreKVArguments{
		qkv: in.base, stride: C.int(in.stride), query_heads: C.int(l.queryHeads), rows: l.plan.rowsAt, tables: l.tables,
		kv: l.kv, key_scale: l.keyScale, value_scale: l.valueScale,
	}
	if r := a.Rotary; r.Frequencies != nil {
		arguments.frequencies, arguments.pairs = q.optionalVector(r.Frequencies, r.Frequencies.Len()), C.int(r.Frequencies.Len())
		arguments.magnitude, arguments.query_growth = factor(r.Magnitude), C.float(r.QueryGrowth)
		arguments.query_period = C.int(min(r.QueryPeriod, math.MaxInt32))
	}
	k, threads := q.kernels.storeKV, threadsFor((l.queryHeads+l.Heads)*divideUp(l.HeadSize, 2*chunk), maxRowThreads)
	if q.takeFinish(in, &arguments.product) {
		k, threads = q.kernels.finishStoreKV, finishingThreads(in)
	}
	q.note(launch(k, grid{X: q.step.launchedRows}, threads, arguments))
}

func (q *queue) Attend(out, qkv device.Buffer, a device.Attention) {
	o, in := q.buffer(out), q.buffer(qkv)
	l, ready := q.onCache(a, in)
	if !ready || !q.Require(o.width == l.queryHeads*l.ValueSize(), "attention's output must have a value for each query head") ||
		!q.Check(q.sums.fit(q.gpu, partialAttentionBytes(l.plan.partials, l.queryHeads, l.layerKind))) {
		return
	}
	arguments := C.struct_AttendArguments{
		out: o.base, out_stride: C.int(o.stride), qkv: in.base, qkv_stride: C.int(in.stride), query_heads: C.int(l.queryHeads),
		kv: l.kv, padded_head_size: C.int(l.decode.summed()), value_size: C.int(l.ValueSize()),
		window: C.NO_WINDOW, sinks: q.optionalVector(a.Sinks, l.queryHeads),
		scale: C.float(a.Scale*math.Log2E) * l.keyScale, value_scale: l.valueScale,
		rows: l.plan.rowsAt, tables: l.tables, table_stride: C.int(l.groups), partials: q.sums.base,
	}
	if l.Window > 0 {
		arguments.window = C.int(min(l.Window, C.NO_WINDOW))
	}
	if a.SoftCap > 0 {
		arguments.scale, arguments.cap_scale = C.float(a.SoftCap*math.Log2E), C.float(a.Scale/a.SoftCap)*l.keyScale
	}
	noteTiles := func(k attentionKernel, list tileList) {
		if len(list.tiles) > 0 {
			arguments.tiles = list.at
			blocks := k.blocks(list.mostTokens, headCounts{queries: l.queryHeads, keys: l.Heads})
			q.note(launch(k.kernel, grid{X: blocks, Y: len(list.tiles)}, k.threads(), arguments))
		}
	}
	noteTiles(l.prefill, l.plan.prefill)
	noteTiles(l.decodeFor(l.queryHeads), l.plan.decode)
	if rows := l.plan.mergedRows; rows > 0 {
		// Its threads take many registers, so its blocks are small: a copy beside it then displaces few.
		const threads, outputsEach = 64, 4
		// Most of a large step's rows have nothing to merge, and each of their blocks would still take its turn.
		const enoughBlocks, enoughForARow = 4096, 32
		blocks := min(divideUp(l.queryHeads*l.decode.summed(), threads*outputsEach), max(enoughBlocks/rows, enoughForARow))
		q.note(launch(q.kernels.mergeAttention, grid{X: rows, Y: blocks}, threads, arguments))
	}
}
