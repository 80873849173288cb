package scheduler

import (
	"math"
	"time"
)

const (
	// attentionSpan is roughly the position at which attention doubles a token's
	// cost. It need not be exact, as every step is measured.
	attentionSpan = 4096
	// firstStepWork is tried before anything has been measured.
	firstStepWork = 64
	// minPromptTokens keeps prompts moving when streams alone fill the step.
	minPromptTokens = 16
	// maxSurprise keeps one stall, such as a paused process, from setting the cost.
	maxSurprise = 4
	// maxScoredTokens bounds a step's scored prompt tokens, each of which takes a
	// whole row of logits.
	maxScoredTokens = 64
)

// work is the cost of count tokens from start, in tokens at position 0.
func work(start, count int) float64 {
	return float64(count) * (1 + (float64(start)+float64(count)/2)/attentionSpan)
}

// costModel learns how long a unit of work takes on this worker.
type costModel struct{ secondsPerWork float64 }

func (c *costModel) observe(chunks []Chunk, took time.Duration) {
	total := 0.0
	for _, chunk := range chunks {
		if chunk.Kind == Score {
			return // its cost says nothing of other prompts
		}
		total += work(chunk.Start, chunk.End-chunk.Start+len(chunk.Drafts))
	}
	// A small step measures reading the weights, which a large one pays only once.
	if total < minPromptTokens {
		return
	}
	measured := took.Seconds() / total
	if c.secondsPerWork > 0 {
		measured = (c.secondsPerWork + min(measured, maxSurprise*c.secondsPerWork)) / 2
	}
	c.secondsPerWork = measured
}

// Cost is the measured time that computing count tokens from start takes, or 0 until there is one.
func (s *Scheduler) Cost(start, count int) time.Duration {
	return time.Duration(work(start, count) * s.cost.secondsPerWork * float64(time.Second))
}

func (c *costModel) budget(tokens int, target time.Duration) *budget {
	b := &budget{tokens: tokens, work: math.Inf(1)}
	if target > 0 && c.secondsPerWork > 0 {
		b.work = target.Seconds() / c.secondsPerWork
	} else if target > 0 {
		b.work = firstStepWork
	}
	return b
}

// budget is what remains of one step.
type budget struct {
	tokens       int
	work         float64
	promptTokens int
	scored       int
}

func (b *budget) spent() bool {
	return b.tokens == 0 || (b.work < minPromptTokens && b.promptTokens >= minPromptTokens)
}

// grant returns how many of a sequence's uncomputed tokens fit the step.
func (b *budget) grant(seq *Sequence) int {
	switch {
	case seq.Stalled:
		return 0
	case seq.scoring():
		count := b.forPrompt(seq.Computed, min(seq.uncomputed(), maxScoredTokens-b.scored))
		b.scored += count
		return count
	}
	return b.forPrompt(seq.Computed, seq.uncomputed())
}

// forStream grants a stream its token. Only the token limit can deny it.
func (b *budget) forStream(position int) int { return b.take(position, min(1, b.tokens)) }

// forPrompt grants up to count prompt tokens from start.
func (b *budget) forPrompt(start, count int) int {
	if b.spent() {
		return 0
	}
	count = min(count, b.tokens)
	if cost := work(start, count); cost > b.work {
		count = min(count, max(int(float64(count)*b.work/cost), minPromptTokens))
	}
	b.promptTokens += count
	return b.take(start, count)
}

func (b *budget) take(start, count int) int {
	b.tokens -= count
	b.work -= work(start, count)
	return count
}
