package device

import (
	"fmt"
	"slices"
)

// MinBlockSize is the smallest block that a cache may have.
const MinBlockSize = 8

// CheckBlockSize refuses a number of slots that no device's cache may have.
func CheckBlockSize(size int) error {
	if !slices.Contains([]int{MinBlockSize, 16, 32, 64, 128}, size) {
		return fmt.Errorf("block size %d is not one of 8, 16, 32, 64, 128", size)
	}
	return nil
}

// BlockID is the index of a block in a [KVCache]. While it is in use, a block holds
// BlockSize token slots of every layer of one [KVGroup], or a part of one recurrent state.
type BlockID int32

// NoBlock stands in a block table for positions that a step does not need.
const NoBlock BlockID = -1

// KVLayer is what one layer of a model keeps of each token.
type KVLayer struct {
	// Heads counts key heads, of which there are as many as value heads.
	Heads, HeadSize int
	// Window, if not 0, is the number of positions that a token sees, its own included.
	Window int
	// Latent, if not 0, makes the layer latent. It then has one head and no Window, and keeps
	// only the key, whose first Latent elements are also the value.
	Latent int
	// State, if not 0, makes the layer recurrent. It then keeps nothing of each token, but
	// so many float32 values for each head and sequence, and has no HeadSize or Window.
	State int
}

// FirstSeen is the first position that the token at position attends to.
func (l KVLayer) FirstSeen(position int) int {
	if l.Window == 0 {
		return 0
	}
	return max(0, position+1-l.Window)
}

// FullLayers describes count layers that are alike and have no window.
func FullLayers(count, heads, headSize int) []KVLayer {
	return slices.Repeat([]KVLayer{{Heads: heads, HeadSize: headSize}}, count)
}

// KVShape describes a pool of KV blocks.
type KVShape struct {
	Layers []KVLayer
	Blocks int
	// BlockSize is the number of token slots in a block.
	BlockSize int
	// DType is the model's type. A device that rounds activations takes theirs from it.
	DType DType
	// Float8 stores keys and values in that type, and not in DType.
	Float8 bool
	// If Ranks is above 1, the pool is that of one rank of a [Group], and holds only that rank's
	// heads of the Layers.
	Rank, Ranks int
}

// Stored is the type of the keys and values in the pool.
func (s KVShape) Stored() DType {
	if s.Float8 {
		return Float8
	}
	return s.DType
}

// LayerBytes is the size of a layer's keys and values in one block.
func (s KVShape) LayerBytes(l KVLayer) int {
	return l.Heads * s.BlockSize * l.HeadValues() * s.Stored().Size()
}

// KVCache is the paged memory that attention reads. It does not know which
// blocks are in use. Slots past the end of a sequence may hold any bits, and
// never affect a result.
//
// ReadBlocks and WriteBlocks return when the copy is complete. They may be
// called from any goroutine while a queue works on other blocks or later layers.
type KVCache interface {
	// Layout must not be changed.
	Layout() *KVLayout
	// ReadBlocks copies one page of blocks to dst, whose length must be
	// len(blocks)*Whole.PageBytes, in the byte order that [KVLayout.String] names. Only
	// the first tokens slots of the run are live. The rest read as zeros, as does
	// any part of the page that no layer uses, so that nothing of an earlier request leaves.
	// A page of recurrent state has no slots, so tokens does not matter there.
	//
	// A rank's cache fills in only its own [HeadRun]s, and of those no replica.
	ReadBlocks(page int, blocks []BlockID, tokens int, dst []byte) error
	// WriteBlocks is the inverse of ReadBlocks, and fills replicas too.
	WriteBlocks(page int, blocks []BlockID, src []byte) error
	Close() error
}
