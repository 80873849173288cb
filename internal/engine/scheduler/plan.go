package scheduler

import (
	"slices"
	"time"
)

// Kind says what a chunk is computed for.
type Kind uint8

// The kinds.
const (
	// Decode is a sequence's only uncomputed token.
	Decode Kind = iota
	// Prefill is a prompt or part of one. After a preemption that includes the output so far.
	Prefill
	// Score is Prefill that also gives the logprob of each prompt token.
	Score
)

// Chunk is a run of one sequence's tokens to compute.
type Chunk struct {
	Seq        *Sequence
	Start, End int
	Kind       Kind
	// Sampled is the number of trailing rows from which a token is drawn: 1 if the
	// chunk reaches the last known token, and otherwise 0.
	Sampled int
	// Drafts are computed after End, each with a row that is drawn from. Only AddDrafts sets them.
	Drafts []int32
}

// Scored is the number of leading rows whose logits score the prompt token after them.
func (c Chunk) Scored() int {
	if c.Kind != Score {
		return 0
	}
	return c.End - c.Start - c.Sampled
}

// Plan is one step's work.
type Plan struct {
	Chunks []Chunk
	// States has one for each chunk, if the model has a recurrent state.
	States []ChunkState
	// Admitted sequences have just got all the blocks that their known tokens need.
	// For one that is Loading, the caller owes a Loaded.
	Admitted  []*Sequence
	Preempted []*Sequence
	// Carried is set by PlanAhead: for each chunk, the one in the plan before
	// that samples its token.
	Carried []int
	// ImportStarved says that an import waits for room, and that only exports
	// which have been computed hold any.
	ImportStarved bool
}

// Plan picks the next step: a token for each running stream, then prompts that
// are under way, then new sequences while there is room.
func (s *Scheduler) Plan() *Plan {
	plan := &Plan{Chunks: make([]Chunk, 0, len(s.active))}
	s.growActive(plan)
	budget := s.cost.budget(s.cfg.MaxBatchTokens, s.cfg.StepTarget)
	for _, seq := range s.active {
		if seq.Phase == Running && seq.uncomputed() == 1 && !seq.Stalled {
			plan.add(seq, budget.forStream(seq.Computed))
		}
	}
	for _, seq := range s.active {
		if seq.Phase == Running && seq.uncomputed() > 1 {
			plan.add(seq, budget.grant(seq))
		}
	}
	for passed := 0; passed < len(s.waiting); {
		seq := s.waiting[passed]
		if seq.Stalled && seq.Phase == Queued { // it would only keep its room from others
			passed++
			continue
		}
		if (seq.Phase == Queued && budget.spent()) || !s.admit(seq) {
			break
		}
		plan.Admitted = append(plan.Admitted, seq)
		if seq.Phase == Running {
			plan.add(seq, budget.grant(seq))
		}
	}
	plan.ImportStarved = len(s.active) == 0 && slices.ContainsFunc(s.waiting, func(seq *Sequence) bool { return seq.Phase == QueuedToImport })
	s.planStates(plan)
	return plan
}

func (p *Plan) add(seq *Sequence, tokens int) {
	if tokens == 0 {
		return
	}
	chunk := Chunk{Seq: seq, Start: seq.Computed, End: seq.Computed + tokens, Kind: Decode}
	if seq.scoring() {
		chunk.Kind = Score
	} else if seq.uncomputed() > 1 {
		chunk.Kind = Prefill
	}
	if tokens == seq.uncomputed() {
		chunk.Sampled = 1
	}
	p.Chunks = append(p.Chunks, chunk)
}

// PlanAhead plans the step after running, which is not yet recorded: one more
// token for each sequence that goesOn. It returns nil if Plan might do anything
// else, such as admit, preempt or work on a prompt.
//
// A sequence may be finished while a step of it is in flight. Its blocks can
// then only go to a later step, which the device runs later; the caller must wait
// for every step before it calls Plan, which may give blocks to a transfer.
func (s *Scheduler) PlanAhead(running *Plan, goesOn func(*Sequence) bool) *Plan {
	ahead, stepping, short := &Plan{}, 0, 0
	for i, chunk := range running.Chunks {
		if chunk.Sampled == 0 || chunk.Kind == Score || chunk.Seq.Destination == Export {
			return nil
		}
		if chunk.Seq.Phase != Running {
			continue
		}
		stepping++
		if goesOn(chunk.Seq) {
			ahead.Chunks = append(ahead.Chunks, Chunk{Seq: chunk.Seq, Start: chunk.End, End: chunk.End + 1, Kind: Decode, Sampled: 1})
			ahead.Carried = append(ahead.Carried, i)
			if s.lacksRun(chunk.Seq, chunk.End+1) {
				short += len(s.cfg.Groups)
			}
		}
	}
	// What could not be admitted still cannot, unless a sequence or a prompt has ended,
	// or it was only stalled. What a stream's window gives up, its next run takes again.
	madeRoom := len(ahead.Chunks) < len(running.Chunks) ||
		slices.ContainsFunc(running.Chunks, func(chunk Chunk) bool { return chunk.Kind != Decode || chunk.Seq.snapshots.hit != nil })
	if len(ahead.Chunks) == 0 || stepping != s.Load().Running || (len(s.waiting) > 0 && madeRoom) ||
		slices.ContainsFunc(s.waiting, func(seq *Sequence) bool { return seq.Stalled }) {
		return nil
	}
	if !s.pool.HasRoom(nil, short) {
		return nil
	}
	for _, chunk := range ahead.Chunks {
		if s.lacksRun(chunk.Seq, chunk.End) {
			s.addRun(chunk.Seq)
		}
	}
	s.planStates(ahead)
	return ahead
}

// Record notes that a plan's chunks were computed, and how long that took.
func (s *Scheduler) Record(plan *Plan, took time.Duration) {
	for _, chunk := range plan.Chunks {
		if chunk.Seq.Phase == Running {
			s.record(chunk)
		}
	}
	s.cost.observe(plan.Chunks, took)
}

func (s *Scheduler) record(chunk Chunk) {
	chunk.Seq.advance(chunk.End, &chunk.Seq.Counts.Computed)
	s.publish(chunk.Seq)
	s.slide(chunk.Seq, chunk.Start)
	s.recordSnapshots(chunk.Seq)
}

// growActive finds a run of blocks for each stream that has filled its last one, at the
// cost of the least urgent. So the most urgent always gets to finish.
func (s *Scheduler) growActive(plan *Plan) {
	isShort := func(seq *Sequence) bool {
		return seq.Phase == Running && s.lacksRun(seq, len(seq.Tokens))
	}
	var short []*Sequence // apart, as preemption changes s.active
	for _, seq := range s.active {
		if isShort(seq) {
			short = append(short, seq)
		}
	}
	for _, seq := range short {
		for isShort(seq) {
			if s.makeRoom(nil, len(s.cfg.Groups)) {
				s.addRun(seq)
			} else {
				plan.Preempted = append(plan.Preempted, s.preempt())
			}
		}
	}
}

// preempt sends the youngest sequence of the last priority back to the queue.
// There always is one to take: at the last, the one that asked for room.
func (s *Scheduler) preempt() *Sequence {
	var victim *Sequence
	for _, seq := range s.active {
		if seq.Destination == Local && seq.Phase == Running && (victim == nil || seq.Priority >= victim.Priority) {
			victim = seq
		}
	}
	s.requeue(victim)
	return victim
}
