package cpu

// #include "ops.h"
import "C"

import (
	"cmp"

	"github.com/baton-serving/baton/internal/device"
)

// This file checks each operation and puts it on the queue. The kernels check
// nothing, so whatever could take them outside their memory is refused here.

func (q *queue) Embed(out device.Buffer, table device.Matrix) { q.embed(out, []device.Matrix{table}) }

func (q *queue) embed(out device.Buffer, shards []device.Matrix) {
	op, entries := q.lookUp(out, shards)
	for _, row := range q.step.rows {
		q.Require(row.token >= 0 && int(row.token) < entries, "a token is outside the embedding table")
	}
	q.push(op)
}

func (q *queue) AddPositions(x device.Buffer, table device.Matrix, offset int) {
	op, entries := q.lookUp(x, []device.Matrix{table})
	q.Require(offset >= 0 && offset <= entries-q.step.longest, "a position is outside the position table")
	op.add, op.by_position, op.offset = true, true, C.int(offset)
	q.push(op)
}

func (q *queue) lookUp(out device.Buffer, shards []device.Matrix) (op C.struct_op, entries int) {
	o, first := q.buffer(out), q.matrix(shards[0])
	op = q.reading(C.OP_EMBED)
	op.out, op.matrix = o.forC(), first.forC()
	for _, shard := range shards {
		m := q.matrix(shard)
		q.Require(o.width == m.shape.Columns && !m.shape.Gated && m.shape.Experts == 0, "the table's rows do not match the buffer")
		q.Require(!m.shape.Prequantized(), "a table cannot be prequantized")
		q.Require(m.shape.DType == first.shape.DType && m.shape.Code == first.shape.Code, "a table's shards must have one format")
		q.addSource(&op, C.struct_source{data: m.pointer(), first: C.int(entries), count: C.int(m.shape.Rows)})
		entries += m.shape.Rows
	}
	return op, entries
}

func (q *queue) Scale(x device.Buffer, factor float32) {
	q.push(C.struct_op{kind: C.OP_SCALE, out: q.buffer(x).forC(), scale: C.float(factor)})
}

func (q *queue) Gate(x, gates device.Buffer) {
	o, in := q.buffer(x), q.buffer(gates)
	q.Require(o != in && (in.width == o.width || in.width == 1), "gates must be another buffer, as wide as their rows or of width 1")
	q.push(C.struct_op{kind: C.OP_GATE, out: o.forC(), in: in.forC()})
}

func (q *queue) Norm(out, x device.Buffer, norm device.Norm) { q.norm(out, x, norm, false) }

func (q *queue) AddNorm(out, x device.Buffer, norm device.Norm) { q.norm(out, x, norm, true) }

func (q *queue) norm(out, x device.Buffer, norm device.Norm, add bool) {
	o, in := q.buffer(out), q.buffer(x)
	q.Require(o.width == in.width, "a norm needs buffers of equal width")
	q.Require(o != in || !add, "a norm cannot be added in place")
	q.push(C.struct_op{
		kind: C.OP_NORM, out: o.forC(), in: in.forC(), add: C.bool(add),
		weight: q.optionalVector(norm.Weight, in.width), bias: q.optionalVector(norm.Bias, in.width),
		centered: C.bool(norm.Centered), epsilon: C.float(norm.Epsilon),
	})
}

func (q *queue) NormHeads(x device.Buffer, norm device.HeadNorm) {
	in := q.buffer(x)
	heads := norm.Heads(in.width)
	q.Require(heads > 0, "a norm of heads needs weights for whole heads of its buffer")
	q.push(C.struct_op{
		kind: C.OP_NORM_HEADS, in: in.forC(), offset: C.int(norm.First), heads: C.int(heads), head_size: C.int(norm.HeadSize),
		weight: q.optionalVector(norm.Weight, heads*norm.HeadSize), epsilon: C.float(norm.Epsilon),
	})
}

func (q *queue) Linear(out, x device.Buffer, layer device.Linear) { q.linear(out, x, layer, false) }

func (q *queue) AddLinear(out, x device.Buffer, layer device.Linear) { q.linear(out, x, layer, true) }

func (q *queue) linear(out, x device.Buffer, layer device.Linear, add bool) {
	o, in := q.buffer(out), q.buffer(x)
	q.Require(o != in, "a linear layer cannot work in place")
	q.Check(layer.Check(in.width, o.width, 0))
	op := q.product(o, in, len(q.step.rows), layer)
	op.add = C.bool(add)
	q.push(op)
}

// product starts the operation for a layer that has been checked, on so many rows of in.
func (q *queue) product(out, in *buffer, rows int, layer device.Linear) C.struct_op {
	m := q.matrix(layer.Weight)
	op := C.struct_op{
		kind: C.OP_LINEAR, out: out.forC(), matrix: m.forC(), bias: q.optionalVector(layer.Bias, m.shape.AllRows()),
		activation: uint32(layer.Activation), limit: C.float(layer.Limit), scale: factor(layer.Scale),
	}
	scratch, blockRows := 0, min(rows, C.MAX_BLOCK_ROWS)
	if m.shape.MadeAtLoad() {
		op.kind, in = C.OP_INTEGER_LINEAR, q.quantize(in, rows)
		scratch, blockRows = 2*integerBlocks(m.shape.Columns)*C.sizeof_struct_int8_block, roundUp(blockRows, C.INPUT_ROWS)
	}
	if m.shape.Experts > 0 || m.shape.Code == device.E4M3 { // a block's inputs may be copied
		scratch += 4 * blockRows * in.stride
	}
	op.in, q.scratchBytes = in.forC(), max(q.scratchBytes, roundUp(scratch, cacheLine))
	return op
}

