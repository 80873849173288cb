package cuda

// #include "arguments.h"
import "C"

import (
	"errors"
	"math"
	"math/bits"

	"github.com/baton-serving/baton/internal/device"
)

// deltaLimits describe one set of the kernels of kernels/deltanet.cu.
type deltaLimits struct {
	name       string
	keys, taps int
	// width is the number of neighbouring elements in one access, and must divide the sizes of heads.
	width int
}

// deltaSets has the fastest first. The last takes every shape.
var deltaSets = []deltaLimits{{"usual", 128, 4, 4}, {"general", device.MaxDeltaHeadSize, device.MaxDeltaTaps, 1}}

type deltaKernels struct {
	deltaLimits
	convolve, recur, norm kernel
}

// loadDeltaKernels returns the sets in order, or none for a cache with no recurrent layer.
func (g *gpu) loadDeltaKernels(layout *device.KVLayout) (sets []deltaKernels, err error) {
	if layout.State.Blocks == 0 {
		return nil, nil
	}
	err = g.load(func(find kernelFinder) {
		for _, limits := range deltaSets {
			typed := limits.name + formatSuffixes[layout.DType]
			sets = append(sets, deltaKernels{
				limits, find("deltanet", "delta_convolve_"+typed, 0),
				find("deltanet", "delta_recur_"+limits.name, C.DELTA_SHARED_BYTES), find("deltanet", "delta_norm_"+typed, 0),
			})
		}
	})
	return sets, err
}

// deltaKernelsFor chooses by the shape alone, since the sets round differently.
func (c *kvCache) deltaKernelsFor(s device.DeltaShape) deltaKernels {
	for _, k := range c.delta {
		if s.KeySize <= k.keys && s.Taps <= k.taps && s.KeySize%k.width == 0 && s.ValueSize%k.width == 0 {
			return k
		}
	}
	return c.delta[len(c.delta)-1]
}

// sectorFloats fill the least that memory reads or writes.
const sectorFloats = 8

// preparedRoom returns the floats that pass between the kernels for a vector, and for a key head of one row.
func preparedRoom(s device.DeltaShape) (vector, head int) {
	vector = roundUp(max(s.KeySize, s.ValueSize), sectorFloats)
	return vector, roundUp((2+s.Values)*(vector+C.DELTA_FACTORS), sectorFloats)
}

func preparedBytes(s device.DeltaShape, rows, heads int) int {
	_, head := preparedRoom(s)
	return rows * heads * head * floatBytes
}

// reserveRecurrence loads a workload's kernels, and returns the room that it needs in q.sums and in a table.
func (q *queue) reserveRecurrence(w device.Workload, layout *device.KVLayout) (sumBytes, tableBytes int, err error) {
	if layout.State.Blocks == 0 {
		return 0, 0, nil
	}
	if w.Recurrent.State() != layout.State.State {
		return 0, 0, errors.New("a workload's recurrent layers do not match its cache")
	}
	_, err = q.gpu.loadDeltaKernels(layout)
	return preparedBytes(w.Recurrent, w.Rows, layout.State.Heads), maxStatePlanBytes(layout, w.Rows, w.LogitRows), err
}

func (q *queue) Recur(out, projected, rates device.Buffer, layer device.DeltaNet) {
	o, in, r, s := q.buffer(out), q.buffer(projected), q.buffer(rates), &q.step
	q.Require(o != in && o != r, "a recurrent layer cannot work in place")
	if !q.Require(!s.dropped, "a recurrent layer needs every row of the step") || q.Err != nil {
		return
	}
	heads, err := layer.KeyHeads(s.kv.layout, o.width, in.width, r.width)
	if !q.Check(err) || !q.ready() || !q.Check(q.sums.fit(q.gpu, preparedBytes(layer.DeltaShape, len(s.rows), heads))) {
		return
	}
	valueHeads := heads * layer.Values
	vectorRoom, headRoom := preparedRoom(layer.DeltaShape)
	arguments := C.struct_DeltaArguments{
		out: o.base, out_stride: C.int(o.stride), inputs: in.base, input_stride: C.int(in.stride), rates: r.base, rate_stride: C.int(r.stride),
		prepared: q.sums.base, vector_room: C.int(vectorRoom), head_room: C.int(headRoom),
		convolution: q.optionalVector(layer.Convolution, heads*layer.Taps*layer.Channels()), norm: q.optionalVector(layer.Norm, layer.ValueSize),
		decay: q.optionalVector(layer.Decay, valueHeads), decay_bias: q.optionalVector(layer.DecayBias, valueHeads),
		rows: s.at.rows, sequences: s.states.sequencesAt, tiles: s.states.tilesAt, state: s.kv.stateLayer(layer.Layer, s.at.blocks),
		heads: C.int(heads), key_size: C.int(layer.KeySize), value_size: C.int(layer.ValueSize), values: C.int(layer.Values), taps: C.int(layer.Taps),
		query_scale: C.float(1 / math.Sqrt(float64(layer.KeySize))), epsilon: C.float(layer.Epsilon),
	}
	k := s.kv.deltaKernelsFor(layer.DeltaShape)
	warpForEach := func(k kernel, rows, items int) work {
		warps := min(items, C.DELTA_WARPS)
		return launch(k, grid{X: rows, Y: divideUp(items, warps)}, warps*warp, arguments)
	}
	blocks, warps := k.planRecurrence(layer.ValueSize, valueHeads, len(s.states.sequences), q.gpu.hardware.Multiprocessors)
	q.note(
		warpForEach(k.convolve, len(s.states.tiles), heads*(2+layer.Values)),
		launch(k.recur, blocks, warps*warp, arguments),
		warpForEach(k.norm, s.launchedRows, valueHeads),
	)
}

// planRecurrence cuts each matrix into columns. A block's warps share its queries and keys, so it has
// as many as leave most SMs a block. Its columns are whole sectors. None of this changes a bit.
func (l deltaLimits) planRecurrence(columns, valueHeads, sequences, multiprocessors int) (blocks grid, warps int) {
	warpColumns := 2 * l.width
	for warps = C.DELTA_WARPS; ; warps /= 2 {
		blocks = grid{X: divideUp(columns, warps*warpColumns), Y: valueHeads, Z: sequences}
		fills := 2*blocks.X*blocks.Y*blocks.Z > multiprocessors && 2*columns > warps*warpColumns
		if fills || warps*warpColumns == sectorFloats {
			return blocks, warps
		}
	}
}

// stateLayer describes a recurrent layer, given the address of the step's lists of blocks.
func (c *kvCache) stateLayer(layer int, lists address) C.struct_StateLayer {
	l, place := c.layout, c.layout.Places[layer]
	pieceFloats := l.State.PieceBytes / floatBytes
	return C.struct_StateLayer{
		data: c.pool.base + address(l.PageOffset(place.Page)), page_bytes: C.int(l.PageBytes), blocks: lists + address(place.FirstBlock*blockIDBytes),
		piece_shift: C.int(bits.TrailingZeros(uint(pieceFloats))), floats: C.int(l.State.Pieces * pieceFloats),
	}
}
