package cuda

// #include "arguments.h"
import "C"

import (
	"cmp"

	"github.com/baton-serving/baton/internal/device"
)

// A tiling describes one kernel of kernels/product.cuh.
type tiling struct {
	name string
	// A block takes so many rows of x, and of the weights.
	rows, weights   int
	threads, stages int
}

// directTiling has as many threads as its matrix can use, and no stages.
var directTiling = &tiling{name: "direct", rows: C.DIRECT_ROWS, weights: C.PATCH_WEIGHTS}

// A productFamily is the kernels for weights of one width.
type productFamily struct {
	file, prefix string
	// patchBytes is what a stage holds of one patch, and directPatches the number that a direct warp takes at a time.
	patchBytes, directPatches int
	// wantedBlocks would fill a large GPU. It is a constant, so that the bits do not depend on the model of GPU.
	wantedBlocks int
	// tiled are in the order of their rows. folding is the last of them, for every split in turn.
	tiled   []*tiling
	folding *tiling
}

var (
	plainFamily = &productFamily{
		file: "linear", prefix: "linear_", patchBytes: C.PATCH_WEIGHTS * C.ROW_MULTIPLE * halfBytes, directPatches: C.PLAIN_PATCHES, wantedBlocks: 128,
		tiled:   []*tiling{{"32", 32, C.TILE_WEIGHTS, 256, 4}, {"64", 64, C.TILE_WEIGHTS, 256, 4}, {"128", 128, C.TILE_WEIGHTS, 128, 3}},
		folding: &tiling{"folding", 128, C.TILE_WEIGHTS, 256, 3},
	}
	eightBitFamily, fourBitFamily = quantizedFamily("linear_q8_", device.E4M3), quantizedFamily("linear_q4_", device.Int4)
)

// An SM needs two blocks of these kernels to widen weights as fast as they arrive.
func quantizedFamily(prefix string, code device.Code) *productFamily {
	return &productFamily{
		file: "quantized", prefix: prefix, patchBytes: code.Bytes(C.PATCH_WEIGHTS*C.ROW_MULTIPLE) + 4*warp, directPatches: C.QUANTIZED_PATCHES, wantedBlocks: 256,
		tiled:   []*tiling{{"32", 32, C.TILE_WEIGHTS, 128, 6}, {"64", 64, C.TILE_WEIGHTS, 128, 4}},
		folding: &tiling{"folding", 64, C.TILE_WEIGHTS, 128, 4},
	}
}

func (m *matrix) family() *productFamily {
	switch m.shape.Code {
	case device.Int8Code, device.E4M3:
		return eightBitFamily
	case device.E2M1, device.Int4, device.BlockInt4Code:
		return fourBitFamily
	default:
		return plainFamily
	}
}

func (f *productFamily) tilings() []*tiling {
	return append([]*tiling{directTiling, f.folding}, f.tiled...)
}

// sharedBytes has room for the stages, and for the sums that later take their place.
func (f *productFamily) sharedBytes(t *tiling) int {
	if t == directTiling {
		return C.DIRECT_WARPS * t.rows * t.weights * floatBytes
	}
	stage := t.rows*C.ROW_MULTIPLE*halfBytes + t.weights/C.PATCH_WEIGHTS*f.patchBytes
	return max(t.stages*stage, t.rows*C.SUMS_STRIDE*floatBytes)
}

func (m *matrix) threads(t *tiling) int {
	if t == directTiling {
		return warp * min(divideUp(m.stride, m.family().directPatches*C.ROW_MULTIPLE), C.DIRECT_WARPS)
	}
	return t.threads
}

// chooseTiling returns the lowest tiling that takes so many rows at once, or else the highest.
func (g *gpu) chooseTiling(m *matrix, rows int) *tiling {
	if rows <= directTiling.rows && !g.BatchInvariant {
		return directTiling
	}
	tiled := m.family().tiled
	for _, t := range tiled {
		if rows <= t.rows {
			return t
		}
	}
	return tiled[len(tiled)-1]
}

type tilePlan struct {
	tiling      *tiling
	grid        grid // row tiles, weight tiles, splits; or only the weight tiles of a direct product
	splitLength int
	sumBytes    int
}

// planTiles cuts the inner dimension if tiles alone would leave SMs idle. In
// invariant mode the cuts depend on the whole matrix and nothing else, not even a rank's share of it.
func (g *gpu) planTiles(m *matrix, rows int) tilePlan {
	// A shorter split would end before its pipeline had filled.
	const minSplitLength = 4 * C.ROW_MULTIPLE
	t := g.chooseTiling(m, rows)
	tiles := divideUp(m.shape.Rows, t.weights)
	if t == directTiling {
		return tilePlan{tiling: t, grid: grid{X: tiles}}
	}
	plan := tilePlan{tiling: t, grid: grid{X: divideUp(rows, t.rows), Y: tiles}}
	if g.BatchInvariant {
		tiles = divideUp(cmp.Or(m.shape.WholeRows, m.shape.Rows), t.weights)
	} else {
		tiles *= plan.grid.X
	}
	splits := max(min((m.family().wantedBlocks+tiles/2)/tiles, m.stride/minSplitLength, C.MAX_SPLITS), 1)
	plan.splitLength = roundUp(divideUp(m.stride, splits), C.ROW_MULTIPLE)
	plan.grid.Z = divideUp(m.stride, plan.splitLength)
	switch {
	case plan.grid.Z == 1:
	case g.BatchInvariant && plan.grid.X > 1:
		plan.tiling, plan.grid.Z = m.family().folding, 1
	default:
		plan.sumBytes = plan.grid.Z * rows * strideFor(m.shape.Rows) * floatBytes
	}
	return plan
}

// maxSumBytes bounds the scratch memory that our kernels need for up to maxRows rows.
func (g *gpu) maxSumBytes(m *matrix, maxRows int) (most int) {
	step := m.family().tiled[0].rows
	for rows := step; rows < graphRows(maxRows)+step; rows += step {
		most = max(most, g.planTiles(m, rows).sumBytes)
	}
	return most
}
