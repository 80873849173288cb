package scheduler

import (
	"slices"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/device"
)

// Segment is blocks for the later runs of a prefix, which are copied to or from
// the pool while steps go on. It never changes, so any goroutine may read it.
type Segment struct {
	// Names has one for each run of the prefix, from its start.
	Names []blockname.Name
	// First is the first run that the segment covers.
	First int
	// State has the blocks of the recurrent state at the segment's end, wherever that turns out to be.
	State []device.BlockID

	cfg *Config
	// blocks has a list for each group. A window's are not tied to runs, since
	// where it lies depends on how much of the prefix a source turns out to have.
	blocks [][]device.BlockID
}

// Part is one block of a segment.
type Part struct {
	blockname.Block
	Run int
	ID  device.BlockID
}

// segmentRuns are those of g that carry a prefix from first on to end. A window is
// that of the last token, which is what a connector moves.
func (c *Config) segmentRuns(g Group, first, end int) span {
	return span{max(first, c.firstRun(g, end*c.BlockSize-1)), end}
}

// Parts lists, group after group, the blocks for a prefix of end runs, and then those of its
// snapshot. A segment that is written may end early. One that is lent has only its full length.
func (s *Segment) Parts(end int) (parts []Part) {
	for group, g := range s.cfg.Groups {
		runs := s.cfg.segmentRuns(g, s.First, end)
		for run := runs.start; run < end; run++ {
			parts = append(parts, Part{blockname.Block{Prefix: s.Names[run], Group: group}, run, s.blocks[group][run-runs.start]})
		}
	}
	for index := 0; index < len(s.State) && end > s.First; index++ {
		parts = append(parts, Part{s.cfg.snapshotBlock(s.Names[end-1], index), end - 1, s.State[index]})
	}
	return parts
}

// Table is Parts, but for State, in the form of [Sequence.Blocks].
func (s *Segment) Table(end int) []device.BlockID {
	table := slices.Repeat([]device.BlockID{device.NoBlock}, end*len(s.cfg.Groups))
	for _, part := range s.Parts(end) {
		if !s.inState(part) {
			table[part.Run*len(s.cfg.Groups)+part.Group] = part.ID
		}
	}
	return table
}

func (s *Segment) inState(part Part) bool { return part.Group == len(s.cfg.Groups) }

// Before returns where the segment can end if the blocks of a run are not to be had.
// With a window or a state that is its start, as nobody has copied those that end at the run.
func (s *Segment) Before(run int) int {
	if s.cfg.recurrent() || slices.ContainsFunc(s.cfg.Groups, func(g Group) bool { return g.Window > 0 }) {
		return s.First
	}
	return run
}

// Has reports whether some store has a block.
type Has func(blockname.Name) bool

// Reach returns the end of the longest segment of names, from first on, that a store has.
func (s *Scheduler) Reach(names []blockname.Name, first int, has Has) int {
	_, end := s.cfg.longestPrefix(names, first, has, s.cfg.recurrent(), func(g Group, end int) span { return s.cfg.segmentRuns(g, first, end) })
	return end
}

// longestPrefix returns how far from first on a store has the groups with no window, and
// how far it also has what each other group needs for a prefix that ends there, and any snapshot.
func (c *Config) longestPrefix(names []blockname.Name, first int, has Has, needsSnapshot bool, needs func(g Group, end int) span) (full, end int) {
	full = len(names)
	for group, g := range c.Groups {
		for run := first; run < full && g.Window == 0; run++ {
			if !has(names[run].In(group)) {
				full = run
			}
		}
	}
	for end = full; ; {
		for needsSnapshot && end > first && !c.hasSnapshot(names[end-1], has) {
			end--
		}
		before := end
		for group, g := range c.Groups {
			for run := end - 1; g.Window > 0 && run >= needs(g, end).start; run-- {
				if !has(names[run].In(group)) {
					end = run // every longer prefix needs that run too
				}
			}
		}
		if end == before {
			return full, end
		}
	}
}

func (s *Scheduler) inPool(name blockname.Name) bool {
	_, known := s.pool.Lookup(name)
	return known
}
