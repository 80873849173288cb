package simulate

import (
	"testing"
	"time"

	"github.com/baton-serving/baton/internal/load/workload"
	"github.com/baton-serving/baton/internal/plan/costmodel"
	"github.com/baton-serving/baton/internal/plan/layout"
)

// gibOf is a little more than the KV of so many tokens takes on plain hardware.
func gibOf(tokens int) float64 { return 1.001 * float64(tokens) * plain().KVBytesPerToken / (1 << 30) }

// inTurn is conversations of 160 tokens and one answer token, each of which adds 10 tokens a minute later.
func inTurn(count int) (conversations []workload.Conversation) {
	for i := range uint64(count) {
		chat := asking(time.Duration(i)*time.Second, 2*i, 160, 1)
		chat.Turns = append(chat.Turns, asking(0, 2*i+1, 10, 1).Turns...)
		chat.Turns[1].Delay = time.Minute
		conversations = append(conversations, chat)
	}
	return conversations
}

func TestATierIsReadIfThatIsQuickerThanComputing(t *testing.T) {
	const tenMillisecondsAPrompt, tenSecondsAPrompt = 0.016, 0.000016
	for name, test := range map[string]struct {
		host, disk costmodel.Tier
		cached     int
		ttft       time.Duration
	}{
		"no tier":   {ttft: 180},
		"host":      {host: costmodel.Tier{GiB: gibOf(1000), ReadGBps: tenMillisecondsAPrompt}, cached: 160, ttft: 30},
		"disk":      {disk: costmodel.Tier{GiB: gibOf(1000), ReadGBps: tenMillisecondsAPrompt / 2}, cached: 160, ttft: 40},
		"slow disk": {disk: costmodel.Tier{GiB: gibOf(1000), ReadGBps: tenSecondsAPrompt}, ttft: 180},
	} {
		t.Run(name, func(t *testing.T) {
			h := plain()
			h.PoolTokens, h.Reuse.Host, h.Reuse.Disk = 176, test.host, test.disk
			// The prompt in between fills the whole pool.
			result := run(t, h, undivided, inTurn(1)[0], asking(time.Second, 9, 175, 1))
			if second := result.Outcomes[1]; second.CachedTokens != test.cached || second.TTFT != test.ttft*ms {
				t.Errorf("the second turn has %+v", second)
			}
			if want := float64(test.cached) / (160 + 171 + 175); result.HitRate != want || result.Sources.Host+result.Sources.Disk != want {
				t.Errorf("the usage is %+v, want a hit rate of %v", result.Usage, want)
			}
		})
	}
}

func TestTheHitRateGrowsWithTheTier(t *testing.T) {
	last := -1.0
	for _, tokens := range []int{0, 30 * 160, 40 * 160} {
		h := plain()
		h.PoolTokens, h.Reuse.Host.GiB = 320, gibOf(tokens)
		got := run(t, h, undivided, inTurn(40)...).HitRate
		if got <= last {
			t.Errorf("a tier of %d tokens hits %v, and a smaller one %v", tokens, got, last)
		}
		last = got
	}
	if all := 160.0 / (160 + 171); last != all {
		t.Errorf("a tier that holds everything hits %v, want %v", last, all)
	}
}

func TestPrefillFetchesTheLastAnswerFromDecode(t *testing.T) {
	chat := asking(0, 1, 64, 65)
	chat.Turns = append(chat.Turns, asking(0, 2, 10, 2).Turns...)
	for name, test := range map[string]struct {
		change func(*costmodel.Hardware)
		cached int
	}{
		"by default":         {func(*costmodel.Hardware) {}, 128},
		"with fetching off":  {func(h *costmodel.Hardware) { h.Reuse.NoFetch = true }, 64},
		"over a slower link": {func(h *costmodel.Hardware) { h.LinkBytesPerSecond = 100_000 }, 64},
	} {
		h := plain()
		test.change(&h)
		if second := run(t, h, layout.Layout{Prefill: 2, Decode: 2}, chat).Outcomes[1]; second.CachedTokens != test.cached {
			t.Errorf("%s, the second turn has %+v", name, second)
		}
	}
}
