package cuda

// #include "arguments.h"
import "C"

import (
	"errors"
	"slices"

	"github.com/baton-serving/baton/internal/device"
)

// The kernels check nothing, so each operation refuses whatever could take them
// outside their memory. This file has those that treat each row by itself.

// chunk is the number of columns that a thread of a row kernel takes at once.
const chunk = 8

func (q *queue) Embed(out device.Buffer, table device.Matrix) {
	if q.Require(len(q.ranks) == 1, "a rank's tokens are embedded by its group") {
		q.embed(out, []device.Matrix{table})
	}
}

// embed reads each token's row from the rank that holds it.
func (q *queue) embed(out device.Buffer, shards []device.Matrix) {
	o, vocabulary := q.buffer(out), 0
	arguments := C.struct_EmbedArguments{out: o.base, drawn: q.drawing.drawn.base}
	for rank, holder := range q.ranks {
		m := holder.tableFor(o, shards[rank])
		arguments.shards[rank] = m.asTable(vocabulary)
		vocabulary += m.shape.Rows
	}
	outside := func(row C.struct_Row) bool { return row.token < 0 || int(row.token) >= vocabulary }
	if q.step.carries {
		q.Require(q.drawing.lastVocabulary <= vocabulary, "a carried token may be outside the embedding table")
	} else {
		q.Require(!slices.ContainsFunc(q.step.rows, outside), "a token is outside the embedding table")
	}
	if q.ready() {
		arguments.rows = q.step.at.rows
		q.note(eachRow(q, q.kernels.embed, o, arguments))
	}
}

func (q *queue) AddPositions(x device.Buffer, table device.Matrix, offset int) {
	o := q.buffer(x)
	m := q.tableFor(o, table)
	q.Require(offset >= 0 && offset <= m.shape.Rows-q.step.longest, "a position is outside the position table")
	if q.ready() {
		arguments := C.struct_PositionArguments{out: o.base, table: m.asTable(0), rows: q.step.at.rows, offset: C.int(offset)}
		q.note(eachRow(q, q.kernels.addPositions, o, arguments))
	}
}

func (q *queue) tableFor(o *buffer, table device.Matrix) *matrix {
	m := q.matrix(table)
	q.Require(o.width == m.shape.Columns && !m.shape.Gated && m.shape.Experts == 0, "the table's rows do not match the buffer")
	q.Require(!m.shape.Prequantized(), "a table cannot be prequantized")
	return m
}

// eachRow launches a block for each row of b, whose size depends on the width alone.
func eachRow[Arguments comparable](q *queue, k kernel, b *buffer, arguments Arguments) work {
	return launch(k, grid{X: q.step.launchedRows}, threadsFor(b.stride/chunk, maxRowThreads), arguments)
}

func (q *queue) Scale(x device.Buffer, factor float32) {
	b := q.buffer(x)
	if q.ready() {
		q.note(eachRow(q, q.kernels.scale, b, C.struct_ScaleArguments{x: b.base, width: C.int(b.width), stride: C.int(b.stride), factor: C.float(factor)}))
	}
}

func (q *queue) Gate(x, gates device.Buffer) {
	b, g := q.buffer(x), q.buffer(gates)
	q.Require(b != g && (g.width == b.width || g.width == 1), "gates must be another buffer, of the same width or of width 1")
	if q.ready() {
		q.note(acrossRows(q.kernels.gate, q.step.launchedRows, divideUp(b.width, chunk), C.struct_GateArguments{
			x: b.base, width: C.int(b.width), stride: C.int(b.stride), gates: g.base, gate_stride: C.int(g.stride), one_gate: cBool(g.width == 1),
		}))
	}
}

func (q *queue) Norm(out, x device.Buffer, norm device.Norm) { q.norm(out, x, norm, false) }

func (q *queue) AddNorm(out, x device.Buffer, norm device.Norm) { q.norm(out, x, norm, true) }

