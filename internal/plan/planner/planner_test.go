package planner

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baton-serving/baton/internal/load/measure"
	"github.com/baton-serving/baton/internal/load/workload"
	"github.com/baton-serving/baton/internal/plan/costmodel"
	"github.com/baton-serving/baton/internal/plan/layout"
)

// oneDevice takes 10 ms for a step of streams, and 1 ms for a prompt token.
func oneDevice() costmodel.Hardware {
	costs := costmodel.Costs{Prompt: costmodel.Curve{{Size: 1, Seconds: 0.010}, {Size: 2, Seconds: 0.011}}, Streams: costmodel.Curve{{Size: 1, Seconds: 0.010}}}
	return costmodel.Hardware{
		Reuse: costmodel.DefaultReuse,
		Ranks: 1, MaxModelLen: 4096, PoolTokens: 1 << 16, KVBytesPerToken: 1e5, WorkersPerHost: 1,
		Alone: costs, Crowded: costs, HandOff: costmodel.Curve{{Size: 1, Seconds: 0.001}},
	}
}

func withPool(tokens int) costmodel.Sizes {
	h := oneDevice()
	h.PoolTokens = tokens
	return h.Only()
}

// question is about two such devices.
func question(t *testing.T, targets measure.Targets) Question {
	t.Helper()
	w, err := workload.Spec{Count: 100, Turns: 1, Lengths: workload.Lengths{Input: 200, Output: 10}}.Build()
	if err != nil {
		t.Fatal(err)
	}
	return Question{
		Hardware: oneDevice().Only(), Devices: 2, Workload: w,
		Arrivals: workload.Arrivals{Rate: math.Inf(1), Burstiness: 1}, Targets: targets, Attainment: 0.9,
	}
}

func expect(t *testing.T, q Question, phrases ...string) Answer {
	t.Helper()
	a, err := Rank(t.Context(), q)
	var text strings.Builder
	if err != nil || a.WriteText(&text) != nil {
		t.Fatal(err)
	}
	for _, phrase := range phrases {
		if !strings.Contains(text.String(), phrase) {
			t.Errorf("the answer lacks %q:\n%s", phrase, &text)
		}
	}
	return a
}

var smooth = measure.Targets{TTFT: 2 * time.Second, TPOT: 12 * time.Millisecond}

func TestSplittingWinsUnderATightTokenTargetAndLosesOnASlowLink(t *testing.T) {
	q := question(t, smooth)
	expect(t, q, "1P1D wins", "Splitting pays", "the target that gives way is tpot:12")
	q.Hardware = q.Hardware.WithLink(0.5)
	expect(t, q, "Splitting does not pay")
}

func TestReplicasWinWhenOnlyTheFirstTokenCounts(t *testing.T) {
	q := question(t, measure.Targets{TTFT: 600 * time.Millisecond})
	q.Arrivals.Rate = 5
	if a := expect(t, q, "Splitting does not pay", "only 1 of 2 workers take prompts"); a.RankedBy != "attainment" {
		t.Errorf("ranked by %s", a.RankedBy)
	}
}

func TestTargetsOutOfReachAreExplainedAndMissingOnesChosen(t *testing.T) {
	expect(t, question(t, measure.Targets{TTFT: time.Millisecond}), "No layout meets the targets", "209 ms to the first token")
	expect(t, question(t, measure.Targets{}), "ttft:1045 tpot:50", "with no --goodput")
}

func TestClosingInFindsTheSplitThatTryingAllFinds(t *testing.T) {
	q := question(t, measure.Targets{TTFT: 300 * time.Millisecond, TPOT: 12 * time.Millisecond})
	q.Devices, q.Arrivals.Rate = 40, 200
	h := oneDevice()
	h.Alone.Streams = costmodel.Curve{{Size: 1, Seconds: 0.010}, {Size: 2, Seconds: 0.0105}}
	q.Hardware = h.Only()
	few := expect(t, q)
	for prefill := 1; prefill < q.Devices; prefill++ {
		q.Layouts = append(q.Layouts, layout.Layout{Prefill: prefill, Decode: q.Devices - prefill})
	}
	found, _ := few.best(true)
	if all := expect(t, q); found.Layout.String() != all.Layouts[0].Layout.String() || len(few.Layouts) > 20 {
		t.Errorf("%d layouts gave %+v, and all of them %+v", len(few.Layouts), found, all.Layouts[0])
	}
}

func TestARunTooShortForQueuesSaysSo(t *testing.T) {
	q := question(t, measure.Targets{TTFT: time.Second})
	q.Workload = q.Workload.Head(20)
	if a := expect(t, q, "too short for queues"); a.EnoughConversations <= 20 {
		t.Errorf("%d conversations are said to be enough", a.EnoughConversations)
	}
}

func TestAFullDecodeWorkerIsNotBlamedOnTheHandOff(t *testing.T) {
	q := question(t, smooth)
	q.Layouts, q.Arrivals.Rate = []layout.Layout{{Prefill: 1, Decode: 1}}, 4
	q.Workload, _ = workload.Spec{Count: 400, Turns: 1, Lengths: workload.Lengths{Input: 100, Output: 200}}.Build()
	if why := expect(t, q).Why[1]; strings.Contains(why, "is full") {
		t.Errorf("with room to spare: %s", why)
	}
	q.Hardware = withPool(1600)
	if e := expect(t, q, "decode's KV pool is full", "(memory)", "memory for KV is what limits it").Layouts[0]; e.HandOffMs > 20 || e.PoolWaitMs < 1000 {
		t.Errorf("a hand-off takes %v ms, after a wait of %v ms", e.HandOffMs, e.PoolWaitMs)
	}
	q.Hardware, q.Arrivals.Rate = withPool(1<<20), 80
	q.Workload, _ = workload.Spec{Count: 400, Turns: 1, Lengths: workload.Lengths{Input: 2, Output: 1000}}.Build()
	if expect(t, q, "decode's batch is full").Layouts[0].MemoryLimited {
		t.Error("a full batch is blamed on memory")
	}
}

func TestOfLevelLayoutsTheFasterIsFirst(t *testing.T) {
	entry := func(rate, attainment, median float64) Entry {
		return Entry{MaxRate: rate, Attainment: attainment, E2E: Spread{Median: median}}
	}
	for _, want := range [][]Entry{
		{entry(10, 0.91, 500), entry(10, 0.95, 900)},
		{entry(9.8, 0.9, 500), entry(10, 0.9, 900), entry(9.6, 0.9, 100)},
		{entry(0, 0.995, 500), entry(0, 1, 900), entry(0, 0.95, 100)},
		{entry(0, 0.9, 900), entry(0, 0.895, 500)},
	} {
		got := slices.Clone(want)
		slices.Reverse(got)
		Question{Attainment: 0.9}.rank(got)
		if !slices.EqualFunc(got, want, func(a, b Entry) bool { return a.E2E == b.E2E }) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
