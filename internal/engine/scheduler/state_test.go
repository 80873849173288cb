package scheduler

import (
	"slices"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/request"
)

func recurrent(blocks, stateBlocks int) *Scheduler {
	return New(Config{Blocks: blocks, BlockSize: 4, StateBlocks: stateBlocks, MaxSequences: 8, MaxBatchTokens: 1000, PrefixCaching: true})
}

// talk serves a prompt until it has so many tokens of output. It returns how many
// came from the cache, and after how many tokens its steps saved a snapshot.
func talk(s *Scheduler, prompt []int32, output int) (cached int, saved []int) {
	seq := NewSequence(blockname.Name{}, slices.Clone(prompt), Compute, Local)
	s.Add(seq)
	for len(seq.Tokens) < len(prompt)+output {
		plan, _ := step(s)
		saves := plan.States[0].Saves
		for _, save := range saves[:len(saves)-1] {
			saved = append(saved, save.Tokens)
		}
	}
	s.Finish(seq)
	return seq.Counts.Cache, saved
}

func words(first, count int) []int32 { return counting(first, count, Compute, Local).Tokens }

func TestSnapshotsAreWhereLaterRequestsStart(t *testing.T) {
	s, prompt := recurrent(400, 2), words(1, 102)
	_, saved := talk(s, prompt, 12)
	assert.DeepEqual(t, saved, []int{68, 100, 104, 108, 112})
	assert.Equal(t, s.Load().Snapshots, SnapshotCounts{Held: 3, Taken: 3})
	for _, test := range []struct {
		name   string
		prompt []int32
		cached int
	}{
		{"the same prompt", prompt, 100},
		{"the next turn", slices.Concat(prompt, make([]int32, 12), words(200, 9)), 112},
		{"a turn that spells the prompt's end differently", slices.Concat(prompt[:97], words(300, 9)), 68},
		{"a second prompt with the same start", slices.Concat(prompt[:42], words(400, 60)), 0},
		{"a third", slices.Concat(prompt[:42], words(500, 60)), 40},
	} {
		cached, _ := talk(s, test.prompt, 1)
		assert.Equal(t, cached, test.cached, test.name)
	}
	assert.NilError(t, s.Audit(nil))
}

func TestALongPromptHasSnapshotsAtIntervals(t *testing.T) {
	s := recurrent(400, 4)
	s.cfg.MaxBatchTokens = 50
	_, saved := talk(s, words(1, 250), 1)
	assert.DeepEqual(t, saved, []int{64, 128, 192, 216, 248})
}

func TestALargeStateIsSavedOnlyWhereItSparesEnough(t *testing.T) {
	s := recurrent(4000, 320)
	_, saved := talk(s, words(1, 30), 1)
	assert.Assert(t, saved == nil)
	_, saved = talk(s, words(100, 102), 12)
	assert.DeepEqual(t, saved, []int{68, 108, 112})
}

func TestSnapshotsKeepToTheirShareAndTheOldestGoesWhole(t *testing.T) {
	s := recurrent(60, 10)
	for first := range 4 {
		talk(s, words(100*first, 5), 1)
	}
	assert.Equal(t, s.Load().Snapshots, SnapshotCounts{Held: 3, Taken: 4})
	assert.Equal(t, s.Load().Blocks.Cached, 3*10+4)
	cached, _ := talk(s, words(100, 5), 1)
	assert.Equal(t, cached, 4)
	cached, _ = talk(s, words(0, 5), 1)
	assert.Equal(t, cached, 0)
}

func TestTheLongestSequenceFitsWithOrWithoutAHit(t *testing.T) {
	s := recurrent(12, 4)
	assert.Equal(t, s.cfg.PoolTokens(100), 32)
	talk(s, words(1, 9), 1)
	cached, saved := talk(s, words(1, 31), 1)
	assert.Assert(t, cached == 8 && saved == nil)
	assert.Equal(t, s.Load().Snapshots, SnapshotCounts{Taken: 1, Skipped: 1})
	assert.NilError(t, s.Audit(nil))
}

func TestTheSnapshotOfAnOutputMakesNobodyWait(t *testing.T) {
	s := recurrent(14, 4)
	s.Add(counting(1, 3, Compute, Local))
	for range 3 {
		step(s)
	}
	assert.Equal(t, s.Load().Snapshots.Held, 1)
	assert.Equal(t, s.Load().Blocks.Held, 4+2)
	s.Add(counting(100, 3, Compute, Local))
	expectStep(t, s, [2]int{5, 6}, [2]int{0, 3})
	assert.Equal(t, s.Load().Snapshots.Held, 0)
}

func TestAnImportComputesItsLastTokenAgain(t *testing.T) {
	for name, test := range map[string]struct {
		source  KVSource
		arrives bool
		chunk   [2]int
		counts  request.PromptSources
	}{
		"alone":           {Import, true, [2]int{15, 16}, request.PromptSources{Cache: 12, Transfer: 3, Computed: 1}},
		"with the next":   {ImportWithToken, true, [2]int{15, 17}, request.PromptSources{Cache: 12, Transfer: 3, Computed: 1}},
		"after a failure": {ImportWithToken, false, [2]int{8, 17}, request.PromptSources{Cache: 8, Computed: 8}},
	} {
		t.Run(name, func(t *testing.T) {
			// The pool has all of the prompt's blocks, but a snapshot only of its first half.
			s := recurrent(100, 2)
			talk(s, words(1, 9), 1)
			talk(s, words(1, 22), 1)
			seq := counting(1, 16, test.source, Local)
			s.Add(seq)
			if test.source == ImportWithToken {
				s.Supply(seq, 99)
			}
			s.Reserve(seq)
			expectStep(t, s)
			assert.Equal(t, seq.Computed, 12)
			if test.arrives {
				s.Imported(seq, true)
			} else {
				s.Unpin(seq)
			}
			expectStep(t, s, test.chunk)
			assert.Equal(t, seq.Counts, test.counts)
		})
	}
}

func TestTheStatesOfDraftsLeaveMostOfTheCache(t *testing.T) {
	const streams, stateBlocks = 6, 10
	for name, test := range map[string]struct{ blocks, conversations, drafts int }{
		"in an empty pool": {blocks: 240, drafts: 17},
		"in a full cache":  {blocks: 240, conversations: 80, drafts: 6},
		"with no room":     {blocks: 70},
	} {
		s := recurrent(test.blocks, stateBlocks)
		for first := range test.conversations {
			talk(s, words(100*first, 9), 1)
		}
		for first := range streams {
			s.Add(counting(10_000+first, 1, Compute, Local))
		}
		step(s)
		assert.Equal(t, s.DraftRows(s.Plan()), streams+test.drafts, name)
	}
}
