package device

import (
	"fmt"
	"slices"
)

// A HeadRun is heads that lie end to end both in a rank's page and in the whole page.
type HeadRun struct {
	// These are in bytes.
	Offset, WholeOffset, Bytes int
	// Replica says that a lower rank holds the same heads.
	Replica bool
}

// shard returns one rank's layout. It has the groups and pages of the whole, so that
// blocks, tables and hand-offs mean the same at every number of ranks. Only the pages are smaller.
func (l *KVLayout) shard(rank, ranks int) (*KVLayout, error) {
	if rank < 0 || rank >= ranks {
		return nil, fmt.Errorf("a KV cache cannot be that of rank %d of %d", rank, ranks)
	}
	own := &KVLayout{
		KVShape: l.KVShape, Whole: l, Depth: l.Depth, State: l.State, Groups: slices.Clone(l.Groups), Places: slices.Clone(l.Places), Pages: slices.Clone(l.Pages),
		Runs: make([][]HeadRun, len(l.Pages)),
	}
	own.Layers, own.Rank, own.Ranks = slices.Clone(l.Layers), rank, ranks
	for i := range own.Groups {
		own.Groups[i].Heads = HeadsOf(l.Groups[i].Heads, rank, ranks).Count
	}
	for i := range own.Pages {
		own.Pages[i].Heads = 0
	}
	if l.State.Blocks > 0 {
		if l.State.Heads%ranks != 0 {
			return nil, fmt.Errorf("%d ranks cannot share %d heads of recurrent state", ranks, l.State.Heads)
		}
		own.State.Heads /= ranks
	}
	for i, layer := range l.Layers {
		if err := checkKVHeads(layer.Heads, ranks); err != nil {
			return nil, err
		}
		heads, headBytes, page := HeadsOf(layer.Heads, rank, ranks), l.LayerBytes(layer)/layer.Heads, l.Places[i].Page
		own.Layers[i].Heads = heads.Count
		if layer.Recurrent() {
			headBytes = l.State.PieceBytes
		}
		// The recurrent layers of a page have the same place in it, in different blocks.
		if l.Places[i].FirstBlock > 0 {
			continue
		}
		run := HeadRun{
			Offset: own.Pages[page].Heads * headBytes, WholeOffset: l.Places[i].Offset + heads.First*headBytes, Bytes: heads.Count * headBytes,
			Replica: rank > 0 && HeadsOf(layer.Heads, rank-1, ranks) == heads,
		}
		own.Places[i].Offset, own.Runs[page] = run.Offset, append(own.Runs[page], run)
		own.Pages[page].Heads += heads.Count
		own.PageBytes = max(own.PageBytes, run.Offset+run.Bytes)
	}
	return own, nil
}

// ClearUnused zeroes the part that no layer uses of each whole page in data. It is rank 0's to do.
func (l *KVLayout) ClearUnused(page int, data []byte) {
	whole := l.Whole
	used := whole.Runs[page][0].Bytes
	for start := 0; l.Rank == 0 && used < whole.PageBytes && start < len(data); start += whole.PageBytes {
		clear(data[start+used : start+whole.PageBytes])
	}
}
