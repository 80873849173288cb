// Package scheduler owns the decisions of an engine: which sequences hold KV
// blocks, and which tokens each step computes. It does no I/O and reads no
// clock, so tests and simulations can drive it. One goroutine uses it.
//
// A step is Plan, run the plan's chunks, Record, then Append or Finish for each
// chunk that sampled. PlanAhead lets the next step start early. Every other
// method is called between steps.
//
// A sequence has blocks for each [Group] of layers. In a group with a window it
// holds only those that it will read or send, and the rest are cached or free.
//
// With recurrent layers it also has a working state, which each step overwrites. A prefix
// hit then needs a snapshot of the state, which steps save on their way if there is room.
//
// KV is copied from tiers and peers, and lent to peers, through a [Segment]. None of
// these ever waits for room, so they add no way to deadlock.
package scheduler

import (
	"slices"
	"time"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/engine/kvpool"
)

// Config sizes a scheduler.
type Config struct {
	Blocks, BlockSize int
	// Groups are those of the KV cache. None stands for one with no window.
	Groups []Group
	// StateBlocks is the size of a recurrent state, or 0 if the model has none.
	StateBlocks    int
	MaxSequences   int
	MaxBatchTokens int
	// StepTarget is the time that prompt chunks may fill a step to, by measured
	// cost. Zero leaves only MaxBatchTokens.
	StepTarget    time.Duration
	PrefixCaching bool
	// Observer, if not nil, is told of each block that enters or leaves the prefix cache.
	Observer blockname.Observer
	// OnCached, if not nil, is told of the blocks that a sequence leaves in the prefix cache, from its start on.
	OnCached func([]device.BlockID)
	// PlanLoad, if not nil, is asked about a sequence that is about to compute, and whose prefix
	// hit is the first of names. It returns up to which of them to load, or first for none.
	PlanLoad func(seq *Sequence, names []blockname.Name, first int) (end int)
}

// Scheduler serves sequences by priority, then in order of arrival. The two legs
// of a hand-off cannot deadlock in any order, as an import queues only once its
// export has all its blocks.
type Scheduler struct {
	cfg     Config
	pool    *kvpool.Pool
	cost    costModel
	parked  int
	waiting []*Sequence
	// active is in order of admission.
	active []*Sequence
	// streams counts the active sequences that will grow: all but exports.
	streams int
	// snapshots leaves Held to Load.
	snapshots SnapshotCounts
}

// Load is what a scheduler holds.
type Load struct {
	Running int
	// Queued sequences wait for room here, and Deferred ones for another worker or a tier.
	Queued, Deferred int
	// BatchFull says that MaxSequences are admitted, so no more will be whatever the pool has.
	BatchFull bool
	// Blocks counts a snapshot as cached if it would be given up for room.
	Blocks    kvpool.Counts
	Snapshots SnapshotCounts
	// Backlog counts the prompt tokens that admitted sequences have yet to compute.
	Backlog int
	// SecondsPerToken is the measured cost of a prompt token, or 0 until there is one.
	SecondsPerToken float64
}

// New returns a scheduler with an empty pool.
func New(cfg Config) *Scheduler {
	return &Scheduler{cfg: cfg.withDefaults(), pool: kvpool.New(cfg.Blocks, cfg.Observer, cfg.OnCached)}
}

// Load returns the present load.
func (s *Scheduler) Load() Load {
	load := Load{Queued: len(s.waiting), Deferred: s.parked, Blocks: s.pool.Counts(), SecondsPerToken: s.cost.secondsPerWork}
	load.BatchFull = len(s.active) >= s.cfg.MaxSequences
	if s.cfg.recurrent() {
		rolling := s.rollingBlocks()
		load.Blocks.Held, load.Blocks.Cached = load.Blocks.Held-rolling, load.Blocks.Cached+rolling
		unpublished, _ := s.unpublished()
		load.Snapshots = s.snapshots
		load.Snapshots.Held = s.pool.Snapshots() + unpublished
	}
	for _, seq := range s.active {
		if seq.Phase == Running {
			load.Running++
			load.Backlog += max(0, seq.uncomputed()-1)
		} else {
			load.Deferred++
		}
		if seq.Phase == Loading {
			load.Backlog += len(seq.Tokens) - 1 - len(seq.Segment.Names)*s.cfg.BlockSize
		}
	}
	return load
}

