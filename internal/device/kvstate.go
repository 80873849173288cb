package device

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
)

// StateGroup is a model's recurrent layers. Unlike a [KVGroup] it has no column in the
// block table: one state fills the same number of blocks however many tokens it sums up.
// Those are ordinary blocks of the pool, and may lie anywhere in it.
//
// A head's state is far larger than a page, so it is cut into pieces. One page of one block
// holds the same piece of every head, end to end. Ranks therefore share it by heads, as
// they do keys and values. A layer's pieces are in consecutive entries of a state's list of blocks.
type StateGroup struct {
	KVLayer
	// Blocks is the size of one state. It is 0 in a model with no recurrent layer.
	Blocks int
	// Pages is at most the layout's Depth. They are the last of the layout's pages.
	Pages int
	// Each head has Pieces pieces of PieceBytes, a power of two. What follows its values is zero.
	Pieces, PieceBytes int
}

// A StateSave asks for the recurrent state after a sequence's first Tokens tokens.
type StateSave struct {
	Tokens int
	Blocks []BlockID
}

// SavingInPlace returns s with one save, which overwrites its State after its last token. It has none if it lacks either.
func (s Sequence) SavingInPlace() Sequence {
	s.Saves = nil
	if len(s.State) > 0 && len(s.Tokens) > 0 {
		s.Saves = []StateSave{{Tokens: s.Start + len(s.Tokens), Blocks: s.State}}
	}
	return s
}

// MaxStateSaves bounds the saves of one sequence in one step.
const MaxStateSaves = 4

// minPieceBytes keeps a vector of 16 floats within one piece.
const minPieceBytes = 64

// Recurrent reports whether the layer keeps a state in place of keys and values.
func (l KVLayer) Recurrent() bool { return l.State != 0 }

// StateBytes is the size of one sequence's recurrent state, without padding.
func (s KVShape) StateBytes() (bytes int64) {
	for _, layer := range s.Layers {
		bytes += int64(layer.Heads) * int64(layer.State) * int64(Float32.Size())
	}
	return bytes
}

// HoldsState reports whether a page is one of the [StateGroup]'s.
func (l *KVLayout) HoldsState(page int) bool { return l.Pages[page].Group == len(l.Groups) }

// GroupBytes is the part of a block that a group's pages take. The [StateGroup] comes after the others.
func (l *KVLayout) GroupBytes(group int) int {
	if group == len(l.Groups) {
		return l.State.Pages * l.PageBytes
	}
	return l.Groups[group].Pages * l.PageBytes
}

// addStateGroup comes after the other groups, which decide the size of a block.
func (l *KVLayout) addStateGroup() error {
	var layers []int
	for i, layer := range l.Layers {
		if layer.Recurrent() {
			layers = append(layers, i)
		}
	}
	if len(layers) == 0 {
		return nil
	}
	kind := l.Layers[layers[0]]
	if slices.ContainsFunc(layers, func(i int) bool { return l.Layers[i] != kind }) {
		return errors.New("a KV cache cannot have recurrent layers of different sizes")
	}
	// Every page has as many layers, so that none has blocks which nothing writes.
	inPage := (len(layers) + l.Depth - 1) / l.Depth
	for len(layers)%inPage != 0 {
		inPage++
	}
	g := StateGroup{KVLayer: kind, Pages: len(layers) / inPage, PieceBytes: 1 << (bits.Len(uint(l.PageBytes/kind.Heads)) - 1)}
	g.Pieces = (kind.State*Float32.Size() + g.PieceBytes - 1) / g.PieceBytes
	g.Blocks = inPage * g.Pieces
	for index := range g.Pages {
		own := layers[index*inPage:][:inPage]
		for i, layer := range own {
			l.Places[layer] = KVPlace{Page: len(l.Pages), FirstBlock: i * g.Pieces}
		}
		l.Pages = append(l.Pages, KVPage{Group: len(l.Groups), Index: index, Heads: kind.Heads, LastLayer: own[inPage-1]})
		l.Runs = append(l.Runs, []HeadRun{{Bytes: kind.Heads * g.PieceBytes}})
	}
	l.State = g
	return nil
}

// checkState refuses a sequence whose state or saves do not fit the cache.
func (l *KVLayout) checkState(s Sequence) error {
	if l.State.Blocks == 0 {
		if len(s.State) != 0 || len(s.Saves) != 0 {
			return errors.New("it has a recurrent state, and the cache has no recurrent layer")
		}
		return nil
	}
	if len(s.Saves) > MaxStateSaves {
		return fmt.Errorf("it saves its state %d times, beyond the limit of %d", len(s.Saves), MaxStateSaves)
	}
	if len(s.Saves) > 0 && len(s.Tokens) == 0 {
		return errors.New("it saves its state, and has no token to compute")
	}
	if s.Start > 0 {
		if err := l.checkStateBlocks(s.State); err != nil {
			return err
		}
	}
	earliest := s.Start
	for _, save := range s.Saves {
		if save.Tokens < earliest || save.Tokens > s.Start+len(s.Tokens) {
			return fmt.Errorf("it cannot save its state after %d tokens, but only after %d to %d", save.Tokens, earliest, s.Start+len(s.Tokens))
		}
		if err := l.checkStateBlocks(save.Blocks); err != nil {
			return err
		}
		earliest = save.Tokens
	}
	return nil
}

func (l *KVLayout) checkStateBlocks(blocks []BlockID) error {
	if len(blocks) != l.State.Blocks {
		return fmt.Errorf("a recurrent state takes %d blocks, not %d", l.State.Blocks, len(blocks))
	}
	return l.checkBlocks(blocks, 1)
}
