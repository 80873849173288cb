package scheduler

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/engine/kvpool"
	"github.com/baton-serving/baton/internal/request"
)

func small(blocks int) *Scheduler {
	return New(Config{Blocks: blocks, BlockSize: 4, MaxSequences: 8, MaxBatchTokens: 10, PrefixCaching: true})
}

// counting returns a sequence of the tokens first, first+1, ...
func counting(first, count int, source KVSource, destination KVDestination) *Sequence {
	tokens := make([]int32, count)
	for i := range tokens {
		tokens[i] = int32(first + i)
	}
	return NewSequence(blockname.Name{}, tokens, source, destination)
}

// step runs one plan, in which each sequence that samples draws token 0, and
// returns the positions that each chunk covered.
func step(s *Scheduler) (*Plan, [][2]int) {
	plan := s.Plan()
	s.Record(plan, 0)
	var spans [][2]int
	for _, chunk := range plan.Chunks {
		spans = append(spans, [2]int{chunk.Start, chunk.End})
		if chunk.Sampled > 0 {
			s.Append(chunk.Seq, 0)
		}
	}
	return plan, spans
}

func expectStep(t *testing.T, s *Scheduler, want ...[2]int) *Plan {
	t.Helper()
	plan, got := step(s)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("chunks (-want +got):\n%s", diff)
	}
	return plan
}

func expectBlocks(t *testing.T, s *Scheduler, want kvpool.Counts) {
	t.Helper()
	if got := s.Load().Blocks; got != want {
		t.Fatalf("blocks = %+v, want %+v", got, want)
	}
}

func TestLongPromptIsChunkedAroundARunningStream(t *testing.T) {
	s := small(32)
	s.Add(counting(100, 3, Compute, Local))
	expectStep(t, s, [2]int{0, 3})
	s.Add(counting(200, 20, Compute, Local))
	expectStep(t, s, [2]int{3, 4}, [2]int{0, 9})
	expectStep(t, s, [2]int{4, 5}, [2]int{9, 18})
	expectStep(t, s, [2]int{5, 6}, [2]int{18, 20})
}

func TestPrefixHitLeavesTheLastTokenToCompute(t *testing.T) {
	s := small(8)
	first := counting(1, 8, Compute, Local)
	s.Add(first)
	expectStep(t, s, [2]int{0, 8})
	s.Finish(first)
	expectBlocks(t, s, kvpool.Counts{Free: 6, Cached: 2})

	again := counting(1, 8, Compute, Local)
	s.Add(again)
	expectStep(t, s, [2]int{4, 8})
	if want := (request.PromptSources{Computed: 4, Cache: 4}); again.Counts != want {
		t.Errorf("sources = %+v, want %+v", again.Counts, want)
	}
}

func TestSaltKeepsPrefixesApart(t *testing.T) {
	s := small(8)
	for _, salt := range []string{"a", "b"} {
		seq := NewSequence(blockname.Root([32]byte{}, salt), []int32{1, 2, 3, 4, 5, 6}, Compute, Local)
		s.Add(seq)
		expectStep(t, s, [2]int{0, 6})
		s.Finish(seq)
	}
}

func TestYoungestIsPreemptedAndResumes(t *testing.T) {
	s := small(4)
	old, young := counting(100, 4, Compute, Local), counting(200, 4, Compute, Local)
	s.Add(old)
	s.Add(young)
	for range 5 {
		step(s)
	}
	if plan := expectStep(t, s, [2]int{8, 9}); !slices.Equal(plan.Preempted, []*Sequence{young}) {
		t.Fatalf("preempted %v, want the younger sequence", plan.Preempted)
	}
	s.Finish(old)
	expectStep(t, s, [2]int{4, 9}) // its first block was still cached
	if want := (request.PromptSources{Computed: 4}); young.Counts != want {
		t.Errorf("sources = %+v, want %+v", young.Counts, want)
	}
}

func TestExportKeepsItsBlocksUntilUnpinned(t *testing.T) {
	s := small(4)
	export := counting(1, 6, Compute, Export)
	s.Add(export)
	step(s)
	s.Finish(export)
	expectBlocks(t, s, kvpool.Counts{Free: 2, Held: 2})
	s.Unpin(export)
	expectBlocks(t, s, kvpool.Counts{Free: 3, Cached: 1})
}

func TestImportTakesNoBlocksBeforeTheOfferAndComputesNoPrompt(t *testing.T) {
	s := small(4)
	seq := counting(1, 6, ImportWithToken, Local)
	s.Add(seq)
	expectStep(t, s)
	expectBlocks(t, s, kvpool.Counts{Free: 4})
	s.Reserve(seq)
	expectStep(t, s)
	s.Imported(seq, true)
	expectStep(t, s)
	s.Supply(seq, 9)
	expectStep(t, s, [2]int{6, 7})
	if want := (request.PromptSources{Transfer: 6}); seq.Counts != want {
		t.Errorf("sources = %+v, want %+v", seq.Counts, want)
	}
}

func TestOnlyVerifiedKVOfLikeNumericsIsCached(t *testing.T) {
	for name, test := range map[string]struct {
		end    func(*Scheduler, *Sequence)
		cached int
	}{
		"verified":       {func(s *Scheduler, seq *Sequence) { s.Imported(seq, true) }, 2},
		"other numerics": {func(s *Scheduler, seq *Sequence) { s.Imported(seq, false); s.Supply(seq, 0); step(s) }, 0},
		"failed":         {(*Scheduler).Unpin, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s, seq := small(4), counting(1, 11, ImportWithToken, Local)
			s.Add(seq)
			s.Reserve(seq)
			step(s)
			test.end(s, seq)
			s.Finish(seq)
			expectBlocks(t, s, kvpool.Counts{Free: 4 - test.cached, Cached: test.cached})
		})
	}
}

func TestImportBehindExportsIsReportedAsStarved(t *testing.T) {
	s := small(2)
	export, starved := counting(1, 8, Compute, Export), counting(50, 8, ImportWithToken, Local)
	s.Add(export)
	s.Add(starved)
	s.Reserve(starved)
	if plan, _ := step(s); plan.ImportStarved {
		t.Fatal("starved while there was work to do")
	}
	s.Finish(export)
	if plan, _ := step(s); !plan.ImportStarved {
		t.Fatal("not starved though an export holds the whole pool")
	}
}

func TestStepsSettleNearTheTarget(t *testing.T) {
	const target, perToken = 500 * time.Millisecond, 4 * time.Millisecond
	s := New(Config{Blocks: 1024, BlockSize: 16, MaxSequences: 8, MaxBatchTokens: 2048, StepTarget: target})
	seq := counting(0, 8000, Compute, Local)
	s.Add(seq)
	for steps := 0; seq.Computed < 7500; steps++ {
		plan := s.Plan()
		chunk := plan.Chunks[0]
		// This machine's attention is dearer than the scheduler assumes.
		took := time.Duration(float64(chunk.End-chunk.Start) * float64(perToken) * (1 + float64(chunk.Start)/2000))
		s.Record(plan, took)
		if took > target*12/10 || (steps > 1 && took < target*7/10) {
			t.Fatalf("step %d at position %d took %v", steps, chunk.Start, took)
		}
	}
}
