package cpu

// #include "ops.h"
import "C"

import (
	"fmt"
	"math"
	"runtime"
	"unsafe"

	"github.com/baton-serving/baton/internal/device"
)

// A step is a batch as the kernels read it. Its slices are reused.
type step struct {
	kv      *kvCache
	spans   []span
	rows    []C.struct_row
	tiles   []C.struct_query_tile
	blocks  []device.BlockID // the block tables and the lists of states' blocks, end to end
	sources []C.struct_source
	longest int // the length of the longest sequence

	// recurrences is empty unless the cache has recurrent layers. It describes the rows as they were before any was dropped.
	recurrences []C.struct_recurrence
	droppedRows bool

	// rotations has the rows' values for each of rotaries, which serve all layers that share one.
	rotations []float32
	rotaries  map[device.Rotary]int // an index into rotations
}

// A span is the rows of one sequence.
type span struct{ rows, logitRows int }

func (s *step) plan(kv *kvCache, sequences []device.Sequence) error {
	s.kv, s.spans, s.rows, s.blocks, s.longest = kv, s.spans[:0], s.rows[:0], s.blocks[:0], 0
	s.sources, s.recurrences, s.droppedRows = s.sources[:0], s.recurrences[:0], false
	for i, sequence := range sequences {
		table, err := kv.layout.Table(sequence)
		if err != nil {
			return fmt.Errorf("sequence %d: %w", i, err)
		}
		if kv.layout.State.Blocks > 0 {
			s.addRecurrence(sequence)
		}
		for j, token := range sequence.Tokens {
			s.rows = append(s.rows, C.struct_row{token: C.int32_t(token), position: C.int32_t(sequence.Start + j), table: C.int32_t(len(s.blocks))})
		}
		s.spans = append(s.spans, span{rows: len(sequence.Tokens), logitRows: sequence.LogitRows})
		s.blocks = append(s.blocks, table...)
		s.longest = max(s.longest, sequence.Start+len(sequence.Tokens))
	}
	s.rowsChanged()
	return nil
}

func (s *step) rowsChanged() {
	s.tiles, s.rotations, s.rotaries = s.tiles[:0], s.rotations[:0], map[device.Rotary]int{}
	row := 0
	for _, span := range s.spans {
		for done := 0; done < span.rows; done += C.QUERY_TILE_TOKENS {
			s.tiles = append(s.tiles, C.struct_query_tile{
				first_row: C.int32_t(row + done),
				tokens:    C.int32_t(min(span.rows-done, C.QUERY_TILE_TOKENS)),
			})
		}
		row += span.rows
	}
}

// keepLogitRows drops the other rows, and calls move for each that changes place.
func (s *step) keepLogitRows(move func(to, from int)) {
	kept, end := 0, 0
	for i := range s.spans {
		span := &s.spans[i]
		end += span.rows
		for from := end - span.logitRows; from < end; from++ {
			if from != kept {
				s.rows[kept] = s.rows[from]
				move(kept, from)
			}
			kept++
		}
		span.rows = span.logitRows
	}
	s.rows, s.droppedRows = s.rows[:kept], s.droppedRows || kept < len(s.rows)
	s.rowsChanged()
}

// rotationsBy computes each row's cosines and sines once, and returns where they are.
// A table for all positions would cost more than this: 64 MB for a context of 128k.
func (s *step) rotationsBy(rotary device.Rotary, frequencies []float32) int {
	if at, known := s.rotaries[rotary]; known {
		return at
	}
	at, half, magnitude := len(s.rotations), len(frequencies), float32(factor(rotary.Magnitude))
	s.rotaries[rotary], s.rotations = at, append(s.rotations, make([]float32, (2*half+1)*len(s.rows))...)
	for r, row := range s.rows {
		rotation := s.rotations[at+(2*half+1)*r:]
		for i, frequency := range frequencies {
			// The angle is rounded to float32, as it is in training.
			sin, cos := math.Sincos(float64(float32(row.position) * frequency))
			rotation[i], rotation[half+i] = float32(cos)*magnitude, float32(sin)*magnitude
		}
		rotation[2*half] = rotary.QueryScale(int(row.position))
	}
	return at
}

// forC is valid until the pins are released.
func (s *step) forC(pins *runtime.Pinner) C.struct_step {
	return C.struct_step{
		tile_count: C.int(len(s.tiles)), longest: C.int(s.longest),
		rows:      (*C.struct_row)(pin(pins, s.rows)),
		tiles:     (*C.struct_query_tile)(pin(pins, s.tiles)),
		blocks:    (*C.int32_t)(pin(pins, s.blocks)),
		sources:   (*C.struct_source)(pin(pins, s.sources)),
		rotations: (*C.float)(pin(pins, s.rotations)),

		recurrence_count: C.int(len(s.recurrences)),
		recurrences:      (*C.struct_recurrence)(pin(pins, s.recurrences)),
	}
}

func pin[T any](pins *runtime.Pinner, slice []T) unsafe.Pointer {
	if len(slice) == 0 {
		return nil
	}
	pins.Pin(&slice[0])
	return unsafe.Pointer(&slice[0])
}
