package cuda

// #include "arguments.h"
import "C"

import "github.com/baton-serving/baton/internal/device"

// This file has the operations around latent attention. Attend itself is the same for every kind of layer.

// headTiling describes the kernel of kernels/linear_heads.cu.
var headTiling = &tiling{"heads", 64, C.TILE_WEIGHTS, 256, 4}

// fitsHeads reports whether a matrix could be that of a [device.HeadLinear].
func (m *matrix) fitsHeads() bool {
	return m.shape.Split.Kind == device.ByExperts && !m.shape.Gated && m.shape.Code == device.Unquantized
}

func (q *queue) LinearHeads(out, x device.Buffer, layer device.HeadLinear) {
	o, in := q.buffer(out), q.buffer(x)
	if !q.Require(o != in, "a product of heads cannot work in place") || !q.Check(layer.Check(in.width, o.width)) {
		return
	}
	m := q.matrix(layer.Weight)
	if !q.ready() {
		return
	}
	rows := q.step.launchedRows
	blocks := grid{X: divideUp(rows, headTiling.rows), Y: divideUp(m.shape.Rows, headTiling.weights), Z: m.shape.Experts}
	q.note(launch(m.kernels[headTiling], blocks, headTiling.threads, C.struct_HeadLinearArguments{
		out: o.base, out_stride: C.int(o.stride), x: in.base, x_stride: C.int(in.stride), rows: C.int(rows),
		weights: m.forKernel(), columns: C.int(m.shape.Columns), kept: C.int(layer.Kept),
	}))
}

func (q *queue) StoreLatent(queries, key device.Buffer, a device.Attention) {
	heads, k := q.buffer(queries), q.buffer(key)
	l, ready := q.onCache(a, heads)
	if !ready || !q.Check(l.CheckStore(k.width)) || !q.Require(heads != k, "the queries and the key must be different buffers") {
		return
	}
	arguments := C.struct_StoreLatentArguments{
		queries: heads.base, query_stride: C.int(heads.stride), query_heads: C.int(l.queryHeads), key: k.base, key_stride: C.int(k.stride),
		rows: l.plan.rowsAt, tables: l.tables, kv: l.kv, key_scale: l.keyScale,
	}
	if r := a.Rotary; r.Frequencies != nil {
		arguments.frequencies, arguments.pairs = q.optionalVector(r.Frequencies, r.Frequencies.Len()), C.int(r.Frequencies.Len())
		arguments.magnitude = factor(r.Magnitude)
	}
	elements := l.queryHeads*(l.HeadSize-l.Latent) + l.HeadSize
	q.note(launch(l.storeLatent, grid{X: q.step.launchedRows}, threadsFor(divideUp(elements, 2*chunk), maxRowThreads), arguments))
}
