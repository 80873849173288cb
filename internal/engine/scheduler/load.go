package scheduler

import (
	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/request"
)

// planLoad gives a sequence that has just got its blocks a segment, if any of it is to be loaded.
func (s *Scheduler) planLoad(seq *Sequence, hit int) *Segment {
	runs := seq.reusable() / s.cfg.BlockSize
	if s.cfg.PlanLoad == nil || !s.cfg.resumes() || hit == runs {
		return nil
	}
	names := seq.blockNames(runs, s.cfg.BlockSize)
	end := s.cfg.PlanLoad(seq, names, hit)
	if end <= hit {
		return nil
	}
	// A window group's reserve and tail have room for any one window.
	segment := &Segment{Names: names[:end], First: hit, State: seq.State, cfg: &s.cfg, blocks: make([][]device.BlockID, len(s.cfg.Groups))}
	for group := range s.cfg.Groups {
		for run := hit; run < s.cfg.runsFor(len(seq.Tokens)); run++ {
			if id := *s.entry(seq, run, group); id != device.NoBlock {
				segment.blocks[group] = append(segment.blocks[group], id)
			}
		}
	}
	return segment
}

// Loaded records that nothing writes to a sequence's segment any more, and that whole runs
// at its start, which may be none, hold verified KV with this worker's numerics.
//
// Those enter the prefix cache, and the sequence is admitted anew from there, even if it
// then loads again. So it ends up Running or Loading, as in [Plan.Admitted], or else Queued.
func (s *Scheduler) Loaded(seq *Sequence, got request.PromptSources) {
	segment := seq.Segment
	seq.Segment = nil
	s.publishSegment(segment, got.Total()/s.cfg.BlockSize, func(run int) blockname.Origin { return seq.origin(run, s.cfg.BlockSize) })
	if seq.Phase == AwaitingUnpin {
		s.Finish(seq)
		return
	}
	seq.advance(seq.Computed+got.Host, &seq.Counts.Host)
	seq.advance(seq.Computed+got.Disk, &seq.Counts.Disk)
	seq.advance(seq.Computed+got.Peer, &seq.Counts.Peer)
	// The prefix is held throughout, or eviction would take this for a second use of it.
	prefix := s.findPrefix(seq).blocks
	s.pool.Share(prefix)
	s.release(seq)
	if !s.allocate(seq, 0) {
		s.requeue(seq)
	}
	s.releaseBlocks(prefix)
}

// publishSegment names the blocks of so many runs at a segment's start.
func (s *Scheduler) publishSegment(segment *Segment, runs int, origin func(run int) blockname.Origin) {
	for _, part := range segment.Parts(segment.First + runs) {
		if !segment.inState(part) {
			s.pool.Publish(part.ID, part.Block, origin(part.Run))
		} else if part.Index == 0 {
			s.pool.PublishSnapshot(segment.State, part.Block)
		}
	}
}

// resumes reports whether a sequence can go on from a prefix that is cached.
func (c *Config) resumes() bool { return c.PrefixCaching && (!c.recurrent() || c.MaxSnapshots() > 0) }

// Cached returns the length of the longest start of names that the pool has.
func (s *Scheduler) Cached(names []blockname.Name) int { return s.Reach(names, 0, s.inPool) }

// Lend pins the longest segment of names, from first on, that the pool and its tiers have
// between them and that there is room for now. It returns nil if there is none. The
// caller reads the parts that are missing from the tiers, and owes a Return.
func (s *Scheduler) Lend(names []blockname.Name, first int, inTiers Has) (segment *Segment, missing []Part) {
	for _, has := range []Has{func(name blockname.Name) bool { return s.inPool(name) || inTiers(name) }, s.inPool} {
		end := s.Reach(names, first, has)
		if end == first {
			break
		}
		segment = s.newSegment(names[:end], first)
		var shared []device.BlockID
		var absent []Part
		for _, part := range segment.Parts(end) {
			if id, known := s.pool.Lookup(part.Name()); known {
				shared, *segment.entry(part) = append(shared, id), id
			} else {
				absent = append(absent, part)
			}
		}
		if !s.pool.HasRoom(shared, len(absent)+s.headroom()) {
			continue
		}
		s.pool.Share(shared)
		for i := range absent {
			absent[i].ID = s.pool.Take()
			*segment.entry(absent[i]) = absent[i].ID
		}
		return segment, absent
	}
	return nil, nil
}

// Preload takes blocks for as much of a prefix as the pool lacks and has to spare, or returns nil.
// It evicts nothing, and leaves requests half of what is free. The caller owes a Return.
func (s *Scheduler) Preload(names []blockname.Name) *Segment {
	if len(s.waiting) > 0 || !s.cfg.resumes() || (s.cfg.recurrent() && s.Load().Snapshots.Held >= s.cfg.MaxSnapshots()) {
		return nil
	}
	first := s.Cached(names)
	limit := (s.pool.Counts().Free - s.headroom()) / 2
	end := len(names)
	for end > first && s.cfg.segmentBlocks(first, end) > limit {
		end--
	}
	if end == first {
		return nil
	}
	segment := s.newSegment(names[:end], first)
	for _, part := range segment.Parts(end) {
		*segment.entry(part) = s.pool.Take()
	}
	return segment
}

// Return gives back a segment of Lend or Preload, which nothing may use any more.
// Its first filled runs have been written and verified, and enter the prefix cache.
func (s *Scheduler) Return(segment *Segment, filled int) {
	s.publishSegment(segment, filled, func(int) blockname.Origin { return blockname.Origin{} })
	s.releaseBlocks(append(segment.Table(len(segment.Names)), segment.State...))
}

func (c *Config) segmentBlocks(first, end int) (blocks int) {
	blocks = c.StateBlocks
	for _, g := range c.Groups {
		blocks += c.segmentRuns(g, first, end).len()
	}
	return blocks
}

// newSegment returns a segment whose blocks have yet to be filled in.
func (s *Scheduler) newSegment(names []blockname.Name, first int) *Segment {
	segment := &Segment{Names: names, First: first, State: make([]device.BlockID, s.cfg.StateBlocks), cfg: &s.cfg}
	for _, g := range s.cfg.Groups {
		segment.blocks = append(segment.blocks, make([]device.BlockID, s.cfg.segmentRuns(g, first, len(names)).len()))
	}
	return segment
}

func (s *Segment) entry(part Part) *device.BlockID {
	if s.inState(part) {
		return &s.State[part.Index]
	}
	blocks := s.blocks[part.Group]
	return &blocks[len(blocks)-(len(s.Names)-part.Run)]
}
