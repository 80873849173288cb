package scheduler

import (
	"slices"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/device"
)

const (
	// snapshotShare is the part of the pool, one in so many blocks, that snapshots may take.
	// Those that follow an output get the same part of that.
	snapshotShare = 2
	// A snapshot must spare a later request one run of tokens for every so many of its blocks.
	blocksPerSparedRun = 32
	// A long sequence has a snapshot at every so many runs for each block of a state.
	intervalRunsPerBlock = 4
)

// SnapshotCounts describes a scheduler's snapshots of recurrent state.
type SnapshotCounts struct {
	// Held are in the pool now.
	Held int
	// Taken have entered the prefix cache from a step, and Skipped had no room. Both only rise.
	Taken, Skipped int
}

// snapshot is the recurrent state after so many runs, in blocks that have no name yet.
type snapshot struct {
	runs   int
	blocks []device.BlockID
	// rolling says that it follows an output, whose end is not known in advance. The next one
	// replaces it, and only the last is published, so that tiers and proxies never see the others.
	rolling bool
}

// snapshots are those that a sequence holds.
type snapshots struct {
	// hit is the one that its first step reads.
	hit []device.BlockID
	// planned are written by steps that have yet to be recorded. Each has blocks of its
	// own, since a sequence may end while a step that was launched ahead still runs.
	planned []snapshot
	// rolling is given up whenever its blocks are needed.
	rolling snapshot
	// last counts the runs of the latest one that is published, or will be.
	last int
}

// blocks lists all that is held, the end of the output last.
func (s *snapshots) blocks() []device.BlockID {
	var blocks []device.BlockID
	for _, planned := range s.planned {
		blocks = append(blocks, planned.blocks...)
	}
	return append(append(blocks, s.hit...), s.rolling.blocks...)
}

func (s *snapshots) rolls() bool {
	return s.rolling.blocks != nil || slices.ContainsFunc(s.planned, func(planned snapshot) bool { return planned.rolling })
}

// MaxSnapshots is how many snapshots of recurrent state the pool keeps at most.
func (c *Config) MaxSnapshots() int {
	if !c.recurrent() || !c.PrefixCaching {
		return 0
	}
	return c.Blocks / snapshotShare / c.StateBlocks
}

// snapshotBlock describes a block of a prefix's snapshot.
func (c *Config) snapshotBlock(prefix blockname.Name, index int) blockname.Block {
	return blockname.Block{Prefix: prefix, Group: len(c.Groups), Index: index}
}

// hasSnapshot reports whether a store has every block of a prefix's snapshot.
func (c *Config) hasSnapshot(prefix blockname.Name, has Has) bool {
	for index := range c.StateBlocks {
		if !has(c.snapshotBlock(prefix, index).Name()) {
			return false
		}
	}
	return true
}

func (s *Scheduler) lookupSnapshot(prefix blockname.Name) []device.BlockID {
	return s.pool.LookupSnapshot(s.cfg.snapshotBlock(prefix, 0).Name())
}

// planSnapshots finds room for those that are wanted after start tokens and up to end, and returns their saves.
func (s *Scheduler) planSnapshots(seq *Sequence, start, end int) (saves []device.StateSave) {
	size := s.cfg.BlockSize
	first, last := start/size+1, end/size
	if first > last || !s.mayPublish(seq) {
		return nil
	}
	gap := (s.cfg.StateBlocks + blocksPerSparedRun - 1) / blocksPerSparedRun
	for _, wanted := range s.likelyStarts(seq, last) {
		if wanted.runs < max(first, seq.snapshots.last+gap) || wanted.runs > last {
			continue
		}
		// A step that is launched ahead has a token that is not known yet.
		if wanted.runs*size <= len(seq.Tokens) && s.lookupSnapshot(seq.blockNames(wanted.runs, size)[wanted.runs-1]) != nil {
			seq.snapshots.last = wanted.runs
			continue
		}
		if len(saves) == device.MaxStateSaves-1 || !s.findSnapshotRoom(seq, wanted.rolling) {
			s.snapshots.Skipped++
			continue
		}
		wanted.blocks = s.takeState()
		seq.snapshots.planned = append(seq.snapshots.planned, wanted)
		saves = append(saves, device.StateSave{Tokens: wanted.runs * size, Blocks: wanted.blocks})
		if !wanted.rolling {
			seq.snapshots.last = wanted.runs
		}
	}
	return saves
}

