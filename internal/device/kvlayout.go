package device

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

// KVLayout says where each layer's KV lies. It follows from the shape alone, so it is
// the same on every device.
//
// Layers that are alike form groups, each with a block table of its own, so that a
// group with a window can give up blocks which the others keep. Any block can serve
// any group, because all are of one size: Depth pages. A page holds one of the largest
// layers, or as many smaller ones as fit. The pool is [Depth][Blocks] pages.
//
// Pages are numbered group after group. If all layers are alike, there is one group,
// and page i is layer i.
//
// In a rank's layout, the layers, groups and pages count only that rank's heads.
type KVLayout struct {
	KVShape
	Groups           []KVGroup
	State            StateGroup
	Depth, PageBytes int
	// Places has an entry for each layer, and Pages for each page of each group, and then of State.
	Places []KVPlace
	Pages  []KVPage
	// Whole is the layout with all heads, which may be this one.
	Whole *KVLayout
	// Runs says, for each page, where its heads lie in the page of Whole.
	Runs [][]HeadRun
}

// KVGroup is layers that share a block table.
type KVGroup struct {
	KVLayer
	// Pages is at most the layout's Depth.
	Pages int
}

// KVPage is one page of a group's blocks.
type KVPage struct {
	// Group is len(Groups) for the [StateGroup].
	Group int
	// Index is the page's place in a block, which is below Depth.
	Index int
	// Heads counts the key heads of all its layers, which lie end to end.
	Heads int
	// LastLayer completes the page.
	LastLayer int
}

// KVPlace is where a layer lies: Offset bytes into a page. A recurrent layer's
// pieces begin at entry FirstBlock of a state's list of blocks.
type KVPlace struct{ Page, Offset, FirstBlock int }

const (
	// maxKVGroups bounds the block tables of a sequence, unless its model has more kinds of layer.
	maxKVGroups = 16
	// MaxKeyGroup is the most slots whose keys are interleaved in a block that is read or written.
	MaxKeyGroup = 16
)

// Layout arranges the shape's layers. Its number of blocks plays no part in that.
func (s KVShape) Layout() (*KVLayout, error) {
	if err := CheckBlockSize(s.BlockSize); err != nil {
		return nil, err
	}
	if len(s.Layers) == 0 || s.DType.Size() < 2 || s.Blocks < 1 || s.Blocks > math.MaxInt32 {
		return nil, fmt.Errorf("a KV cache cannot have %d layers and %d blocks of %s", len(s.Layers), s.Blocks, s.DType)
	}
	l := &KVLayout{KVShape: s, Places: make([]KVPlace, len(s.Layers))}
	l.Whole, l.Rank, l.Ranks = l, 0, 1
	for _, layer := range s.Layers {
		if !layer.sound() {
			return nil, fmt.Errorf("a KV cache cannot have a layer of %+v", layer)
		}
		l.PageBytes = max(l.PageBytes, s.LayerBytes(layer))
		if layer.Recurrent() {
			l.PageBytes = max(l.PageBytes, layer.Heads*minPieceBytes)
		}
	}
	kinds := l.pagesByKind()
	if len(kinds) == 0 {
		return nil, errors.New("a KV cache needs a layer that is not recurrent")
	}
	l.Depth = l.chooseDepth(kinds)
	for _, pages := range kinds {
		for group := range slices.Chunk(pages, l.Depth) {
			l.addGroup(group)
		}
	}
	if err := l.addStateGroup(); err != nil {
		return nil, err
	}
	if s.Ranks > 1 {
		return l.shard(s.Rank, s.Ranks)
	}
	return l, nil
}

func (l KVLayer) sound() bool {
	const maxLayerValues, maxStateValues = 1 << 20, 1 << 26
	if l.Recurrent() {
		return min(l.Heads, l.State) > 0 && l.Heads <= maxStateValues/l.State && l == KVLayer{Heads: l.Heads, State: l.State}
	}
	if l.IsLatent() && (l.Latent < 0 || l.Latent > l.HeadSize || l.Heads != 1 || l.Window != 0) {
		return false
	}
	return min(l.Heads, l.HeadSize) > 0 && l.Heads <= maxLayerValues/l.HeadSize && l.Window >= 0
}

// pagesByKind returns, for each kind of layer that is not recurrent, the layers of each of its pages.
func (l *KVLayout) pagesByKind() (kinds [][][]int) {
	var order []KVLayer
	layersOf := map[KVLayer][]int{}
	for i, layer := range l.Layers {
		if layer.Recurrent() {
			continue
		}
		if layersOf[layer] == nil {
			order = append(order, layer)
		}
		layersOf[layer] = append(layersOf[layer], i)
	}
	for _, kind := range order {
		kinds = append(kinds, slices.Collect(slices.Chunk(layersOf[kind], l.PageBytes/l.LayerBytes(kind))))
	}
	return kinds
}

// chooseDepth returns the depth at which a long sequence takes the least room, and of those the one with the fewest groups.
func (l *KVLayout) chooseDepth(kinds [][][]int) (best int) {
	const windowsInLongSequence = 8
	leastRoom := math.MaxInt
	for depth := len(slices.MaxFunc(kinds, func(a, b [][]int) int { return cmp.Compare(len(a), len(b)) })); depth > 0; depth-- {
		groups, room := 0, 0
		for _, pages := range kinds {
			count, length := (len(pages)+depth-1)/depth, 1
			if l.Layers[pages[0][0]].Window == 0 {
				length = windowsInLongSequence
			}
			groups, room = groups+count, room+count*depth*length
		}
		if room < leastRoom && groups <= max(maxKVGroups, len(kinds)) {
			best, leastRoom = depth, room
		}
	}
	return best
}

