package cpu

// #include "ops.h"
import "C"

import (
	"math/bits"

	"github.com/baton-serving/baton/internal/device"
)

func (q *queue) Recur(out, projected, rates device.Buffer, layer device.DeltaNet) {
	o, in, r := q.buffer(out), q.buffer(projected), q.buffer(rates)
	q.Require(o != in && o != r, "a recurrent layer cannot work in place")
	if !q.Require(!q.step.droppedRows, "a recurrent layer needs every row of the step") {
		return
	}
	cache := q.step.kv
	heads, err := layer.KeyHeads(cache.layout, o.width, in.width, r.width)
	if !q.Check(err) {
		return
	}
	group, place := cache.layout.State, cache.layout.Places[layer.Layer]
	weights := func(v device.Vector) *C.float { return (*C.float)(q.vector(v).pointer()) }
	delta := C.struct_delta_net{
		page_bytes: C.size_t(cache.layout.PageBytes), first_block: C.int(place.FirstBlock), pieces: C.int(group.Pieces),
		piece_shift: C.int(bits.TrailingZeros(uint(group.PieceBytes / device.Float32.Size()))),
		heads:       C.int(heads), key_size: C.int(layer.KeySize), value_size: C.int(layer.ValueSize), values: C.int(layer.Values), taps: C.int(layer.Taps),
		convolution: weights(layer.Convolution), decay: weights(layer.Decay), decay_bias: weights(layer.DecayBias), rates: r.forC(),
	}
	q.Check(cache.whileOpen(func() error {
		delta.data = bytesForC(cache.page(place.Page))
		return nil
	}))
	q.scratchBytes = max(q.scratchBytes, int(C.baton_delta_scratch_bytes(delta)))
	q.push(C.struct_op{kind: C.OP_RECUR, out: o.forC(), in: in.forC(), delta: delta, weight: weights(layer.Norm), epsilon: C.float(layer.Epsilon)})
}

// addRecurrence describes a checked sequence whose rows are added next.
func (s *step) addRecurrence(sequence device.Sequence) {
	list := func(blocks []device.BlockID) C.int32_t {
		s.blocks = append(s.blocks, blocks...)
		return C.int32_t(len(s.blocks) - len(blocks))
	}
	r := C.struct_recurrence{
		first_row: C.int32_t(len(s.rows)), rows: C.int32_t(len(sequence.Tokens)),
		resumes: sequence.Start > 0, state: list(sequence.State), save_count: C.int32_t(len(sequence.Saves)),
	}
	for i, save := range sequence.Saves {
		r.saves[i] = C.struct_state_save{rows: C.int32_t(save.Tokens - sequence.Start), blocks: list(save.Blocks)}
	}
	s.recurrences = append(s.recurrences, r)
}
