package scheduler

import (
	"slices"
	"testing"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/device"
)

// alternating has a window of two blocks beside a full group. Its reserve is 5 blocks.
func alternating(blocks int) *Scheduler {
	return New(Config{Blocks: blocks, BlockSize: 4, Groups: []Group{{Window: 8}, {}}, MaxSequences: 8, MaxBatchTokens: 8, PrefixCaching: true})
}

// serve runs a prompt and so many tokens after it, and returns how much of it was cached.
func serve(s *Scheduler, output int, parts ...*Sequence) (cached int) {
	var tokens []int32
	for _, part := range parts {
		tokens = append(tokens, part.Tokens...)
	}
	seq := NewSequence(blockname.Name{}, slices.Clone(tokens), Compute, Local)
	s.Add(seq)
	for len(seq.Tokens) < len(tokens)+output {
		step(s)
	}
	s.Finish(seq)
	return seq.Counts.Cache
}

func text(first, count int) *Sequence { return counting(first, count, Compute, Local) }

func expectHeld(t *testing.T, s *Scheduler, want int) {
	t.Helper()
	if got := s.Load().Blocks.Held; got != want {
		t.Fatalf("%d blocks are held, want %d", got, want)
	}
}

func TestAWindowGroupHoldsAReserveAndThenOnlyItsWindow(t *testing.T) {
	s, seq := alternating(107), text(1, 400)
	s.Add(seq)
	step(s)
	expectHeld(t, s, 100+5+2)
	for seq.Computed < 400 {
		step(s)
	}
	expectHeld(t, s, 100+2)
}

func TestAnImportTakesOnlyTheLastWindow(t *testing.T) {
	for name, test := range map[string]struct {
		source KVSource
		end    func(*Scheduler, *Sequence)
		phase  Phase
		held   int
	}{
		"verified":                 {Import, func(s *Scheduler, seq *Sequence) { s.Imported(seq, true) }, Running, 102},
		"failed":                   {Import, (*Scheduler).Unpin, Queued, 0},
		"failed, before its token": {ImportWithToken, (*Scheduler).Unpin, AwaitingToken, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s, seq := alternating(200), counting(1, 400, test.source, Local)
			s.Add(seq)
			s.Reserve(seq)
			step(s)
			expectHeld(t, s, 102)
			test.end(s, seq)
			expectHeld(t, s, test.held)
			if seq.Phase != test.phase {
				t.Errorf("the phase is %d, want %d", seq.Phase, test.phase)
			}
		})
	}
}

func TestAnImportHitsWithoutTheWindowThatAPromptWouldNeed(t *testing.T) {
	s := alternating(400)
	// The second import lacks only its own last window, of two blocks.
	for _, test := range []struct{ tokens, cached int }{{400, 0}, {200, 192}} {
		seq := counting(1, test.tokens, Import, Local)
		s.Add(seq)
		s.Reserve(seq)
		step(s)
		s.Imported(seq, true)
		s.Finish(seq)
		if seq.Counts.Cache != test.cached {
			t.Errorf("an import of %d tokens had %d cached, want %d", test.tokens, seq.Counts.Cache, test.cached)
		}
	}
	if cached := serve(s, 1, text(1, 100)); cached != 0 {
		t.Errorf("a prompt had %d tokens cached, though no window before its end was ever here", cached)
	}
}

func TestTheNextTurnHitsAfterLongPromptsHavePassed(t *testing.T) {
	// The pool cannot keep all that the windows give up.
	s := New(Config{Blocks: 400, BlockSize: 4, Groups: append(slices.Repeat([]Group{{Window: 8}}, 3), Group{}), MaxSequences: 1, MaxBatchTokens: 8, PrefixCaching: true})
	const reasoning = 100
	serve(s, reasoning, text(1, 100))
	serve(s, 1, text(1000, 600))
	if cached := serve(s, 1, text(1, 100), text(2000, 20)); cached != 100 {
		t.Errorf("a turn that leaves out the output had %d tokens cached, want 100", cached)
	}
}

func TestASharedPrefixHitsOnceItHasBeenSeenToBeShared(t *testing.T) {
	s, system := alternating(200), text(1, 40)
	// Each question is long enough to push the window after the system prompt out of the cold blocks.
	for i, want := range []int{0, 0, 40, 40} {
		if cached := serve(s, 1, system, text(1000*(i+1), 500)); cached != want {
			t.Errorf("request %d had %d tokens cached, want %d", i, cached, want)
		}
	}
	s = alternating(200)
	serve(s, 1, system, text(1000, 100))
	if cached := serve(s, 1, system, text(2000, 100)); cached != 40 {
		t.Errorf("after a short question, %d tokens were cached, want 40", cached)
	}
}

func TestPoolTokens(t *testing.T) {
	for name, test := range map[string]struct {
		groups       []Group
		blocks, want int
	}{
		"one full group":                  {nil, 30, 120},
		"two":                             {[]Group{{}, {}}, 31, 60},
		"a window beside a full group":    {[]Group{{Window: 8}, {}}, 30, 80},
		"too small for a window to slide": {[]Group{{Window: 8}, {}}, 12, 24},
		"only a window":                   {[]Group{{Window: 8}}, 10, 1000},
		"fewer blocks than groups":        {[]Group{{Window: 8}, {}}, 1, 0},
	} {
		cfg := Config{Blocks: test.blocks, BlockSize: 4, Groups: test.groups, MaxBatchTokens: 8}
		if got := cfg.PoolTokens(1000); got != test.want {
			t.Errorf("%s: %d tokens, want %d", name, got, test.want)
		}
	}
}

func TestTheWindowOfTheLastCompleteRunIsNotLeftCold(t *testing.T) {
	var warm []device.BlockID
	cfg := alternating(64).cfg
	cfg.OnCached = func(ids []device.BlockID) { warm = slices.Clone(ids) }
	// 28 tokens are known and 27 computed, in 6 complete runs. The window has just left run 4.
	cfg.Groups[0].Window = 7
	serve(New(cfg), 24, text(1, 4))
	if len(warm) != 6+2 {
		t.Errorf("%d blocks were left warm, want 6 of the full group and 2 of the window", len(warm))
	}
}