func (q *queue) norm(out, x device.Buffer, norm device.Norm, add bool) {
	o, in := q.buffer(out), q.buffer(x)
	q.Require(o.width == in.width, "Norm needs buffers of equal width")
	q.Require(!add || o != in, "a norm cannot be added in place")
	arguments := C.struct_NormArguments{
		out: o.base, x: in.base, width: C.int(in.width), stride: C.int(in.stride),
		weight: q.optionalVector(norm.Weight, in.width), bias: q.optionalVector(norm.Bias, in.width),
		centered: cBool(norm.Centered), epsilon: C.float(norm.Epsilon), add: cBool(add),
	}
	switch {
	case !q.ready():
	case q.takeFinish(in, &arguments.product):
		q.note(launch(q.kernels.finishNorm, grid{X: q.step.launchedRows}, finishingThreads(in), arguments))
	default:
		q.note(eachRow(q, q.kernels.norm, in, arguments))
	}
}

func (q *queue) NormHeads(x device.Buffer, norm device.HeadNorm) {
	in := q.buffer(x)
	heads := norm.Heads(in.width)
	q.Require(heads > 0, "a norm of heads needs weights for whole heads of its buffer")
	first, weight := in.base+address(norm.First*halfBytes), q.optionalVector(norm.Weight, heads*norm.HeadSize)
	if !q.ready() {
		return
	}
	if norm.HeadSize <= slices.Max(paddedHeadSizes) || norm.HeadSize%chunk != 0 || norm.First%chunk != 0 {
		q.note(acrossRows(q.kernels.normHeads, q.step.launchedRows, heads*warp, C.struct_NormHeadsArguments{
			x: first, stride: C.int(in.stride), heads: C.int(heads), head_size: C.int(norm.HeadSize), weight: weight, epsilon: C.float(norm.Epsilon),
		}))
		return
	}
	// A head that spans all the queries would keep one warp busy for long, so it is taken as a row.
	for head := range heads {
		x := first + address(head*norm.HeadSize*halfBytes)
		q.note(launch(q.kernels.norm, grid{X: q.step.launchedRows}, threadsFor(norm.HeadSize/chunk, maxRowThreads), C.struct_NormArguments{
			out: x, x: x, width: C.int(norm.HeadSize), stride: C.int(in.stride),
			weight: weight + address(head*norm.HeadSize*floatBytes), epsilon: C.float(norm.Epsilon),
		}))
	}
}

func (q *queue) KeepLogitRows(buffers ...device.Buffer) {
	const threads = 64
	kept := make([]*buffer, len(buffers))
	for i, b := range buffers {
		kept[i] = q.buffer(b)
	}
	if q.Err != nil || q.step.keepsEveryRow() {
		return
	}
	first := q.step.keepLogitRows()
	if !q.ready() || first == len(q.step.rows) {
		return
	}
	for _, b := range kept {
		q.note(launch(q.gpu.kernels.keepRows, grid{X: divideUp(b.stride/chunk, threads)}, threads, C.struct_KeepRowsArguments{
			x: b.base, stride: C.int(b.stride), sources: q.step.at.sources, first: C.int(first), end: C.int(q.step.launchedRows),
		}))
	}
}

// The methods below open a handle. A bad one fails the step and gives an empty
// stand-in, which is safe to use because a failed step notes no work.

var errNotAMatrix = errors.New("not an open matrix of this device")

func (q *queue) bufferOrLogits(handle device.Buffer) *buffer {
	b, ok := handle.(*buffer)
	if !q.Require(ok && b.openOn(q.gpu), "not an open buffer of this device") ||
		!q.Require(b.rows >= len(q.step.rows), "a buffer has fewer rows than the step") {
		return &buffer{allocation: &allocation{}}
	}
	return b
}

func (q *queue) buffer(handle device.Buffer) *buffer {
	b := q.bufferOrLogits(handle)
	q.Require(!b.logits, "logits can only be written by Linear, and be read or sampled")
	return b
}

func (q *queue) matrix(handle device.Matrix) *matrix {
	m, ok := handle.(*matrix)
	if !q.Require(ok && m.openOn(q.gpu), errNotAMatrix.Error()) ||
		!q.Require(m.shape.DType == q.step.kv.layout.DType, "a matrix is not in the format of the step's KV cache") {
		return &matrix{allocation: &allocation{}}
	}
	return m
}

func (q *queue) optionalVector(handle device.Vector, length int) address {
	if handle == nil {
		return 0
	}
	v, ok := handle.(*vector)
	if !q.Require(ok && v.openOn(q.gpu), "not an open vector of this device") ||
		!q.Require(v.length == length, "a vector has the wrong length") {
		return 0
	}
	return v.base
}
