package scheduler

import (
	"slices"
	"testing"
)

func addWithPriorities(s *Scheduler, promptTokens int, priorities ...int32) (added []*Sequence) {
	for i, priority := range priorities {
		seq := counting(100*i+int(priority), promptTokens, Compute, Local)
		seq.Priority = priority
		s.Add(seq)
		added = append(added, seq)
	}
	return added
}

func TestLowerPriorityIsAdmittedFirstAndEqualsInOrder(t *testing.T) {
	s := small(32)
	seqs := addWithPriorities(s, 2, 5, 0, -1, 0)
	if plan, _ := step(s); !slices.Equal(plan.Admitted, []*Sequence{seqs[2], seqs[1], seqs[3], seqs[0]}) {
		t.Errorf("admitted %+v", plan.Admitted)
	}
}

func TestTheLastPriorityIsPreemptedHoweverOld(t *testing.T) {
	s := small(4)
	old := addWithPriorities(s, 3, 1)[0]
	step(s)
	addWithPriorities(s, 3, 0)
	for range 20 {
		if plan, _ := step(s); len(plan.Preempted) > 0 {
			if !slices.Equal(plan.Preempted, []*Sequence{old}) {
				t.Errorf("preempted %+v", plan.Preempted[0])
			}
			return
		}
	}
	t.Error("nothing was preempted")
}

func TestAScoredPromptReadsNoCacheAndGoesInBoundedChunks(t *testing.T) {
	s := New(Config{Blocks: 100, BlockSize: 4, MaxSequences: 8, MaxBatchTokens: 1000, PrefixCaching: true})
	first := counting(1, 100, Compute, Local)
	s.Add(first)
	step(s)
	s.Finish(first)
	for range 2 {
		scored := counting(1, 100, Compute, Local)
		scored.ScoresPrompt = true
		s.Add(scored)
	}
	expectStep(t, s, [2]int{0, 64})
	expectStep(t, s, [2]int{64, 100}, [2]int{0, 28})
	expectStep(t, s, [2]int{100, 101}, [2]int{28, 92})
}

func TestAStalledStreamSitsOutWhileOthersGoOn(t *testing.T) {
	s := small(32)
	slow := addWithPriorities(s, 3, 0, 0)[0]
	step(s)
	slow.Stalled = true
	expectStep(t, s, [2]int{3, 4})
	slow.Stalled = false
	expectStep(t, s, [2]int{3, 4}, [2]int{4, 5})
}

func TestAStalledRequestTakesNoRoomAndKeepsItsTurn(t *testing.T) {
	s := small(32)
	seqs := addWithPriorities(s, 3, 0, 0)
	seqs[0].Stalled = true
	if plan, _ := step(s); !slices.Equal(plan.Admitted, seqs[1:]) {
		t.Errorf("admitted %+v", plan.Admitted)
	}
	running := s.Plan()
	if s.PlanAhead(running, func(*Sequence) bool { return true }) != nil {
		t.Error("steps ran ahead, and would not have noticed the end of the stall")
	}
	seqs[0].Stalled = false
	if later := addWithPriorities(s, 3, 0); !slices.Equal(s.Plan().Admitted, []*Sequence{seqs[0], later[0]}) {
		t.Error("the stalled request lost its turn")
	}
}
