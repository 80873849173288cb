package simulate

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/baton-serving/baton/internal/load/measure"
	"github.com/baton-serving/baton/internal/load/workload"
	"github.com/baton-serving/baton/internal/plan/costmodel"
	"github.com/baton-serving/baton/internal/plan/layout"
)

const ms = time.Millisecond

var (
	pair      = layout.Layout{Prefill: 1, Decode: 1}
	undivided = layout.Layout{Undivided: 1}
)

// plain takes 9 ms for a step and 1 ms for each of its tokens, and 3 ms for a hand-off.
func plain() costmodel.Hardware {
	step := costmodel.Curve{{Size: 1, Seconds: 0.010}, {Size: 2, Seconds: 0.011}}
	costs := costmodel.Costs{Prompt: step, Streams: step}
	return costmodel.Hardware{
		Ranks: 1, MaxModelLen: 4096, PoolTokens: 1 << 14, KVBytesPerToken: 1000, WorkersPerHost: 1, Reuse: costmodel.DefaultReuse,
		Alone: costs, Crowded: costs, HandOff: costmodel.Curve{{Size: 1, Seconds: 0.003}},
	}
}

func asking(due time.Duration, seed uint64, input, output int) workload.Conversation {
	return workload.Conversation{Due: due, Turns: []workload.Turn{{Prompt: []workload.Span{{Seed: seed, Tokens: input}}, OutputTokens: output}}}
}