// likelyStarts lists, in order, where other requests may well go on from seq, for a step that completes so
// many runs. Those are the places of endsLikelyPrefix, the last that the same prompt could use, and the end of the output.
func (s *Scheduler) likelyStarts(seq *Sequence, runs int) []snapshot {
	size := s.cfg.BlockSize
	beforeTemplate, promptEnd := (seq.initial-templateTokens)/size, (seq.initial-1)/size
	starts := []snapshot{{runs: seq.branch}, {runs: beforeTemplate}, {runs: promptEnd}}
	// The step that ends a prompt needs its saves for the others.
	if runs < beforeTemplate || seq.Computed >= seq.initial {
		starts = append(starts, snapshot{runs: runs - runs%(intervalRunsPerBlock*s.cfg.StateBlocks)})
	}
	slices.SortFunc(starts, func(a, b snapshot) int { return a.runs - b.runs })
	if runs > promptEnd {
		starts = append(starts, snapshot{runs: runs, rolling: true})
	}
	return slices.CompactFunc(starts, func(a, b snapshot) bool { return a.runs == b.runs })
}

// findSnapshotRoom reports whether seq may take the blocks of one more snapshot. It may evict others.
func (s *Scheduler) findSnapshotRoom(seq *Sequence, rolling bool) bool {
	if !s.pool.HasRoom(nil, s.cfg.StateBlocks) {
		return false
	}
	if rolling && seq.snapshots.rolls() {
		return true
	}
	limit := s.cfg.MaxSnapshots()
	if _, outputs := s.unpublished(); limit == 0 || (rolling && outputs >= max(1, limit/snapshotShare)) {
		return false
	}
	return s.trimSnapshots(limit - 1)
}

// unpublished counts the snapshots that have no name, and how many of those follow an output. One that is about to replace another is not counted.
func (s *Scheduler) unpublished() (all, rolling int) {
	for _, seq := range s.active {
		for _, planned := range seq.snapshots.planned {
			if !planned.rolling {
				all++
			}
		}
		if seq.snapshots.rolls() {
			all, rolling = all+1, rolling+1
		}
	}
	return all, rolling
}

// trimSnapshots evicts cached snapshots until there are at most so many in all, and reports whether it got there.
func (s *Scheduler) trimSnapshots(limit int) bool {
	unpublished, _ := s.unpublished()
	for s.pool.Snapshots()+unpublished > limit {
		if !s.pool.EvictSnapshot() {
			return false
		}
	}
	return true
}

// recordSnapshots lets go of those that a step has read or written.
func (s *Scheduler) recordSnapshots(seq *Sequence) {
	if !s.cfg.recurrent() {
		return
	}
	held := &seq.snapshots
	if held.hit != nil {
		s.releaseBlocks(held.hit)
		held.hit = nil
	}
	for len(held.planned) > 0 && held.planned[0].runs*s.cfg.BlockSize <= seq.Computed {
		written := held.planned[0]
		held.planned = held.planned[1:]
		s.dropRolling(seq)
		if written.rolling {
			held.rolling = written
		} else {
			s.publishSnapshot(seq, written)
			s.releaseBlocks(written.blocks)
		}
	}
}

func (s *Scheduler) publishSnapshot(seq *Sequence, written snapshot) {
	s.pool.PublishSnapshot(written.blocks, s.cfg.snapshotBlock(seq.names[written.runs-1], 0))
	s.snapshots.Taken++
}

func (s *Scheduler) dropRolling(seq *Sequence) {
	s.pool.Release(seq.snapshots.rolling.blocks...)
	seq.snapshots.rolling = snapshot{}
}

// rollingBlocks counts the blocks that makeRoom can take back.
func (s *Scheduler) rollingBlocks() (blocks int) {
	for i := 0; s.cfg.recurrent() && i < len(s.active); i++ {
		blocks += len(s.active[i].snapshots.rolling.blocks)
	}
	return blocks
}

// makeRoom is the pool's HasRoom, but drops rolling snapshots if that is enough. So none makes a request wait.
func (s *Scheduler) makeRoom(shared []device.BlockID, fresh int) bool {
	if s.pool.HasRoom(shared, fresh) {
		return true
	}
	if rolling := s.rollingBlocks(); rolling == 0 || !s.pool.HasRoom(shared, fresh-rolling) {
		return false
	}
	for i := 0; !s.pool.HasRoom(shared, fresh); i++ {
		s.dropRolling(s.active[i])
	}
	return true
}

// releaseBlocks is the pool's Release for blocks that may hold a snapshot. One
// that was loaded can exceed the limit, though only while no other is cached.
func (s *Scheduler) releaseBlocks(blocks []device.BlockID) {
	s.pool.Release(blocks...)
	if s.cfg.recurrent() {
		s.trimSnapshots(s.cfg.MaxSnapshots())
	}
}
