package cuda

// #include "arguments.h"
import "C"

import (
	"cmp"
	"slices"
)

// An attentionPlan shares out a step's attention among blocks. It serves every layer of one kind.
type attentionPlan struct {
	// tables has, for each sequence, the index in step.blocks that its first entry has or would have.
	tables []int
	rows   []C.struct_KVRow
	rowsAt address

	decode, prefill tileList
	partials        int
	// mergedRows is the number of leading rows that include all those with partials.
	mergedRows int
}

// A tileList is the work of one kernel.
type tileList struct {
	tiles      []attentionTile
	at         address
	mostTokens int // in a tile
}

// pad adds tiles that have no tokens, and sizes the launch for tiles of so many.
func (l *tileList) pad(tiles, mostTokens int) {
	l.tiles, l.mostTokens = append(l.tiles, make([]attentionTile, tiles-len(l.tiles))...), mostTokens
}

type attentionTile = C.struct_AttentionTile

func keysOf(t attentionTile) int { return int(t.end_key - t.first_key) }

type headCounts struct{ queries, keys int }

const (
	// One thread merges a row's spans in turn.
	maxSpans = 64
	// Shorter spans save less time than their partial results take.
	minDecodeSpan, minPrefillSpan = 2 * C.STAGE_KEYS, 16 * C.STAGE_KEYS
)

// An attentionPlanner plans one kind of layer for one GPU.
type attentionPlanner struct {
	layerKind
	heads     headCounts
	invariant bool
	// So many decode tiles, or prefill blocks, fill the GPU.
	wantedDecodeTiles, wantedPrefillBlocks int
}

func (g *gpu) attentionPlanner(kind layerKind, queryHeads int) *attentionPlanner {
	heads := headCounts{queries: max(queryHeads, kind.Heads), keys: kind.Heads}
	kind.decode = kind.decodeFor(heads.queries)
	return &attentionPlanner{
		layerKind: kind, heads: heads, invariant: g.BatchInvariant,
		wantedDecodeTiles:   divideUp(2*kind.decode.blocksPerSM*g.hardware.Multiprocessors, kind.decode.blocks(1, heads)),
		wantedPrefillBlocks: kind.prefill.blocksPerSM * g.hardware.Multiprocessors,
	}
}

// graphTileTokens is the number of a sequence's tokens that the blocks of one decode tile have room for. They read the KV once.
func (a *attentionPlanner) graphTileTokens() int {
	return max(a.decode.queries()/(a.heads.queries/a.heads.keys), 1)
}

// maxPartials bounds a step's partial results. Invariant spans have a fixed length,
// so it takes more of them, though wide heads get no more memory than others. Tokens that find
// none left keep their keys whole, in the prefill kernel, which in that mode gives the same bits.
func (a *attentionPlanner) maxPartials() int {
	prefill := divideUp(a.wantedPrefillBlocks*a.prefill.queries(), a.heads.queries)
	if a.invariant {
		return 64/a.decode.slices()*a.wantedDecodeTiles + prefill
	}
	return 2*a.wantedDecodeTiles*a.graphTileTokens() + prefill
}

// eachTile visits the step's tokens in runs of one sequence. Each tile has all the keys that its tokens see.
func (a *attentionPlanner) eachTile(s *step, tables []int, visit func(attentionTile)) {
	first, tileTokens := 0, a.prefill.queries()
	if s.forGraph {
		tileTokens = a.graphTileTokens()
	}
	for i, q := range s.sequences {
		for done := 0; done < q.rows; done += tileTokens {
			tokens, position := C.int(min(tileTokens, q.rows-done)), s.rows[first+done].position
			visit(attentionTile{
				row: C.int(first + done), tokens: tokens, position: position, table: C.int(tables[i]),
				first_key: C.int(a.FirstSeen(int(position))), end_key: position + tokens, span: -1,
			})
		}
		first += q.rows
	}
}

