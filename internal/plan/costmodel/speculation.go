package costmodel

import "github.com/baton-serving/baton/internal/device"

// Speculation describes the drafts of speculative decoding. The zero value has none.
type Speculation struct {
	// Acceptance is the chance that a draft is accepted if those before it are.
	Acceptance float64
	// MaxDrafts is for one stream in one step.
	MaxDrafts int
	// DraftCost is the time to draft one token for every stream, as a share of their step without drafts.
	DraftCost float64
}

// WithSpeculation has workers of every size speculate alike.
func (s Sizes) WithSpeculation(speculation Speculation) Sizes {
	return func(ranks int) (Hardware, error) {
		h, err := s(ranks)
		h.Speculation = speculation
		return h, err
	}
}

// Best returns the number of drafts for each stream, up to limit, that makes a step of streams
// yield tokens fastest. It also returns that step's time, and the tokens that each stream can expect of it.
func (s Speculation) Best(streams Step, limit int, seconds func(Step) float64) (drafts int, took, tokens float64) {
	plain := seconds(streams)
	took, tokens = plain, 1
	chance, expected := 1.0, 1.0
	for count := 1; count <= min(s.MaxDrafts, limit) && s.Acceptance > 0; count++ {
		chance *= s.Acceptance
		expected += chance
		rows := streams.Tokens * (1 + count)
		drafted := Step{Tokens: rows, Samples: rows, Context: streams.Context, Pairs: float64(count) * streams.Context, Eager: 1+count > device.MaxGraphTokens}
		if cost := seconds(drafted) + float64(count)*s.DraftCost*plain; expected/cost > tokens/took {
			drafts, took, tokens = count, cost, expected
		}
	}
	return drafts, took, tokens
}
