// Package speculate owns the guesses of speculative decoding: which tokens a stream is
// likely to draw next, and how many of those drafts are worth a row in the next step.
//
// Nothing here can change an answer. The engine computes the drafts beside each
// stream's own token, makes its usual draw at every position, and keeps a draft only if
// that is what it drew. So this package may go by the clock, and by other requests.
//
// One goroutine uses a Speculator. For a step in which every sequence decodes one token, it
// brings each Stream up to date, calls Propose, runs the step, and calls Observe.
package speculate

import (
	"cmp"
	"slices"
	"time"

	"github.com/baton-serving/baton/internal/sampler"
)

const (
	// MaxRows bounds a step that has drafts. Beyond it no device has arithmetic to spare.
	MaxRows = 256
	// leastGain keeps errors of measurement from passing for a speed-up.
	leastGain = 1.03
	// leastChance ends a stream's drafts, since no row is cheap enough for a smaller one.
	leastChance = 0.05
)

// Config builds a Speculator.
type Config struct {
	// MaxDrafts bounds the drafts of one stream in one step.
	MaxDrafts int
	// MinMatch is the shortest n-gram that is looked up.
	MinMatch int
	// Model, if set, drafts in place of n-grams.
	Model *Model
}

// Speculator drafts for all the streams of an engine.
type Speculator struct {
	maxDrafts int
	drafter   drafter
	costs     costs
}

// A drafter guesses tokens, and gives each the chance that it is accepted.
type drafter interface {
	// draft adds to the drafts of b's streams, and to b.spent.
	draft(b *batch) error
	// promising reports whether draft would be likely to pay, and runs no model.
	promising(b *batch) bool
	forget(s *Stream)
}

// Stream is one request. The zero value is ready, and the caller owes a Forget.
type Stream struct {
	// Tokens are the prompt and the output so far. From one call to the next they only grow.
	Tokens []int32
	// Remaining is the most tokens that the request may still get, and Limit the most drafts that it can have now.
	Remaining, Limit int
	// Draw returns the request's draw for the token after drafts, or false if their last
	// cannot be verified. Each call of a Propose has at most one more draft than an earlier one.
	Draw func(drafts []int32) (sampler.Input, bool)
	// Drafts is the result of Propose, and is valid until the next call.
	Drafts []int32

	// chances has, for each draft, the chance that it and all before it are accepted.
	chances    []float64
	acceptance acceptance
	index      ngramIndex
	context    draftContext
}

// New returns a Speculator that has measured nothing.
func New(cfg Config) *Speculator {
	s := &Speculator{maxDrafts: cfg.MaxDrafts, drafter: &ngramDrafter{minMatch: cfg.MinMatch}}
	if cfg.Model != nil {
		s.drafter = newModelDrafter(*cfg.Model)
	}
	return s
}

// MaxDrafts is as in Config.
func (s *Speculator) MaxDrafts() int { return s.maxDrafts }

// Propose sets the Drafts of the streams, which are all of a step that may have so many
// rows. It fails only if a draft model's device does.
func (s *Speculator) Propose(streams []*Stream, rows int) error {
	b := s.newBatch(streams, rows)
	if b == nil {
		return nil
	}
	if err := s.drafter.draft(b); err != nil {
		return err
	}
	chances := b.chances()
	count, _ := b.best(chances, b.spent)
	// Of a stream's drafts the earlier are the likelier, so the best rows leave no gaps.
	for _, stream := range streams {
		stream.Drafts = stream.Drafts[:0]
	}
	for _, c := range chances[:count] {
		c.stream.Drafts = c.stream.Drafts[:len(c.stream.Drafts)+1]
	}
	return nil
}

// Promising reports whether Propose would be likely to give the streams drafts. It is for
// a caller that could otherwise launch their next step before it knows their next tokens.
func (s *Speculator) Promising(streams []*Stream, rows int) bool {
	b := s.newBatch(streams, rows)
	return b != nil && s.drafter.promising(b)
}

// Step describes a step in which every sequence decoded one token.
type Step struct {
	// Context and Drafts are sums over the streams.
	Streams, Context, Drafts int
	Took                     time.Duration
}

// Observe learns the cost of a step, whether or not it had drafts.
func (s *Speculator) Observe(step Step) { s.costs.observe(step) }

// Forget frees what a stream holds.
func (s *Speculator) Forget(stream *Stream) {
	s.drafter.forget(stream)
	*stream = Stream{}
}

// batch is the streams of one step. Its times are in units of that step without drafts.
type batch struct {
	streams []*Stream
	*batchCosts
	// curve is the step's time by its number of drafts, up to the most that fit.
	curve []float64
	// spent is the time that drafting has taken.
	spent float64
}

// newBatch returns nil if the step is to have no drafts, whatever they would be.
func (s *Speculator) newBatch(streams []*Stream, rows int) *batch {
	context, wanted := 0, 0
	for _, stream := range streams {
		stream.Drafts, stream.chances = stream.Drafts[:0], stream.chances[:0]
		stream.Limit = min(stream.Limit, stream.Remaining-1, s.maxDrafts)
		context, wanted = context+len(stream.Tokens), wanted+stream.Limit
	}
	most := min(wanted, min(rows, MaxRows)-len(streams))
	if most <= 0 {
		return nil
	}
	costs := s.costs.of(len(streams))
	if !s.costs.hasBaseline(costs, len(streams), context) {
		return nil
	}
	return &batch{streams: streams, batchCosts: costs, curve: costs.curve(len(streams), most)}
}

// row is a draft that could be verified.
type row struct {
	stream *Stream
	chance float64
}

func (b *batch) chances() (rows []row) {
	for _, stream := range b.streams {
		for _, chance := range stream.chances {
			rows = append(rows, row{stream, chance})
		}
	}
	return rows
}

// best sorts rows, the likeliest first. It returns how many of them give the most tokens
// in a unit of time, if drafting takes spent, and that rate as a multiple of plain decoding's.
func (b *batch) best(rows []row, spent float64) (count int, speedup float64) {
	slices.SortFunc(rows, func(x, y row) int { return cmp.Compare(y.chance, x.chance) })
	streams := float64(len(b.streams))
	tokens, speedup := streams, 1/(1+spent)
	for i, r := range rows[:min(len(rows), len(b.curve)-1)] {
		tokens += r.chance
		if rate := tokens / streams / (b.curve[i+1] + spent); rate > max(speedup, leastGain/(1+spent)) {
			count, speedup = i+1, rate
		}
	}
	return count, speedup
}

// reach is the chance that all of the stream's drafts are accepted.
func (s *Stream) reach() float64 {
	if len(s.chances) == 0 {
		return 1
	}
	return s.chances[len(s.chances)-1]
}

// add appends a draft that has this chance once those before it are accepted, or
// reports that it is too unlikely.
func (s *Stream) add(draft int32, chance float64) bool {
	chance *= s.reach()
	if chance < leastChance {
		return false
	}
	s.Drafts, s.chances = append(s.Drafts, draft), append(s.chances, chance)
	return true
}
