package device

import (
	"slices"
	"testing"
)

// pattern returns so many layers, of which every period-th is full.
func pattern(layers, period int, sliding, full KVLayer) []KVLayer {
	all := slices.Repeat([]KVLayer{sliding}, layers)
	for i := period - 1; i < layers; i += period {
		all[i] = full
	}
	return all
}

func TestLayoutsWasteLittleAndOverlapNowhere(t *testing.T) {
	for name, c := range map[string]struct {
		layers        []KVLayer
		groups, depth int
	}{
		"Llama-3.1-8B": {FullLayers(32, 8, 128), 1, 32},
		"gpt-oss-120b": {pattern(36, 2, KVLayer{Heads: 8, HeadSize: 64, Window: 128}, KVLayer{Heads: 8, HeadSize: 64, Window: 0}), 2, 18},
		"Gemma 3 27B":  {pattern(62, 6, KVLayer{Heads: 16, HeadSize: 128, Window: 1024}, KVLayer{Heads: 16, HeadSize: 128, Window: 0}), 13, 5},
		"Gemma 4 31B":  {pattern(60, 6, KVLayer{Heads: 16, HeadSize: 256, Window: 1024}, KVLayer{Heads: 4, HeadSize: 512, Window: 0}), 11, 5},
		"Gemma 4 26B":  {pattern(30, 6, KVLayer{Heads: 8, HeadSize: 256, Window: 1024}, KVLayer{Heads: 2, HeadSize: 512, Window: 0}), 10, 3},
	} {
		l, err := KVShape{Layers: c.layers, Blocks: 1, BlockSize: 16, DType: BFloat16}.Layout()
		if err != nil || len(l.Groups) != c.groups || l.Depth != c.depth {
			t.Fatalf("%s: %d groups of depth %d, and the error %v", name, len(l.Groups), l.Depth, err)
		}
		used, ends := 0, make([]int, len(l.Pages))
		for i, layer := range c.layers {
			place := l.Places[i]
			if place.Offset != ends[place.Page] || l.Groups[l.GroupOf(i)].KVLayer != layer || l.Pages[place.Page].LastLayer < i {
				t.Errorf("%s: layer %d is at %+v", name, i, place)
			}
			ends[place.Page] += l.LayerBytes(layer)
			used += l.LayerBytes(layer)
		}
		if taken := len(l.Groups) * int(l.BlockBytes()); slices.Max(ends) != l.PageBytes || 10*taken > 11*used {
			t.Errorf("%s: the layers use %d of %d bytes", name, used, taken)
		}
	}
}

// Workers of different releases pair only if they name a layout alike.
func TestTheNameOfAPlainLayout(t *testing.T) {
	l, err := KVShape{Layers: FullLayers(2, 3, 64), Blocks: 1, BlockSize: 32, DType: BFloat16}.Layout()
	if want := "bfloat16[head:3](k[slot:2][dim:64][slot:16],v[slot:32][dim:64])"; err != nil || l.String() != want {
		t.Errorf("got %v and the error %v, want %s", l, err, want)
	}
}