func integerBlocks(width int) int { return roundUp(width, C.BLOCK) / C.BLOCK }

// factor reads a field in which 0 stands for 1.
func factor(field float32) C.float { return C.float(cmp.Or(field, 1)) }

// quantize returns rows of x as input blocks, in room that the next call uses again.
func (q *queue) quantize(x *buffer, rows int) *buffer {
	width := integerBlocks(x.width) * C.sizeof_struct_input_block / 4
	blocks := &buffer{q.fit(&q.quantized, 4*width*roundUp(rows, C.INPUT_ROWS)), rows, width, width}
	q.ops = append(q.ops, C.struct_op{kind: C.OP_QUANTIZE, rows: C.int(rows), out: blocks.forC(), in: x.forC()})
	return blocks
}

func (q *queue) StoreKV(qkv device.Buffer, attention device.Attention) {
	op, _ := q.onCache(C.OP_STORE_KV, qkv, attention)
	q.store(op, attention, 0)
}

// store queues a write to the cache, with its rotation. keyWidth is as in [device.KVLayer.CheckStore].
func (q *queue) store(op C.struct_op, attention device.Attention, keyWidth int) {
	if q.Err == nil && q.Check(q.step.kv.layout.Layers[attention.Layer].CheckStore(keyWidth)) && attention.Rotary.Frequencies != nil {
		if v := q.vector(attention.Rotary.Frequencies); q.Err == nil {
			op.frequencies, op.offset = C.int(v.length), C.int(q.step.rotationsBy(attention.Rotary, v.floats()[:v.length]))
		}
	}
	q.push(op)
}

func (q *queue) Attend(out, qkv device.Buffer, attention device.Attention) {
	op, heads := q.onCache(C.OP_ATTEND, qkv, attention)
	o := q.buffer(out)
	if !q.Require(o.width == heads*int(cmp.Or(op.kv.latent, op.kv.head_size)), "attention's output must have a value for each query") || q.Err != nil {
		return
	}
	op.out, op.scale, op.limit = o.forC(), C.float(attention.Scale), C.float(attention.SoftCap)
	if op.kv.latent > 0 {
		q.attendLatent(op, heads)
		return
	}
	op.bias = q.optionalVector(attention.Sinks, heads)
	q.scratchBytes = max(q.scratchBytes, int(C.baton_attention_scratch_bytes(op, C.int(q.step.longest))))
	q.push(op)
}

// onCache starts an operation on one layer of the cache.
func (q *queue) onCache(kind uint32, qkv device.Buffer, attention device.Attention) (op C.struct_op, queryHeads int) {
	in := q.buffer(qkv)
	if q.Err == nil {
		queryHeads, q.Err = attention.QueryHeads(q.step.kv.layout, in.width)
	}
	if q.Err == nil {
		op.kv, q.Err = q.step.kv.layerForC(attention)
	}
	op.kind, op.in = kind, in.forC()
	return op, queryHeads
}

// reading starts an operation whose sources are added next.
func (q *queue) reading(kind uint32) C.struct_op {
	return C.struct_op{kind: kind, first_source: C.int(len(q.step.sources))}
}

func (q *queue) addSource(op *C.struct_op, source C.struct_source) {
	q.step.sources = append(q.step.sources, source)
	op.sources++
}

// push queues an operation on the step's rows.
func (q *queue) push(op C.struct_op) {
	op.rows = C.int(len(q.step.rows))
	q.ops = append(q.ops, op)
}

// buffer, matrix and vector open a handle. A bad one fails the step and gives an
// empty stand-in, which is safe to queue because a failed step never runs.

func (q *queue) buffer(handle device.Buffer) *buffer {
	b, ok := handle.(*buffer)
	if !q.Require(ok && b.data != nil, "not an open buffer of this device") ||
		!q.Require(b.rows >= len(q.step.rows), "a buffer has fewer rows than the step") {
		return &buffer{}
	}
	return b
}

func (q *queue) matrix(handle device.Matrix) *matrix {
	m, ok := handle.(*matrix)
	if !q.Require(ok && m.data != nil, "not an open matrix of this device") {
		return &matrix{}
	}
	return m
}

func (q *queue) vector(handle device.Vector) *vector {
	v, ok := handle.(*vector)
	if !q.Require(ok && v.data != nil, "not an open vector of this device") {
		return &vector{}
	}
	return v
}

func (q *queue) optionalVector(handle device.Vector, length int) *C.float {
	if handle == nil {
		return nil
	}
	v := q.vector(handle)
	q.Require(v.length == length, "a weight or bias vector has the wrong length")
	return (*C.float)(v.pointer())
}
