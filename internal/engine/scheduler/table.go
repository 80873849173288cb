package scheduler

import (
	"slices"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/device"
)

// templateTokens allows for the end of a chat's prompt, which the next turn may spell differently.
const templateTokens = 32

func (s *Scheduler) entry(seq *Sequence, run, group int) *device.BlockID {
	return &seq.Blocks[run*len(s.cfg.Groups)+group]
}

// lacksRun reports whether seq's table is too short for so many tokens.
func (s *Scheduler) lacksRun(seq *Sequence, tokens int) bool {
	return len(seq.Blocks)*s.cfg.BlockSize < tokens*len(s.cfg.Groups)
}

// addRun needs the pool to have room for a block of each group.
func (s *Scheduler) addRun(seq *Sequence) {
	for range s.cfg.Groups {
		seq.Blocks = append(seq.Blocks, s.pool.Take())
	}
}

// lacksMiddle reports whether an import has no blocks for some of what it must now compute.
func (s *Scheduler) lacksMiddle(seq *Sequence) bool {
	return slices.ContainsFunc(s.cfg.Groups, func(g Group) bool {
		return s.cfg.firstRun(g, seq.Computed) < s.cfg.firstRun(g, seq.initial-1)
	})
}

// successor returns the entry that gets a block when this one gives up its own,
// or nil if the block is not part of a reserve that has further to go.
func (s *Scheduler) successor(seq *Sequence, run, group int) *device.BlockID {
	g := s.cfg.Groups[group]
	if g.Window == 0 {
		return nil
	}
	later := run + s.cfg.reserve(g)
	if later*len(s.cfg.Groups) >= len(seq.Blocks) || *s.entry(seq, later, group) != device.NoBlock {
		return nil
	}
	return s.entry(seq, later, group)
}

func (s *Scheduler) mayPublish(seq *Sequence) bool { return s.cfg.PrefixCaching && !seq.foreign }

// publish names the blocks that have become complete. One with a successor is left to slide:
// if another sequence shared it, giving it up would not make the room that the successor needs.
func (s *Scheduler) publish(seq *Sequence) {
	if !s.mayPublish(seq) || seq.Computed < (seq.published+1)*s.cfg.BlockSize {
		return
	}
	names := seq.blockNames(seq.Computed/s.cfg.BlockSize, s.cfg.BlockSize)
	for ; seq.published < len(names); seq.published++ {
		for group := range s.cfg.Groups {
			id := *s.entry(seq, seq.published, group)
			if id != device.NoBlock && s.successor(seq, seq.published, group) == nil {
				s.publishBlock(seq, seq.published, group)
			}
		}
	}
}

func (s *Scheduler) publishBlock(seq *Sequence, run, group int) {
	s.pool.Publish(*s.entry(seq, run, group), blockname.Block{Prefix: seq.names[run], Group: group}, seq.origin(run, s.cfg.BlockSize))
}

// slide gives up the blocks that have left a window since Computed was before. It keeps the
// window of the last computed token, which is what an export sends, and which covers all
// that a step in flight reads.
func (s *Scheduler) slide(seq *Sequence, before int) {
	for group, g := range s.cfg.Groups {
		if g.Window == 0 {
			continue
		}
		for run, end := s.cfg.firstRun(g, before-1), s.cfg.firstRun(g, seq.Computed-1); run < end; run++ {
			s.slidePast(seq, run, group)
		}
	}
}

func (s *Scheduler) slidePast(seq *Sequence, run, group int) {
	entry := s.entry(seq, run, group)
	if *entry == device.NoBlock {
		return
	}
	successor := s.successor(seq, run, group)
	if successor != nil && s.mayPublish(seq) {
		s.publishBlock(seq, run, group)
	}
	if s.endsLikelyPrefix(seq, run, s.cfg.Groups[group]) {
		s.pool.Release(*entry)
	} else {
		s.pool.ReleaseCold(*entry)
	}
	*entry = device.NoBlock
	if successor != nil {
		*successor = s.pool.Take()
	}
}

// endsLikelyPrefix reports whether a run is in a window that another request may well start
// from: where this one parted from earlier ones, as after a shared system prompt, or at
// the end of its prompt, as the next turn of a chat does if it leaves out the reasoning.
func (s *Scheduler) endsLikelyPrefix(seq *Sequence, run int, g Group) bool {
	inWindowBefore := func(earliest, latest int) bool {
		return run >= s.cfg.firstRun(g, earliest) && run < latest/s.cfg.BlockSize
	}
	branch := seq.branch * s.cfg.BlockSize
	return inWindowBefore(branch, branch) || inWindowBefore(seq.initial-templateTokens-s.cfg.BlockSize, seq.initial)
}

// regainLastWindow takes back, for a sequence that is about to release it, what has slid out of the window
// of its last complete run. The next turn of a chat starts there, so those blocks must not stay cold.
func (s *Scheduler) regainLastWindow(seq *Sequence) {
	for group, g := range s.cfg.Groups {
		for run := s.cfg.segmentRuns(g, 0, seq.published).start; g.Window > 0 && run < seq.published; run++ {
			entry := s.entry(seq, run, group)
			if id, known := s.pool.Lookup(seq.names[run].In(group)); known && *entry == device.NoBlock {
				s.pool.Share([]device.BlockID{id})
				*entry = id
			}
		}
	}
}

// release gives back all that a sequence still holds.
func (s *Scheduler) release(seq *Sequence) {
	held := seq.snapshots
	if held.rolling.blocks != nil {
		s.publishSnapshot(seq, held.rolling)
	}
	seq.snapshots = snapshots{}
	s.releaseBlocks(append(append(seq.Blocks, held.blocks()...), seq.State...))
	seq.Blocks, seq.State, seq.Computed, seq.published, seq.foreign = nil, nil, 0, 0, false
}