func run(t *testing.T, h costmodel.Hardware, l layout.Layout, conversations ...workload.Conversation) Result {
	t.Helper()
	result, err := Run(t.Context(), h.Only(), l, workload.Workload{Conversations: conversations})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func expectTimes(t *testing.T, o measure.Outcome, want ...time.Duration) {
	t.Helper()
	for i := range want {
		want[i] *= ms
	}
	if got := append([]time.Duration{o.TTFT}, o.Gaps...); !slices.Equal(got, want) {
		t.Errorf("tokens came after %v, want %v", got, want)
	}
}

func TestAPromptStallsAStreamOnlyOnAnUndividedWorker(t *testing.T) {
	stream, prompt := asking(0, 1, 21, 5), asking(35*ms, 2, 50, 1)
	together := run(t, plain(), undivided, stream, prompt)
	expectTimes(t, together.Outcomes[0], 30, 10, 60, 10, 10)
	expectTimes(t, together.Outcomes[1], 65)
	apart := run(t, plain(), pair, stream, prompt)
	expectTimes(t, apart.Outcomes[0], 30, 13, 10, 10, 10)
	expectTimes(t, apart.Outcomes[1], 59)
	if apart.Stalled != 0 || math.Abs(together.Stalled-50.0/90) > 1e-9 || apart.HandOffMs != 3 {
		t.Errorf("usage is %+v together and %+v apart", together.Usage, apart.Usage)
	}
}

func TestASlowLinkDelaysSecondTokensInTurn(t *testing.T) {
	h := plain()
	h.LinkBytesPerSecond = 100_000 // 10 ms a token
	outcomes := run(t, h, pair, asking(0, 1, 20, 2), asking(0, 2, 20, 2)).Outcomes
	expectTimes(t, outcomes[0], 29, 181)
	expectTimes(t, outcomes[1], 58, 352)
}

func TestARecurrentStateCrossesTheLinkAfterItsPromptAndTakesRoom(t *testing.T) {
	h := plain()
	h.LinkBytesPerSecond, h.StateTokens, h.PoolTokens = 10_000_000, 160, 320 // 16 ms for a state
	// Decode computes the prompt's last token again, and has room for one stream.
	outcomes := run(t, h, pair, asking(0, 1, 20, 3), asking(0, 2, 20, 3), asking(0, 3, 160, 1)).Outcomes
	expectTimes(t, outcomes[0], 29, 16+3+11, 10)
	if outcomes[1].TTFT < outcomes[0].TTFT+outcomes[0].Gaps[0] || outcomes[2].Err == "" {
		t.Errorf("the pool held a second state, or a prompt of all the room that a state leaves: %+v", outcomes[1:])
	}
}

func TestAHandOffGoesAtThePaceOfTheEndWithFewerRanks(t *testing.T) {
	sizes := func(ranks int) (costmodel.Hardware, error) {
		h := plain()
		h.Ranks, h.LinkBytesPerSecond = ranks, 100_000 // 10 ms a token on one link
		return h, nil
	}
	for _, test := range [][3]int{{1, 4, 200}, {4, 2, 100}, {4, 4, 50}} {
		l := layout.Layout{Prefill: 1, Decode: 1, PrefillTP: test[0], DecodeTP: test[1]}
		result, err := Run(t.Context(), sizes, l, workload.Workload{Conversations: []workload.Conversation{asking(0, 1, 20, 2)}})
		if err != nil {
			t.Fatal(err)
		}
		expectTimes(t, result.Outcomes[0], 29, time.Duration(test[2]-29+10))
	}
}

func TestNeighboursSlowEachOther(t *testing.T) {
	h := plain()
	h.WorkersPerHost, h.Crowded.Streams = 2, costmodel.Curve{{Size: 1, Seconds: 0.015}}
	outcomes := run(t, h, layout.Layout{Undivided: 2}, asking(0, 1, 1, 5), asking(1*ms, 2, 1, 1)).Outcomes
	expectTimes(t, outcomes[0], 10, 15, 10, 10, 10)
}

func TestALaterTurnIsRoutedToItsCache(t *testing.T) {
	chat := asking(0, 1, 60, 5)
	chat.Turns = append(chat.Turns, asking(0, 2, 10, 1).Turns...)
	for _, stateTokens := range []int{0, 32} {
		h := plain()
		h.StateTokens = stateTokens
		if second := run(t, h, layout.Layout{Undivided: 8}, chat).Outcomes[1]; second.PromptTokens != 75 || second.CachedTokens != 64 || second.TTFT != 20*ms {
			t.Errorf("with a state of %d tokens, the second turn has %+v", stateTokens, second)
		}
	}
}

func TestEveryRequestEndsWhateverTheLayoutAndThePool(t *testing.T) {
	for _, stateTokens := range []int{0, 32} {
		testEveryRequestEnds(t, stateTokens)
	}
}

func testEveryRequestEnds(t *testing.T, stateTokens int) {
	var most Usage
	for seed := range uint64(60) {
		random, h := rand.New(rand.NewPCG(seed, 0)), plain()
		h.PoolTokens, h.LinkBytesPerSecond, h.Alone.PerRequest = 150+random.IntN(400), 1e6*float64(random.IntN(2)), 0.001*float64(random.IntN(2))
		h.StateTokens, h.PoolTokens = stateTokens, h.PoolTokens+stateTokens
		h.Reuse.Host.GiB, h.Reuse.Disk.GiB = gibOf(300*random.IntN(3)), gibOf(1000*random.IntN(3))
		l := layout.Layout{Prefill: 1 + random.IntN(3), Decode: 1 + random.IntN(3), Chunk: 8 << random.IntN(6)}
		if seed%3 == 0 {
			l = layout.Layout{Undivided: l.Workers(), Chunk: l.Chunk}
		}
		w, err := workload.Spec{
			Count: 30, Seed: seed, Turns: 1 + random.IntN(2),
			Lengths: workload.Lengths{Input: 50, Output: 30, RangeRatio: 0.99, Prefix: 40 * random.IntN(2), Prefixes: 2},
		}.Build()
		if err != nil {
			t.Fatal(err)
		}
		paced := w.Paced(workload.Arrivals{Rate: 40, Burstiness: 0.5, Seed: seed}).Conversations
		result := run(t, h, l, paced...)
		if diff := cmp.Diff(result, run(t, h, l, paced...)); diff != "" {
			t.Fatalf("seed %d ran differently the second time: %s", seed, diff)
		}
		for i, o := range result.Outcomes {
			turns := len(paced[0].Turns)
			wanted := paced[i/turns].Turns[i%turns].OutputTokens
			if served := o.OutputTokens == wanted && len(o.Gaps) == wanted-1; served == (o.Err != "") || (served && o.PromptTokens+wanted > h.PoolTokens) {
				t.Fatalf("seed %d: request %d wanted %d tokens and has %+v", seed, i, wanted, o)
			}
		}
		got, sources := result.Sources, &most.Sources
		most.Preemptions = max(most.Preemptions, result.Preemptions)
		sources.Host, sources.Disk, sources.Peer = max(sources.Host, got.Host), max(sources.Disk, got.Disk), max(sources.Peer, got.Peer)
	}
	if most.Preemptions == 0 || min(most.Sources.Host, most.Sources.Disk, most.Sources.Peer) == 0 {
		t.Errorf("no pool ever ran out, or some source was never used, so this test is too easy: %+v", most)
	}
}
