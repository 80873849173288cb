package cpu

// #include "ops.h"
import "C"

import (
	"math/bits"

	"github.com/baton-serving/baton/internal/device"
)

func (q *queue) LinearHeads(out, x device.Buffer, layer device.HeadLinear) {
	o, in := q.buffer(out), q.buffer(x)
	if q.Require(o != in, "a product of heads cannot work in place") && q.Check(layer.Check(in.width, o.width)) {
		m := q.matrix(layer.Weight)
		q.push(C.struct_op{kind: C.OP_LINEAR_HEADS, out: o.forC(), in: in.forC(), matrix: m.forC(), heads: C.int(m.shape.Experts)})
	}
}

func (q *queue) StoreLatent(queries, key device.Buffer, attention device.Attention) {
	op, heads := q.onCache(C.OP_STORE_LATENT, queries, attention)
	k := q.buffer(key)
	q.Require(queries != key, "the queries and the key must be different buffers")
	op.out, op.in, op.heads = op.in, k.forC(), C.int(heads)
	q.scratchBytes = max(q.scratchBytes, roundUp(4*k.width, cacheLine))
	q.store(op, attention, k.width)
}

// attendLatent finishes an attention that has been checked.
func (q *queue) attendLatent(op C.struct_op, heads int) {
	op.kind, op.heads = C.OP_ATTEND_LATENT, C.int(heads)
	op.partials = q.roomForPartials(op.kv, heads) // which may run the queue, and so comes first
	q.scratchBytes = max(q.scratchBytes, int(C.baton_latent_scratch_bytes(op.kv)))
	if op.partials != nil {
		q.push(op)
		op.kind = C.OP_MERGE_LATENT
	}
	q.push(op)
}

// roomForPartials returns nil unless threads are to take the spans of a query apart.
func (q *queue) roomForPartials(kv C.struct_kv_layer, heads int) *C.float {
	const itemsForEachThread, maxBytes = 4, 128 << 20
	items, threads := 0, q.all.group.threads
	for _, tile := range q.step.tiles {
		items += roundUp(int(tile.tokens)*heads, C.LATENT_QUERIES) / C.LATENT_QUERIES
	}
	spans := roundUp(q.step.longest, C.LATENT_SPAN) / C.LATENT_SPAN
	size := spans * len(q.step.rows) * heads * int(C.baton_latent_partial_bytes(kv))
	if threads == 1 || items >= itemsForEachThread*threads || spans == 1 || size >= maxBytes {
		return nil
	}
	room := q.fit(&q.partials, 1<<bits.Len(uint(size))) // a sequence grows, and so would the room at every span
	return (*C.float)(room.pointer())
}