// planAttention completes the plan for one of the cache's kinds. For a graph it pads
// the plan, so that the launches depend neither on the lengths nor on which rows share a sequence.
func (g *gpu) planAttention(s *step, kind, queryHeads int) {
	a, p := g.attentionPlanner(s.kv.kinds[kind], queryHeads), &s.attention[kind]
	*p = attentionPlan{tables: p.tables, rows: p.rows[:0], decode: tileList{tiles: p.decode.tiles[:0]}, prefill: tileList{tiles: p.prefill.tiles[:0]}}
	a.listRows(s, p)
	a.listTiles(s, p)
	if !s.forGraph {
		return
	}
	tiles := s.launchedRows + a.wantedDecodeTiles
	for tiles < len(p.decode.tiles) {
		tiles *= 2
	}
	p.decode.pad(tiles, a.graphTileTokens())
	p.mergedRows = s.launchedRows
	if len(p.prefill.tiles) > 0 { // which found no partials left
		p.prefill.pad(s.launchedRows, a.graphTileTokens())
	}
}

func (a *attentionPlanner) listRows(s *step, p *attentionPlan) {
	blockSize, groups := C.int(s.kv.layout.BlockSize), C.int(a.groups)
	a.eachTile(s, p.tables, func(t attentionTile) {
		for position := t.position; position < t.end_key; position++ {
			p.rows = append(p.rows, C.struct_KVRow{position: position, entry: t.table + position/blockSize*groups})
		}
	})
	for len(p.rows) < s.launchedRows {
		p.rows = append(p.rows, C.struct_KVRow{entry: -1})
	}
}

func (a *attentionPlanner) listTiles(s *step, p *attentionPlan) {
	decodes := func(t attentionTile) bool { return s.forGraph || t.tokens == 1 }
	decodeKeys, prefillKeys := 0, 0
	a.eachTile(s, p.tables, func(t attentionTile) {
		if decodes(t) {
			decodeKeys += keysOf(t)
		} else {
			prefillKeys += keysOf(t) * a.prefill.blocks(int(t.tokens), a.heads)
		}
	})
	// Spans of these lengths would give every block the same work.
	decodeSpan := max(divideUp(decodeKeys, a.wantedDecodeTiles), minDecodeSpan)
	prefillSpan := max(divideUp(prefillKeys, a.wantedPrefillBlocks), minPrefillSpan)

	maxPartials := a.maxPartials()
	a.eachTile(s, p.tables, func(t attentionTile) {
		list, cut := &p.prefill, spans{count: 1}
		if decodes(t) {
			list, cut = &p.decode, a.cut(t, (keysOf(t)+decodeSpan/2)/decodeSpan)
		} else if wanted := keysOf(t) / prefillSpan; wanted > 1 {
			cut = a.cut(t, wanted)
		}
		if cut.count > 1 && p.partials+int(t.tokens)*cut.count > maxPartials {
			list, cut = &p.prefill, spans{count: 1}
		}
		p.add(list, t, cut)
	})
	// Blocks start in order, and the longest should not be left for last.
	longestFirst := func(a, b attentionTile) int { return cmp.Compare(keysOf(b), keysOf(a)) }
	slices.SortFunc(p.prefill.tiles, longestFirst)
	slices.SortFunc(p.decode.tiles, longestFirst)
}

// spans are count runs of length positions each, from start on, that cover a tile's keys.
type spans struct{ start, length, count int }

// cut returns about the wanted number of spans. They meet between the kernels' stages,
// and in invariant mode at fixed positions, wherever a window begins.
func (a *attentionPlanner) cut(t attentionTile, wanted int) spans {
	first, end := int(t.first_key), int(t.end_key)
	start, length := first-first%C.INVARIANT_SPAN, C.INVARIANT_SPAN
	if !a.invariant {
		start = first - first%C.STAGE_KEYS
		length = roundUp(divideUp(end-start, min(max(wanted, 1), maxSpans)), C.STAGE_KEYS)
	}
	return spans{start, length, divideUp(end-start, length)}
}

// add lists a tile once for each span of its keys, and tells its rows where their partials are.
func (p *attentionPlan) add(list *tileList, t attentionTile, cut spans) {
	list.mostTokens = max(list.mostTokens, int(t.tokens))
	if cut.count == 1 {
		list.tiles = append(list.tiles, t)
		return
	}
	for row := t.row; row < t.row+t.tokens; row++ {
		p.rows[row].first_partial, p.rows[row].partials = C.int(p.partials), C.int(cut.count)
		p.partials += cut.count
	}
	p.mergedRows = int(t.row + t.tokens)
	for i := range cut.count {
		span, start := t, C.int(cut.start+i*cut.length)
		span.span, span.first_key, span.end_key = C.int(i), max(start, t.first_key), min(start+C.int(cut.length), t.end_key)
		list.tiles = append(list.tiles, span)
	}
}
