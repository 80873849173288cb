package handoff

import (
	"errors"
	"slices"
	"time"
)

// pump sends at most one chunk of each export, so that no transfer and no
// control message waits long behind another.
func (x *exporter) pump(now time.Time) activity {
	state := resting
	for _, p := range x.peers {
		state = max(state, x.pollPath(p, now))
	}
	for _, e := range slices.Clone(x.offered) {
		if e.sendable() {
			state = max(state, x.sendChunk(e, now))
		}
		if e.sendable() && e.complete() {
			e.committed = true
			commit := about(kindCommit, e.id, e.prompt)
			commit.Checksum = e.checksum
			x.send(&e.claimant.line, commit, nil)
		}
		e.settleFlush()
	}
	return state
}

// sendable reports whether the importer is there to take the rest of e.
func (e *export) sendable() bool {
	return !e.ended() && !e.committed && e.wanted() && e.claimant.open()
}

// unsentLayer finds the lowest layer with blocks that are wanted and final.
func (e *export) unsentLayer() (layer int, ok bool) {
	for layer, unsent := range e.unsent {
		if unsent.next < e.ready[layer] {
			return layer, true
		}
	}
	return 0, false
}

func (e *export) settleFlush() {
	if _, unsent := e.unsentLayer(); e.flushed != nil && (!unsent || !e.sendable()) {
		close(e.flushed)
		e.flushed = nil
	}
}

// nextChunk takes up to limit blocks from layer, and from those of the layers
// after it, up to end, that have got just as far.
func (e *export) nextChunk(layer, end, limit int) Chunk {
	first := e.unsent[layer].next
	chunk := Chunk{Layer: layer, Layers: 1, First: first, Count: min(e.ready[layer]-first, limit)}
	for other := layer + 1; other < end && (chunk.Layers+1)*chunk.Count <= limit; other++ {
		if e.unsent[other].next != first || e.ready[other] < first+chunk.Count {
			break
		}
		chunk.Layers++
	}
	return chunk
}

func (x *exporter) sendChunk(e *export, now time.Time) activity {
	p := e.claimant
	layer, ok := e.unsentLayer()
	if !ok || p.unconsumed == Window {
		return resting
	}
	chunk := e.nextChunk(layer, layer+x.layers[layer].leftInGroup(), min(p.chunkBytes, p.path.MaxChunkBytes())/x.format.BlockBytes)
	payload, sum, err := p.path.Send(e.source, chunk)
	if errors.Is(err, ErrNotYet) {
		return polling
	}
	if err != nil {
		x.pathBroke(p, err, now)
		return resting
	}
	e.advance(chunk, sum, x.format.BlockBytes)
	p.unconsumed++
	x.send(&p.line, message{Kind: kindData, ID: e.id, Layer: chunk.Layer, Layers: chunk.Layers, First: chunk.First, Count: chunk.Count}, payload)
	return working
}
