package device

import (
	"slices"
	"strings"
	"testing"
)

// hybrid describes a model in which every fourth layer has attention, and each key head serves so many value heads.
func hybrid(layers, kvHeads, values int) KVShape {
	state := KVLayer{Heads: 16, State: DeltaShape{KeySize: 128, ValueSize: 128, Values: values, Taps: 4}.State()}
	return KVShape{Layers: pattern(layers, 4, state, KVLayer{Heads: kvHeads, HeadSize: 256}), Blocks: 1, BlockSize: 16, DType: BFloat16}
}

var hybrids = map[string]KVShape{
	"Qwen3.5-0.8B": hybrid(24, 2, 1), "Qwen3.5-27B": hybrid(64, 4, 3), "Qwen3.5-35B-A3B": hybrid(40, 2, 2), "Qwen3.5-397B-A17B": hybrid(60, 2, 4),
}

func TestStatesWasteLittleAndOverlapNowhere(t *testing.T) {
	for name, shape := range hybrids {
		for _, shape.Float8 = range []bool{false, true} {
			l, err := shape.Layout()
			if err != nil {
				t.Fatal(err)
			}
			ends := make([]int, len(l.Pages))
			for i, layer := range l.Layers {
				place := l.Places[i]
				if l.HoldsState(place.Page) != layer.Recurrent() || place.FirstBlock != ends[place.Page] || l.Pages[place.Page].LastLayer < i {
					t.Errorf("%s: layer %d is at %+v", name, i, place)
				}
				ends[place.Page] += l.State.Pieces
			}
			taken := int64(l.State.Blocks) * l.BlockBytes()
			if slices.Max(ends) != l.State.Blocks || taken < shape.StateBytes() || 100*taken > 103*shape.StateBytes() {
				t.Errorf("%s: a state of %d bytes takes %d, in %d blocks", name, shape.StateBytes(), taken, l.State.Blocks)
			}
		}
	}
}

func TestRanksHoldEachHeadOfAStateOnce(t *testing.T) {
	for name, shape := range hybrids {
		for _, shape.Ranks = range RankCounts[1:] {
			for shape.Rank = range shape.Ranks {
				l, err := shape.Layout()
				if err != nil {
					t.Fatal(err)
				}
				bytes := l.Whole.State.Heads / shape.Ranks * l.State.PieceBytes
				want := []HeadRun{{WholeOffset: shape.Rank * bytes, Bytes: bytes}}
				for page, runs := range l.Runs {
					if l.HoldsState(page) && (!slices.Equal(runs, want) || bytes > l.PageBytes || l.Pages[page].Heads != l.State.Heads) {
						t.Errorf("%s, rank %d of %d: page %d has %+v, want %+v", name, shape.Rank, shape.Ranks, page, runs, want)
					}
				}
			}
		}
	}
}

func TestLayersThatNoCacheCanHold(t *testing.T) {
	state, attention := KVLayer{Heads: 2, State: 100}, KVLayer{Heads: 4, HeadSize: 8}
	for want, shape := range map[string]KVShape{
		"a layer that is not recurrent": {Layers: []KVLayer{state}},
		"of different sizes":            {Layers: []KVLayer{state, attention, {Heads: 2, State: 101}}},
		"cannot have a layer":           {Layers: []KVLayer{attention, {Heads: 2, State: 100, HeadSize: 8}}},
		"cannot share 2 heads":          {Layers: []KVLayer{state, attention}, Ranks: 4},
	} {
		shape.Blocks, shape.BlockSize, shape.DType = 1, 16, BFloat16
		if _, err := shape.Layout(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want %q", err, want)
		}
	}
}
