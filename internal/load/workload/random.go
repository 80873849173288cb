package workload

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
)

// Lengths shape made-up requests, in tokens.
type Lengths struct {
	Input, Output int
	// LaterInput, if not 0, replaces Input after a conversation's first turn.
	LaterInput int
	// RangeRatio r draws each of them evenly from (1-r) to (1+r) times its size.
	RangeRatio float64
	// Each conversation opens with one of Prefixes shared prefixes, of Prefix more tokens.
	Prefix, Prefixes int
}

func (l Lengths) validate() error {
	if !(l.RangeRatio >= 0 && l.RangeRatio < 1) {
		return fmt.Errorf("--random-range-ratio must be at least 0 and below 1, got %v", l.RangeRatio)
	}
	return cmp.Or(
		within("the input length", l.Input, 1, maxTokens),
		within("--later-input-len", l.LaterInput, 0, maxTokens),
		within("the output length", l.Output, 1, maxTokens),
		within("the prefix length", l.Prefix, 0, maxTokens),
		within("the number of prefixes", l.Prefixes, min(1, l.Prefix), maxCount),
	)
}

func (s Spec) makeUp() (w Workload, err error) {
	lengths := s.Lengths
	if err := lengths.validate(); err != nil {
		return w, err
	}
	random := rand.New(rand.NewPCG(s.Seed, 3))
	near := func(size int) int {
		least := max(1, int(float64(size)*(1-lengths.RangeRatio)))
		return least + random.IntN(int(math.Ceil(float64(size)*(1+lengths.RangeRatio)))-least+1)
	}
	firstPrefix := random.Uint64()
	w.Conversations = make([]Conversation, s.count())
	for i := range w.Conversations {
		turns := make([]Turn, s.Turns)
		for number := range turns {
			turn := &turns[number]
			if number == 0 && lengths.Prefix > 0 {
				turn.Prompt = []Span{{Seed: firstPrefix + random.Uint64N(uint64(lengths.Prefixes)), Tokens: lengths.Prefix}}
			}
			input := lengths.Input
			if number > 0 {
				input = cmp.Or(lengths.LaterInput, input)
			}
			turn.Prompt = append(turn.Prompt, Span{Seed: random.Uint64(), Tokens: near(input)})
			turn.OutputTokens = near(lengths.Output)
		}
		w.Conversations[i].Turns = turns
	}
	return w, nil
}
