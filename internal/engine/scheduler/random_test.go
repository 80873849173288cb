package scheduler

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/baton-serving/baton/internal/engine/kvpool"
)

// world drives a scheduler at random over a pool whose slots hold a digest of
// the tokens that they were computed from, so a wrong or stale block shows.
type world struct {
	*testing.T
	*Scheduler
	random *rand.Rand
	slots  []uint64
	all    []*Sequence
	limits map[*Sequence]int
}

func digest(tokens []int32) (sum uint64) {
	for _, token := range tokens {
		sum = sum*1_000_003 + uint64(token) + 1
	}
	return sum
}

func (w *world) slot(seq *Sequence, position int) *uint64 {
	return &w.slots[int(seq.Blocks[position/w.cfg.BlockSize])*w.cfg.BlockSize+position%w.cfg.BlockSize]
}

func (w *world) fill(seq *Sequence, start, end int) {
	for position := start; position < end; position++ {
		*w.slot(seq, position) = digest(seq.Tokens[:position+1])
	}
}

func (w *world) check(seq *Sequence, end int) {
	for position := range end {
		if *w.slot(seq, position) != digest(seq.Tokens[:position+1]) {
			w.Fatalf("position %d of a sequence holds another's KV", position)
		}
	}
}

func (w *world) arrive() {
	room := w.cfg.Blocks * w.cfg.BlockSize
	tokens := make([]int32, 1+w.random.IntN(room-2))
	for i := range tokens {
		tokens[i] = int32(w.random.IntN(16) / 15) // mostly alike, so that prefixes are shared
	}
	source, destination := Compute, Local
	switch w.random.IntN(3) {
	case 1:
		destination = Export
	case 2:
		source = []KVSource{ImportWithToken, Import}[w.random.IntN(2)]
	}
	seq := NewSequence(kvpool.Name{}, tokens, source, destination)
	seq.Priority, seq.ScoresPrompt = w.random.Int32N(3), !seq.awaitsToken && w.random.IntN(4) == 0
	w.limits[seq] = len(tokens) + 2 + w.random.IntN(room-len(tokens)-1)
	w.all = append(w.all, seq)
	w.Add(seq)
}

func (w *world) step() {
	plan := w.Plan()
	for _, chunk := range plan.Chunks {
		w.check(chunk.Seq, chunk.Start)
		w.fill(chunk.Seq, chunk.Start, chunk.End)
	}
	w.Record(plan, 0)
	for _, chunk := range plan.Chunks {
		if chunk.Sampled > 0 {
			w.Append(chunk.Seq, int32(w.random.IntN(2)))
			if chunk.Seq.Destination == Export || len(chunk.Seq.Tokens) == w.limits[chunk.Seq] {
				w.Finish(chunk.Seq)
			}
		}
	}
}

// nudge does what a sequence's peer would do next.
func (w *world) nudge(seq *Sequence, fail bool) {
	switch {
	case seq.awaitsToken && w.random.IntN(2) == 0:
		w.Supply(seq, 1)
	case !seq.pinned:
	case fail:
		if seq.Source != Compute { // a failed transfer leaves rubbish, even after a cancel
			for position := seq.Computed; position < seq.initial && seq.Blocks != nil; position++ {
				*w.slot(seq, position) = 0
			}
		}
		w.Unpin(seq)
	case seq.Destination == Export && seq.Phase == AwaitingUnpin:
		w.check(seq, seq.Computed)
		w.Unpin(seq)
	case seq.Source != Compute && seq.Blocks != nil:
		w.fill(seq, seq.Computed, seq.initial)
		w.Imported(seq, w.random.IntN(4) > 0)
	case seq.Source != Compute && seq.Phase == AwaitingUnpin:
		w.Unpin(seq)
	case seq.Source != Compute:
		w.Reserve(seq)
	}
}

func TestRandomTrafficKeepsAccountsAndContentsAndEnds(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 1))
		cfg := Config{
			Blocks: 3 + random.IntN(10), BlockSize: 1 << random.IntN(3), MaxSequences: 1 + random.IntN(5),
			MaxBatchTokens: 1 + random.IntN(12), PrefixCaching: seed%4 > 0,
		}
		w := &world{T: t, Scheduler: New(cfg), random: random, slots: make([]uint64, cfg.Blocks*cfg.BlockSize), limits: map[*Sequence]int{}}
		w.arrive()
		for turn := 0; len(w.all) > 0 || turn < 300; turn++ {
			if turn > 20_000 {
				t.Fatalf("seed %d: stuck with %+v", seed, w.Load())
			}
			w.turn(turn < 300)
			if err := w.Audit(w.all); err != nil {
				t.Fatalf("seed %d, turn %d: %v", seed, turn, err)
			}
			w.all = slices.DeleteFunc(w.all, func(seq *Sequence) bool { return seq.Phase == Finished })
		}
		if load := w.Load(); load.Blocks.Held+load.Running+load.Queued+load.Deferred != 0 {
			t.Fatalf("seed %d: left with %+v", seed, load)
		}
	}
}

// turn does one thing. Without trouble nothing arrives, fails or is cancelled,
// so every sequence must end by itself.
func (w *world) turn(trouble bool) {
	roll := w.random.IntN(40)
	switch {
	case trouble && (roll < 3 || len(w.all) == 0):
		w.arrive()
	case roll > 20:
		w.step()
	case trouble && roll == 3:
		w.Finish(w.all[w.random.IntN(len(w.all))])
	default:
		w.nudge(w.all[w.random.IntN(len(w.all))], trouble && roll == 4)
	}
}

func TestAuditFindsALeak(t *testing.T) {
	s := small(4)
	s.Add(counting(1, 3, Compute, Local))
	step(s)
	if s.Audit(nil) == nil {
		t.Fatal("a block with no owner passed the audit")
	}
}