func (l *KVLayout) addGroup(pages [][]int) {
	kind := l.Layers[pages[0][0]]
	for index, layers := range pages {
		for i, layer := range layers {
			l.Places[layer] = KVPlace{Page: len(l.Pages), Offset: i * l.LayerBytes(kind)}
		}
		l.Pages = append(l.Pages, KVPage{Group: len(l.Groups), Index: index, Heads: len(layers) * kind.Heads, LastLayer: layers[len(layers)-1]})
		l.Runs = append(l.Runs, []HeadRun{{Bytes: len(layers) * l.LayerBytes(kind)}})
	}
	l.Groups = append(l.Groups, KVGroup{kind, len(pages)})
}

// BlockBytes is the size of a block.
func (l *KVLayout) BlockBytes() int64 { return int64(l.Depth) * int64(l.PageBytes) }

// GroupOf returns the index of a layer's group.
func (l *KVLayout) GroupOf(layer int) int { return l.Pages[l.Places[layer].Page].Group }

// PageOffset is the distance in bytes from the start of the pool to a page of block 0.
// Each further block's is PageBytes on.
func (l *KVLayout) PageOffset(page int) int { return l.Pages[page].Index * l.Blocks * l.PageBytes }

// KeyGroup is the number of slots whose keys are interleaved in a block that is read or written.
func (l *KVLayout) KeyGroup() int { return min(l.BlockSize, MaxKeyGroup) }

// String names the order of the bytes that ReadBlocks gives. Caches of one model
// can exchange blocks if it is the same.
func (l *KVLayout) String() string {
	return l.Describe(func(g KVGroup) string {
		return fmt.Sprintf("(k[slot:%d][dim:%d][slot:%d],v[slot:%d][dim:%d])", l.BlockSize/l.KeyGroup(), g.HeadSize, l.KeyGroup(), l.BlockSize, g.HeadSize)
	})
}

// Describe names the bytes of each kind of layer, given a name for those of one head of keys and values.
// A latent head lies slot after slot on every device.
func (l *KVLayout) Describe(head func(KVGroup) string) string {
	names := make([]string, len(l.Groups))
	for i, group := range l.Groups {
		if group.IsLatent() {
			names[i] = fmt.Sprintf("%s[slot:%d](latent[dim:%d],k[dim:%d])", l.Stored(), l.BlockSize, group.Latent, group.HeadSize-group.Latent)
		} else {
			names[i] = fmt.Sprintf("%s[head:%d]%s", l.Stored(), group.Heads, head(group))
		}
	}
	if g := l.State; g.Blocks > 0 {
		names = append(names, fmt.Sprintf("state[piece:%d][head:%d]float32[%d]", g.Pieces, g.Heads, g.PieceBytes/Float32.Size()))
	}
	return strings.Join(slices.Compact(names), "+")
}

// CheckLayer refuses a layer that the pool does not have.
func (l *KVLayout) CheckLayer(layer int) error {
	if layer < 0 || layer >= len(l.Layers) {
		return fmt.Errorf("layer %d is outside the cache's %d", layer, len(l.Layers))
	}
	return nil
}

// CheckCopy checks the arguments of ReadBlocks or WriteBlocks.
func (l *KVLayout) CheckCopy(page int, blocks []BlockID, tokens, bytes int) error {
	switch want := len(blocks) * l.Whole.PageBytes; {
	case page < 0 || page >= len(l.Pages):
		return fmt.Errorf("page %d is outside the cache's %d", page, len(l.Pages))
	case bytes != want:
		return fmt.Errorf("%d blocks take %d bytes, not %d", len(blocks), want, bytes)
	case !l.HoldsState(page) && (tokens < 0 || tokens > len(blocks)*l.BlockSize):
		return fmt.Errorf("%d tokens do not fit %d blocks of %d", tokens, len(blocks), l.BlockSize)
	}
	return l.checkBlocks(blocks, 1)
}

func (l *KVLayout) checkBlocks(blocks []BlockID, stride int) error {
	for i := 0; i < len(blocks); i += stride {
		if blocks[i] < 0 || int(blocks[i]) >= l.Blocks {
			return fmt.Errorf("block %d is outside the cache's %d", blocks[i], l.Blocks)
		}
	}
	return nil
}

// Table checks a sequence, and returns the part of its block table that covers its positions.
func (l *KVLayout) Table(s Sequence) ([]BlockID, error) {
	const maxStart = 1 << 27 // keeps the kernels' arithmetic on positions in range
	groups, length := len(l.Groups), s.Start+len(s.Tokens)
	if s.Start < 0 || s.Start > maxStart || length > len(s.Blocks)/groups*l.BlockSize {
		return nil, fmt.Errorf("%d blocks of %d do not cover positions %d to %d", len(s.Blocks)/groups, l.BlockSize, s.Start, length-1)
	}
	if s.LogitRows < 0 || s.LogitRows > len(s.Tokens) {
		return nil, fmt.Errorf("it wants logits for %d of its %d tokens", s.LogitRows, len(s.Tokens))
	}
	table := s.Blocks[:(length+l.BlockSize-1)/l.BlockSize*groups]
	for i, group := range l.Groups {
		first := min(group.FirstSeen(s.Start)/l.BlockSize*groups+i, len(table))
		if err := l.checkBlocks(table[first:], groups); err != nil {
			return nil, err
		}
	}
	return table, l.checkState(s)
}
