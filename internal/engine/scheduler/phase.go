package scheduler

import (
	"slices"
	"sort"
)

// Phase is where a sequence stands. One that is computed here goes from Queued to
// Running, and back if it is preempted. On the way it is Loading for as long as a tier
// or a peer has more of its prefix. An import goes through AwaitingKV,
// QueuedToImport and Importing to Running, and skips the rest of these if its
// transfer fails. If it must then compute more than its windows have blocks for, or from a
// recurrent state that it lacks, it gives up its blocks and is Queued. So only a sequence
// with no blocks ever waits for room. Finish ends any phase.
type Phase uint8

// The phases.
const (
	// AwaitingKV waits for the exporter's offer, with no blocks and in no queue.
	AwaitingKV Phase = iota
	// AwaitingToken waits likewise for Supply, after a transfer that failed and left
	// it no blocks. With no offer standing, blocks taken now could be held against
	// a prefill worker that is itself waiting for room here.
	AwaitingToken
	// Queued waits for blocks to compute into.
	Queued
	// QueuedToImport waits for blocks to receive into.
	QueuedToImport
	// Importing has blocks that a transfer is writing.
	Importing
	// AdmittedAwaitingToken has blocks, and waits for Supply after its transfer has ended.
	AdmittedAwaitingToken
	// Loading has blocks, some of which a load is writing.
	Loading
	// Running has blocks and is computed.
	Running
	// AwaitingUnpin has ended, and keeps any blocks until its transfer and its load have too.
	AwaitingUnpin
	// Finished holds nothing.
	Finished
)

// place is where the scheduler keeps a sequence.
type place uint8

const (
	parked place = iota
	waiting
	// active takes one of the MaxSequences places.
	active
	gone
)

var placeOf = [...]place{
	AwaitingKV: parked, AwaitingToken: parked,
	Queued: waiting, QueuedToImport: waiting,
	Importing: active, Loading: active, AdmittedAwaitingToken: active, Running: active,
	AwaitingUnpin: gone, Finished: gone,
}

// move changes a sequence's phase. Within one place the sequence keeps its turn.
func (s *Scheduler) move(seq *Sequence, to Phase) {
	from := seq.Phase
	seq.Phase = to
	if placeOf[from] != placeOf[to] {
		s.leave(seq, placeOf[from])
		s.enter(seq, placeOf[to])
	}
	if to == Finished {
		s.regainLastWindow(seq)
		s.release(seq)
	}
}

func (s *Scheduler) enter(seq *Sequence, to place) {
	switch to {
	case parked:
		s.parked++
	case waiting:
		s.enqueue(seq, func(other *Sequence) bool { return other.Priority > seq.Priority })
	case active:
		s.active = append(s.active, seq)
		if seq.Destination == Local {
			s.streams++
		}
	case gone:
	}
}

func (s *Scheduler) leave(seq *Sequence, from place) {
	switch from {
	case parked:
		s.parked--
	case waiting:
		s.waiting = without(s.waiting, seq)
	case active:
		s.active = without(s.active, seq)
		if seq.Destination == Local {
			s.streams--
		}
	case gone:
	}
}

// requeue takes an active sequence's blocks, and queues it ahead of its equals.
func (s *Scheduler) requeue(seq *Sequence) {
	s.leave(seq, active)
	s.release(seq)
	seq.Phase = Queued
	s.enqueue(seq, func(other *Sequence) bool { return other.Priority >= seq.Priority })
}

// enqueue puts seq before the first waiting sequence that it overtakes.
func (s *Scheduler) enqueue(seq *Sequence, overtakes func(*Sequence) bool) {
	index := sort.Search(len(s.waiting), func(i int) bool { return overtakes(s.waiting[i]) })
	s.waiting = slices.Insert(s.waiting, index, seq)
}

func without(queue []*Sequence, seq *Sequence) []*Sequence {
	i := slices.Index(queue, seq)
	if i == 0 {
		queue[0] = nil
		return queue[1:]
	}
	return slices.Delete(queue, i, i+1)
}
