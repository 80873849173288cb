package simulate

import (
	"math"
	"testing"

	"github.com/baton-serving/baton/internal/plan/costmodel"
)

func TestAcceptedDraftsShareAStep(t *testing.T) {
	h := plain()
	h.Speculation = costmodel.Speculation{Acceptance: 1, MaxDrafts: 3}
	// The last step has room for one draft only.
	expectTimes(t, run(t, h, pair, asking(0, 1, 21, 7)).Outcomes[0], 30, 16, 0, 0, 0, 11, 0)
}

func TestDraftsAreUsedAsFarAsTheyPay(t *testing.T) {
	for _, c := range []struct {
		costmodel.Speculation
		msPerToken float64
	}{
		{costmodel.Speculation{Acceptance: 0.05, MaxDrafts: 8}, 10},
		{costmodel.Speculation{Acceptance: 0.5, MaxDrafts: 8}, 12 / 1.75},
		{costmodel.Speculation{Acceptance: 0.5, MaxDrafts: 8, DraftCost: 0.2}, 13 / 1.5},
		{costmodel.Speculation{Acceptance: 0.5, MaxDrafts: 8, DraftCost: 0.5}, 10},
	} {
		const tokens = 4000
		h := plain()
		h.Speculation = c.Speculation
		o := run(t, h, undivided, asking(0, 1, 21, tokens)).Outcomes[0]
		if got := float64(o.E2E-o.TTFT) / float64(ms) / (tokens - 1); math.Abs(got/c.msPerToken-1) > 0.025 || o.OutputTokens != tokens {
			t.Errorf("%+v: %d tokens took %.2f ms each, want %.2f", c.Speculation, o.OutputTokens, got, c.msPerToken)
		}
	}
}
