package scheduler

import (
	"slices"

	"github.com/baton-serving/baton/internal/device"
)

// admit gives seq a place and its blocks, or does nothing.
func (s *Scheduler) admit(seq *Sequence) bool {
	return len(s.active) < s.cfg.MaxSequences && s.allocate(seq, s.headroom())
}

// headroom leaves each stream its next run, or taking blocks would only cause preemption.
func (s *Scheduler) headroom() int { return s.streams * len(s.cfg.Groups) }

// allocate gives seq all the blocks that its known tokens need, if that leaves spare ones, or
// does nothing. A sequence is therefore never stuck in the middle of its prompt.
func (s *Scheduler) allocate(seq *Sequence, spare int) bool {
	hit := s.findPrefix(seq)
	fresh := spare
	for _, g := range s.cfg.Groups {
		reserve, tail := s.freshRuns(seq, g, hit.runs)
		fresh += reserve.len() + tail.len()
	}
	// With no room for a second state, the snapshot becomes the working one. So a hit never needs more room than a miss.
	roomy := s.makeRoom(hit.blocks, fresh+s.cfg.StateBlocks)
	if !roomy && (hit.snapshot == nil || s.pool.IsHeld(hit.snapshot[0]) || !s.makeRoom(hit.blocks, fresh)) {
		return false
	}
	s.fillTable(seq, hit)
	if roomy {
		seq.State, seq.snapshots.hit = s.takeState(), hit.snapshot
	} else {
		s.pool.Unpublish(hit.snapshot)
		seq.State = hit.snapshot
	}
	seq.published, seq.branch = hit.runs, hit.branch
	if s.importsState(seq) {
		seq.Computed = hit.runs * s.cfg.BlockSize // which counts as cached only if the state comes
	} else {
		seq.snapshots.last = hit.runs
		seq.advance(hit.runs*s.cfg.BlockSize, &seq.Counts.Cache)
	}
	if seq.Phase == QueuedToImport {
		s.move(seq, Importing)
		return true
	}
	seq.Segment = s.planLoad(seq, hit.runs)
	if seq.Segment != nil {
		s.move(seq, Loading)
	} else {
		s.move(seq, Running)
	}
	return true
}

// span is the runs from start up to end.
type span struct{ start, end int }

func (r span) len() int { return max(0, r.end-r.start) }

// sharedRuns are those of g that seq needs from a prefix hit of so many runs. An
// import computes nothing before its last prompt token, so it needs only that one's window.
func (s *Scheduler) sharedRuns(seq *Sequence, g Group, hit int) span {
	next := hit * s.cfg.BlockSize
	if seq.Phase == QueuedToImport {
		next = max(next, seq.initial-1)
	}
	return span{s.cfg.firstRun(g, next), hit}
}

// freshRuns are those of g that get new blocks at admission. The tail is what the last
// token reads. Its blocks never change, so a transfer can be told of them at once. The
// reserve is for computing what lies before the tail, and slide moves it along.
func (s *Scheduler) freshRuns(seq *Sequence, g Group, hit int) (reserve, tail span) {
	runs := s.cfg.runsFor(len(seq.Tokens))
	if seq.Phase == QueuedToImport {
		return span{}, span{max(hit, s.cfg.firstRun(g, seq.initial-1)), runs}
	}
	tail = span{max(hit, s.cfg.firstRun(g, len(seq.Tokens)-1)), runs}
	return span{hit, min(hit+s.cfg.reserve(g), tail.start)}, tail
}

func (s *Scheduler) fillTable(seq *Sequence, hit prefixHit) {
	seq.Blocks = slices.Repeat([]device.BlockID{device.NoBlock}, s.cfg.runsFor(len(seq.Tokens))*len(s.cfg.Groups))
	s.pool.Share(hit.blocks) // before Take can evict any of them
	shared := hit.blocks
	for group, g := range s.cfg.Groups {
		for run := s.sharedRuns(seq, g, hit.runs).start; run < hit.runs; run++ {
			*s.entry(seq, run, group), shared = shared[0], shared[1:]
		}
		reserve, tail := s.freshRuns(seq, g, hit.runs)
		for _, fresh := range [...]span{reserve, tail} {
			for run := fresh.start; run < fresh.end; run++ {
				*s.entry(seq, run, group) = s.pool.Take()
			}
		}
	}
}

// prefixHit is the start of a sequence that need not be computed or sent.
type prefixHit struct {
	runs int
	// blocks are those of each group's sharedRuns, group after group, and then those of snapshot.
	blocks []device.BlockID
	// snapshot has the recurrent state after runs, unless a transfer will bring a later one.
	snapshot []device.BlockID
	// branch is where the sequence parts from all earlier ones. It is beyond runs
	// if the window that ends there has been evicted, or there is no snapshot.
	branch int
}

// findPrefix returns the longest prefix of which every group has all that seq will read.
func (s *Scheduler) findPrefix(seq *Sequence) (hit prefixHit) {
	if !s.cfg.PrefixCaching {
		return hit
	}
	names := seq.blockNames(s.reusable(seq)/s.cfg.BlockSize, s.cfg.BlockSize)
	needsSnapshot := s.cfg.recurrent() && !s.importsState(seq)
	full, end := s.cfg.longestPrefix(names, 0, s.inPool, needsSnapshot, func(g Group, end int) span { return s.sharedRuns(seq, g, end) })
	names = names[:end]
	if slices.ContainsFunc(s.cfg.Groups, func(g Group) bool { return g.Window == 0 }) {
		hit.branch = full
	}
	for group, g := range s.cfg.Groups {
		runs := s.sharedRuns(seq, g, len(names))
		hit.blocks = slices.Grow(hit.blocks, runs.len())
		for run := runs.start; run < runs.end; run++ {
			id, _ := s.pool.Lookup(names[run].In(group))
			hit.blocks = append(hit.blocks, id)
		}
	}
	if needsSnapshot && end > 0 {
		hit.snapshot = s.lookupSnapshot(names[end-1])
		hit.blocks = append(hit.blocks, hit.snapshot...)
	}
	// A prefix that ends before every window of an import needs no block, and is no hit.
	if len(hit.blocks) > 0 {
		hit.runs, hit.branch = len(names), max(hit.branch, len(names))
	}
	return hit
}