// Add takes in a sequence, which with its whole output must fit PoolTokens.
// An import is not queued until Reserve.
func (s *Scheduler) Add(seq *Sequence) {
	s.parked++
	if seq.Source == Compute {
		s.move(seq, Queued)
	}
}

// Reserve queues an import whose exporter has made its offer. A later Plan
// lists it as admitted, with Computed at the end of its cached prefix.
func (s *Scheduler) Reserve(seq *Sequence) {
	if seq.Phase == AwaitingKV {
		s.move(seq, QueuedToImport)
	}
}

// Imported records that verified KV fills an admitted import's blocks.
func (s *Scheduler) Imported(seq *Sequence, sameNumerics bool) {
	if seq.Phase == Importing {
		seq.foreign = !sameNumerics
		seq.advance(seq.Computed, &seq.Counts.Cache)
		seq.advance(min(seq.initial, s.reusable(seq)), &seq.Counts.Transfer)
		s.publish(seq)
		s.endImport(seq, true)
	}
	s.Unpin(seq)
}

// Unpin records that a sequence's transfer has ended. An import that was not
// Imported goes on to compute what it lacks.
func (s *Scheduler) Unpin(seq *Sequence) {
	seq.pinned = false
	switch seq.Phase {
	case AwaitingKV, QueuedToImport:
		if seq.awaitsToken {
			s.move(seq, AwaitingToken)
		} else {
			s.move(seq, Queued)
		}
	case Importing:
		s.endImport(seq, false)
	case AwaitingUnpin:
		s.Finish(seq)
	default: // an export that ended early leaves its sequence to go on
	}
}

// endImport lets an import go on from Computed. One that lacks the blocks or the state for
// that gives up the others too, as waiting for more while it held some could deadlock.
func (s *Scheduler) endImport(seq *Sequence, arrived bool) {
	lacksState := s.cfg.recurrent() && !arrived && seq.Computed > 0
	switch lacks := lacksState || s.lacksMiddle(seq); {
	case lacks && seq.awaitsToken:
		s.release(seq)
		s.move(seq, AwaitingToken)
	case lacks:
		s.requeue(seq)
	case seq.awaitsToken:
		s.move(seq, AdmittedAwaitingToken)
	default:
		s.move(seq, Running)
	}
}

// Supply gives a sequence the token that it awaits.
func (s *Scheduler) Supply(seq *Sequence, token int32) {
	seq.awaitsToken = false
	s.Append(seq, token)
	switch seq.Phase {
	case AwaitingToken:
		s.move(seq, Queued)
	case AdmittedAwaitingToken:
		s.move(seq, Running)
	default: // the token came before the transfer ended, or after Finish
	}
}

// Append adds a token that is known and not yet computed.
func (s *Scheduler) Append(seq *Sequence, token int32) { seq.Tokens = append(seq.Tokens, token) }

// Finish ends a sequence, whether it completed, was cancelled or failed.
func (s *Scheduler) Finish(seq *Sequence) {
	if seq.pinned || seq.Segment != nil {
		s.move(seq, AwaitingUnpin)
	} else {
		s.move(seq, Finished)
	}
}

// Audit checks the pool's accounts against every sequence that may hold blocks,
// and every segment that awaits its Return.
func (s *Scheduler) Audit(sequences []*Sequence, segments ...*Segment) error {
	owners := make([][]device.BlockID, len(sequences))
	for i, seq := range sequences {
		owners[i] = slices.Concat(seq.Blocks, seq.State, seq.snapshots.blocks())
	}
	for _, segment := range segments {
		owners = append(append(owners, segment.blocks...), segment.State)
	}
	return s.pool.Audit(owners)
}
