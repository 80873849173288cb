package cuda

// #include "arguments.h"
import "C"

import (
	"fmt"
	"slices"

	"github.com/baton-serving/baton/internal/device"
)

// paddedHeadSizes are those that kernels exist for. Others take the next.
var paddedHeadSizes = []int{32, 64, 128, 256, 512}

// An attentionShape describes a kernel of kernels/attention.cuh.
type attentionShape struct {
	name string
	// size is the padded size of a head, and warps the number for each slice of it.
	size, warps, mmas, keys, stages int
	// blocksPerSM is about the number that fit.
	blocksPerSM int
}

// checkHeadSize refuses a layer that no kernel has room for.
func checkHeadSize(l device.KVLayer) error {
	largest := slices.Max(paddedHeadSizes)
	switch {
	case l.IsLatent() && (l.Latent > largest || l.HeadSize > C.WIDEST_LATENT_KEY):
		return fmt.Errorf("the GPU kernels take latents of up to %d elements, and %d with the rotated key, not %d and %d", largest, C.WIDEST_LATENT_KEY, l.Latent, l.HeadSize)
	case !l.IsLatent() && l.HeadSize > largest:
		return fmt.Errorf("the GPU kernels take attention heads of up to %d elements, not %d", largest, l.HeadSize)
	}
	return nil
}

// attentionShapes returns the kernels for a size of head that checkHeadSize allows.
func (g *gpu) attentionShapes(headSize int) (decode, prefill attentionShape) {
	i, _ := slices.BinarySearch(paddedHeadSizes, headSize)
	if i == len(paddedHeadSizes) {
		const size = C.WIDEST_LATENT_KEY
		return attentionShape{"decode", size, 1, 1, C.STAGE_KEYS, 2, 2}, attentionShape{"invariant_prefill", size, 2, 1, C.STAGE_KEYS, 2, 1}
	}
	size := paddedHeadSizes[i]
	if size > C.HEAD_SLICE {
		keys, warps := C.STAGE_KEYS*256/size, 4*256/size
		return attentionShape{"decode", size, 1, 1, keys, 2, 3}, attentionShape{"invariant_prefill", size, warps, 1, keys, 2, 1}
	}
	decode = attentionShape{"decode", size, 1, 1, C.STAGE_KEYS, 3, 4}
	if g.BatchInvariant {
		return decode, attentionShape{"invariant_prefill", size, 4, 1, C.STAGE_KEYS, 3, 2}
	}
	return decode, attentionShape{"prefill", size, 4, 2, C.STAGE_KEYS, 4, 2}
}

func (s attentionShape) slices() int { return max(s.size/C.HEAD_SLICE, 1) }

// summed is the number of a head's elements that it has sums for. It is less than size if the values are a part of the keys.
func (s attentionShape) summed() int { return min(s.size, s.slices()*C.HEAD_SLICE) }

func (s attentionShape) threads() int { return s.slices() * s.warps * warp }

// queries is the number that a block takes.
func (s attentionShape) queries() int { return s.warps * s.mmas * C.MMA_ROWS }

// blocks is the number that a tile of so many tokens takes.
func (s attentionShape) blocks(tokens int, h headCounts) int {
	return h.keys * divideUp(tokens*(h.queries/h.keys), s.queries())
}

func (s attentionShape) sharedBytes() int {
	rows, scores := s.stages*s.keys, 0
	if s.summed() == s.size {
		rows *= 2
	}
	if s.mmas > 1 {
		rows += s.queries()
	}
	if s.slices() > 1 {
		scores = s.slices() * s.queries() * s.keys
	}
	return rows*s.size*halfBytes + scores*floatBytes
}

// An attentionKernel is loaded, and knows its shape.
type attentionKernel struct {
	attentionShape
	kernel kernel
}

// A layerKind is the consecutive groups of a cache whose layers are alike. One plan serves all their layers.
type layerKind struct {
	device.KVLayer
	firstGroup, groups int
	decode, prefill    attentionKernel
	storeLatent        kernel // only for a latent kind
}

// decodeFor returns the kernel for decode tiles. A latent has more query heads than a decode block
// takes, and prefill's blocks read it half as often. In invariant mode both give the same bits.
func (k layerKind) decodeFor(queryHeads int) attentionKernel {
	if k.IsLatent() && queryHeads > k.decode.queries() {
		return k.prefill
	}
	return k.decode
}

// loadKinds returns a layout's kinds of layer, with their kernels.
func (g *gpu) loadKinds(layout *device.KVLayout) (kinds []layerKind, err error) {
	if err := checkDType(layout.DType); err != nil {
		return nil, err
	}
	for i, group := range layout.Groups {
		if err := checkHeadSize(group.KVLayer); err != nil {
			return nil, err
		}
		if i == 0 || group.KVLayer != layout.Groups[i-1].KVLayer {
			kinds = append(kinds, layerKind{KVLayer: group.KVLayer, firstGroup: i})
		}
		kinds[len(kinds)-1].groups++
	}
	return kinds, g.load(func(find kernelFinder) {
		load := func(s attentionShape) attentionKernel {
			name := fmt.Sprintf("%s_%d%s", s.name, s.size, formatSuffixes[layout.DType])
			return attentionKernel{s, find(fmt.Sprint("attention_", s.size), name, s.sharedBytes())}
		}
		for i := range kinds {
			decode, prefill := g.attentionShapes(kinds[i].HeadSize)
			kinds[i].decode, kinds[i].prefill = load(decode), load(prefill)
			if kinds[i].IsLatent() {
				kinds[i].storeLatent = find("store_latent", "store_latent"+formatSuffixes[layout.DType], C.WIDEST_LATENT_KEY*floatBytes)
			}
		}
	})
}
