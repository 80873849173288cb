package scheduler

import (
	"math"
	"slices"

	"github.com/baton-serving/baton/internal/device"
)

// A draft is a guess at a token that has yet to be drawn. A step with drafts is Plan,
// AddDrafts, run, Record, then Append and AcceptDraft in turn for each right one, and DropDrafts.
//
// A sequence learns of a draft only once it is accepted, and then as of a step of one
// token. So a wrong one is never published, and slides no window. Its KV lies beyond
// Computed, where the real token overwrites it.

// draftShare is the part of the pool, one in so many blocks, that the states after a step's drafts
// may take if that evicts cached blocks. With no bound a few streams would empty the prefix cache.
const draftShare = 4

// OnlyDecodes reports whether each chunk is one token of a stream.
func (p *Plan) OnlyDecodes() bool {
	return !slices.ContainsFunc(p.Chunks, func(chunk Chunk) bool { return chunk.Kind != Decode || chunk.Seq.Destination == Export })
}

// HasDrafts reports whether any chunk has.
func (p *Plan) HasDrafts() bool {
	return slices.ContainsFunc(p.Chunks, func(chunk Chunk) bool { return len(chunk.Drafts) > 0 })
}

// DraftRows is the most tokens that a plan that OnlyDecodes should have with its drafts.
func (s *Scheduler) DraftRows(plan *Plan) int {
	if !s.cfg.recurrent() {
		return s.cfg.MaxBatchTokens
	}
	blocks, ofOneStream := s.pool.Counts(), (device.MaxStateSaves-1)*s.cfg.StateBlocks
	room := min(blocks.Free+blocks.Cached, max(blocks.Free, s.cfg.Blocks/draftShare, ofOneStream))
	return min(s.cfg.MaxBatchTokens, len(plan.Chunks)+room/s.cfg.StateBlocks)
}

// DraftLimit is the most drafts that a chunk of a plan that OnlyDecodes can have. A recurrent
// state cannot be taken back, so it is saved after each draft, and the right save is kept.
func (s *Scheduler) DraftLimit(plan *Plan, index int) int {
	if !s.cfg.recurrent() {
		return math.MaxInt
	}
	chunk, saves := plan.Chunks[index], device.MaxStateSaves-len(plan.States[index].Saves)
	if !s.mayPublish(chunk.Seq) {
		return saves
	}
	// The token that completes a run is left to a chunk of its own, which may take a snapshot.
	return min(saves, s.cfg.BlockSize-1-chunk.End%s.cfg.BlockSize)
}

// AddDrafts gives a chunk as many of drafts, which are within its DraftLimit, as the pool
// has room for. It preempts nobody, and the room is given back before the next Plan.
func (s *Scheduler) AddDrafts(plan *Plan, index int, drafts []int32) {
	chunk := &plan.Chunks[index]
	for count := 1; count <= len(drafts); count++ {
		needed, lacksRun := s.cfg.StateBlocks, s.lacksRun(chunk.Seq, chunk.End+count)
		if lacksRun {
			needed += len(s.cfg.Groups)
		}
		if !s.pool.HasRoom(nil, needed) {
			return
		}
		if lacksRun {
			s.addRun(chunk.Seq)
		}
		if s.cfg.recurrent() {
			plan.States[index].Saves = append(plan.States[index].Saves, device.StateSave{Tokens: chunk.End + count, Blocks: s.takeState()})
		}
		chunk.Drafts = drafts[:count]
	}
}

// draftSaves has the state after each of a chunk's drafts.
func (p *Plan) draftSaves(index int) []device.StateSave {
	if p.States == nil {
		return nil
	}
	saves := p.States[index].Saves
	return saves[len(saves)-len(p.Chunks[index].Drafts):]
}

// AcceptDraft notes that the token which was last appended to a chunk's sequence is its next draft, and so is computed.
func (s *Scheduler) AcceptDraft(plan *Plan, index int) {
	seq := plan.Chunks[index].Seq
	if s.cfg.recurrent() {
		save := &plan.draftSaves(index)[seq.Computed-plan.Chunks[index].End]
		seq.State, save.Blocks = save.Blocks, seq.State
	}
	s.record(Chunk{Seq: seq, Start: seq.Computed, End: seq.Computed + 1})
}

// DropDrafts gives back the blocks that a plan's drafts took and that no accepted one uses.
func (s *Scheduler) DropDrafts(plan *Plan) {
	for i, chunk := range plan.Chunks {
		if len(chunk.Drafts) == 0 {
			continue
		}
		for _, save := range plan.draftSaves(i) {
			s.pool.Release(save.Blocks...)
		}
		if seq := chunk.Seq; seq.Phase == Running {
			used := s.cfg.runsFor(seq.Computed) * len(s.cfg.Groups)
			s.pool.Release(seq.Blocks[used:]...)
			seq.Blocks = seq.Blocks[:used]
		}
	}
}
