package cuda

// #include "arguments.h"
import "C"

import (
	"fmt"
	"slices"

	"github.com/baton-serving/baton/internal/device"
)

// A step is a batch as the kernels read it. Its slices are reused.
type step struct {
	kv        *kvCache
	sequences []sequence
	rows      []C.struct_Row
	blocks    []device.BlockID // the block tables and the states' lists, end to end
	// sources says where each row was before keepLogitRows.
	sources []int32
	longest int // the length of the longest sequence

	// decodes is set if every sequence has one token, and no row has been dropped.
	decodes bool
	dropped bool
	// forGraph is set if the step may become a graph. Its lists are then padded, so that its launches depend on launchedRows alone.
	forGraph bool
	// launchedRows is len(rows), rounded up for a graph.
	launchedRows int
	carries      bool

	// attention has a plan for each of the cache's kinds of layer.
	attention []attentionPlan
	states    statePlan
	// at is where the slices are on the device, once sent is set.
	at   struct{ rows, blocks, sources address }
	sent bool
}

// A sequence is consecutive rows of a step.
type sequence struct {
	rows, logitRows int
}

func (s *step) plan(kv *kvCache, sequences []device.Sequence) error {
	*s = step{
		kv: kv, decodes: true, attention: slices.Grow(s.attention[:0], len(kv.kinds))[:len(kv.kinds)],
		sequences: s.sequences[:0], rows: s.rows[:0], blocks: s.blocks[:0], sources: s.sources[:0], states: s.states.emptied(),
	}
	for i := range s.attention {
		s.attention[i].tables = s.attention[i].tables[:0]
	}
	for i, given := range sequences {
		table, err := kv.layout.Table(given)
		if err != nil {
			return fmt.Errorf("sequence %d: %w", i, err)
		}
		s.addTable(table, given.Start)
		s.addStates(given)
		for j, token := range given.Tokens {
			s.rows = append(s.rows, C.struct_Row{token: C.int(token), position: C.int(given.Start + j)})
		}
		s.sequences = append(s.sequences, sequence{rows: len(given.Tokens), logitRows: given.LogitRows})
		s.longest = max(s.longest, given.Start+len(given.Tokens))
		s.decodes = s.decodes && len(given.Tokens) == 1
	}
	s.launchFor(false)
	return nil
}

func (s *step) fitsGraph() bool {
	return len(s.rows) <= device.MaxGraphRows && !slices.ContainsFunc(s.sequences, func(q sequence) bool { return q.rows > device.MaxGraphTokens })
}

// launchFor sizes the launches for the rows that the step now has.
func (s *step) launchFor(graph bool) {
	s.forGraph, s.launchedRows = graph && len(s.rows) > 0, len(s.rows)
	if s.forGraph {
		s.launchedRows = graphRows(len(s.rows))
	}
}

// addTable gives each kind of layer a table of its own groups, from the start of its window on.
func (s *step) addTable(table []device.BlockID, start int) {
	groups := len(s.kv.layout.Groups)
	for i, kind := range s.kv.kinds {
		first := kind.FirstSeen(start) / s.kv.layout.BlockSize
		s.attention[i].tables = append(s.attention[i].tables, len(s.blocks)-first*kind.groups)
		if kind.groups == groups {
			s.blocks = append(s.blocks, table[first*groups:]...)
			continue
		}
		for run := range slices.Chunk(table[first*groups:], groups) {
			s.blocks = append(s.blocks, run[kind.firstGroup:][:kind.groups]...)
		}
	}
}

func (s *step) keepsEveryRow() bool {
	return !slices.ContainsFunc(s.sequences, func(q sequence) bool { return q.logitRows < q.rows })
}

// keepLogitRows drops the other rows, and returns the first that must be moved. A graph moves all, some to their own places.
func (s *step) keepLogitRows() (firstMoved int) {
	s.sources = s.sources[:0]
	end := 0
	for i := range s.sequences {
		q := &s.sequences[i]
		end += q.rows
		for from := end - q.logitRows; from < end; from++ {
			if from == len(s.sources) {
				firstMoved++
			}
			s.rows[len(s.sources)] = s.rows[from]
			s.sources = append(s.sources, int32(from))
		}
		q.rows = q.logitRows
	}
	s.rows = s.rows[:len(s.sources)]
	s.launchFor(s.forGraph)
	s.decodes, s.sent, s.dropped, s.states = false, false, true, s.states.emptied()
	if !s.forGraph {
		return firstMoved
	}
	for row := len(s.rows); row < s.launchedRows; row++ {
		s.sources = append(s.sources, int32(row))
	}
	return 0
}

// sections lists what the device needs. The block tables come last,
// since their length varies among the steps that share a graph.
func (s *step) sections() []section {
	padded := s.rows
	for len(padded) < s.launchedRows {
		padded = append(padded, C.struct_Row{padding: 1})
	}
	sections := []section{
		{bytesOf(padded), &s.at.rows}, {bytesOf(s.states.sequences), &s.states.sequencesAt}, {bytesOf(s.states.tiles), &s.states.tilesAt},
	}
	for i := range s.attention {
		p := &s.attention[i]
		sections = append(sections,
			section{bytesOf(p.rows), &p.rowsAt}, section{bytesOf(p.decode.tiles), &p.decode.at}, section{bytesOf(p.prefill.tiles), &p.prefill.at})
	}
	return append(sections, section{bytesOf(s.sources), &s.at.sources}, section{bytesOf(s.blocks), &s.at.blocks})
}
