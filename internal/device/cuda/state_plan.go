package cuda

// #include "arguments.h"
import "C"

import (
	"cmp"
	"slices"

	"github.com/baton-serving/baton/internal/device"
)

// The kernels' arguments must have room for every save.
const _ = uint(C.MAX_STATE_SAVES - device.MaxStateSaves)

// A graph has one tile for each sequence.
const _ = uint(C.DELTA_TILE_TOKENS - device.MaxGraphTokens)

// A statePlan says which states a step reads and saves. It serves every recurrent layer, and is empty if there is none.
type statePlan struct {
	sequences            []C.struct_DeltaSequence
	tiles                []C.struct_DeltaTile
	sequencesAt, tilesAt address
}

func (p *statePlan) emptied() statePlan {
	return statePlan{sequences: p.sequences[:0], tiles: p.tiles[:0]}
}

// addStates lists the states of the sequence whose rows come next. Their blocks go among the block tables.
func (s *step) addStates(given device.Sequence) {
	if s.kv.layout.State.Blocks == 0 || len(given.Tokens) == 0 {
		return
	}
	list := func(blocks []device.BlockID) C.int {
		s.blocks = append(s.blocks, blocks...)
		return C.int(len(s.blocks) - len(blocks))
	}
	q := C.struct_DeltaSequence{row: C.int(len(s.rows)), tokens: C.int(len(given.Tokens)), state: -1, save_count: C.int(len(given.Saves))}
	if given.Start > 0 {
		q.state = list(given.State)
	}
	for i, save := range given.Saves {
		q.saves[i] = C.struct_StateSave{tokens: C.int(save.Tokens - given.Start), state: q.state}
		if given.Start == 0 || !slices.Equal(save.Blocks, given.State) {
			q.saves[i].state = list(save.Blocks)
		}
	}
	s.states.sequences = append(s.states.sequences, q)
}

// planStates completes the plan. A graph has as many sequences as rows, and those that pad it have no tokens, state or saves.
func (s *step) planStates() {
	p := &s.states
	if len(p.sequences) == 0 {
		return
	}
	// Blocks start in order, and the longest should not be left for last.
	slices.SortStableFunc(p.sequences, func(a, b C.struct_DeltaSequence) int { return cmp.Compare(b.tokens, a.tokens) })
	for s.forGraph && len(p.sequences) < s.launchedRows {
		p.sequences = append(p.sequences, C.struct_DeltaSequence{state: -1})
	}
	for i, q := range p.sequences {
		for first := C.int(0); first < max(q.tokens, 1); first += C.DELTA_TILE_TOKENS {
			p.tiles = append(p.tiles, C.struct_DeltaTile{sequence: C.int(i), first: first})
		}
	}
}

// maxStatePlanBytes bounds what the states of so many rows and sequences add to a step's table.
func maxStatePlanBytes(layout *device.KVLayout, rows, sequences int) int {
	lists := min(sequences*(1+device.MaxStateSaves)*layout.State.Blocks*blockIDBytes, maxBlockTableBytes)
	return graphRows(rows)*(C.sizeof_struct_DeltaSequence+C.sizeof_struct_DeltaTile) + lists
}
