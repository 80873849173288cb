package scheduler

import "github.com/baton-serving/baton/internal/device"

// ChunkState says where a chunk reads and writes its recurrent state, as in [device.Sequence].
type ChunkState struct {
	From []device.BlockID
	// Saves ends with the one into the sequence's own State. Those before it are snapshots.
	// AddDrafts appends one more for each draft.
	Saves []device.StateSave
}

// recurrent reports whether the model has a recurrent state.
func (c *Config) recurrent() bool { return c.StateBlocks > 0 }

func (s *Scheduler) takeState() []device.BlockID {
	if !s.cfg.recurrent() {
		return nil
	}
	state := make([]device.BlockID, s.cfg.StateBlocks)
	for i := range state {
		state[i] = s.pool.Take()
	}
	return state
}

// planStates comes last in planning, so that snapshots get only the room that nothing else has asked for.
func (s *Scheduler) planStates(plan *Plan) {
	if !s.cfg.recurrent() {
		return
	}
	plan.States = make([]ChunkState, len(plan.Chunks))
	for i, chunk := range plan.Chunks {
		seq, from, end := chunk.Seq, chunk.Seq.State, chunk.End
		if seq.snapshots.hit != nil && chunk.Start == seq.Computed {
			from = seq.snapshots.hit
		}
		// An export goes no further itself, so its own state can be the one that it hands off.
		if seq.Destination == Export {
			end = min(end, seq.initial-1)
		}
		saves := s.planSnapshots(seq, chunk.Start, end)
		plan.States[i] = ChunkState{From: from, Saves: append(saves, device.StateSave{Tokens: end, Blocks: seq.State})}
	}
}

// reusable is how many of seq's tokens may come from a cache or a transfer. A state that
// is handed off is the one before the last prompt token, even if the next one has come.
func (s *Scheduler) reusable(seq *Sequence) int {
	if s.importsState(seq) {
		return min(seq.reusable(), seq.initial-1)
	}
	return seq.reusable()
}

// importsState reports whether seq counts on a transfer for its recurrent state.
func (s *Scheduler) importsState(seq *Sequence) bool {
	return s.cfg.recurrent() && (seq.Phase == QueuedToImport || seq.Phase == Importing)
}
