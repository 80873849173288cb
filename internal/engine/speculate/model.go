package speculate

import (
	"math"
	"slices"
	"sort"
	"time"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/model"
	"github.com/baton-serving/baton/internal/sampler"
)

const (
	// ModelStreams bounds the sequences of a draft model's step.
	ModelStreams = 64
	// ModelBatchTokens bounds its tokens.
	ModelBatchTokens = ModelStreams * maxLag
	// maxLag is the most tokens that a stream's first draft step takes in. One that lags more must catch up.
	maxLag = 8
	// leastCatchUp is the tokens by which streams catch up in one step, however slow that is.
	leastCatchUp = 16
	// expectedOutput is assumed of a request that may go on for longer.
	expectedOutput = 256
	// lookAhead is the most draft steps whose gain is weighed against stopping.
	lookAhead = 4
	// anyGuess is the class that counts all guesses, for those that have yet to be made.
	anyGuess = classes - 1
	// hopefulChance is expected of a draft model with no record. A record fades towards
	// it in each step that has no drafts, so a model that was given up is tried again.
	hopefulChance, keptWhileIdle = 0.75, 0.99
)

// A guess is classed by the probability that the draft model gave it. These are each class's least.
var confidences = [anyGuess]float64{0, 0.15, 0.3, 0.45, 0.6, 0.8, 0.95}

// Model is a draft model with the served model's vocabulary, and its own KV pool.
type Model struct {
	Runner interface {
		Launch(kv device.KVCache, batch *model.Batch) (device.Pending, error)
	}
	KV device.KVCache
	// Window is the most tokens of a stream that the model sees. The pool has room for at least that.
	Window int
}

// modelDrafter runs a draft model one token at a time, for as long as another is likely to pay.
type modelDrafter struct {
	Model
	pool       draftPool
	acceptance acceptance
	// catchUp is the seconds that one token of a long chunk takes.
	catchUp timing
}

// guess is a token that the draft model drew, which may or may not have been verified.
type guess struct {
	token int32
	class int
}

func newModelDrafter(m Model) *modelDrafter {
	return &modelDrafter{Model: m, pool: newDraftPool(m.KV.Layout(), m.Window)}
}

func (d *modelDrafter) forget(s *Stream) { d.pool.release(&s.context) }

func (d *modelDrafter) promising(b *batch) bool { return len(d.choose(b)) > 0 }

func (d *modelDrafter) draft(b *batch) error {
	chosen := slices.DeleteFunc(d.choose(b), func(s *Stream) bool { return !d.pool.fit(&s.context, len(s.Tokens), s.Limit) })
	if err := d.catchUpOn(b, chosen); err != nil {
		return err
	}
	active := slices.DeleteFunc(chosen, func(s *Stream) bool { return s.lag() > maxLag })
	for len(active) > 0 {
		began := time.Now()
		var err error
		if active, err = d.step(active); err != nil {
			return err
		}
		took := time.Since(began).Seconds() / b.plain.value
		b.draftStep.add(took)
		b.spent += took
		if _, now := b.best(b.chances(), b.spent); d.prospect(b, active) <= now {
			break
		}
	}
	return nil
}

// choose returns the streams that are worth drafting for, some of which may have to catch up first.
func (d *modelDrafter) choose(b *batch) (chosen []*Stream) {
	for _, s := range b.streams {
		d.follow(s)
		s.Limit = min(s.Limit, d.Window/2)
		if s.Limit > 0 && s.lag() > 0 && len(chosen) < ModelStreams && d.pool.hasRoom(&s.context, len(s.Tokens), s.Limit) {
			chosen = append(chosen, s)
		}
	}
	savedPerToken := (1 - 1/d.prospect(b, chosen)) * b.plain.value / float64(max(1, len(chosen)))
	chosen = slices.DeleteFunc(chosen, func(s *Stream) bool {
		lag := len(s.Tokens) - d.pool.resumesAt(&s.context, len(s.Tokens), s.Limit)
		return lag > maxLag && float64(lag)*d.catchUp.value*d.catchUp.trust() > savedPerToken*float64(min(s.Remaining, expectedOutput))
	})
	if d.prospect(b, chosen) > leastGain {
		return chosen
	}
	d.catchUp.weight *= keptPerStep
	d.acceptance[anyGuess].fade(keptWhileIdle)
	for _, s := range b.streams {
		s.acceptance[anyGuess].fade(keptWhileIdle)
	}
	return nil
}

// prospect is the best speed-up to expect of one or more further draft steps for active.
func (d *modelDrafter) prospect(b *batch, active []*Stream) (speedup float64) {
	rows, stepCost := b.chances(), b.draftStep.value*b.draftStep.trust()
	for depth := 1; depth <= lookAhead; depth++ {
		for _, s := range active {
			if len(s.Drafts)+depth <= s.Limit {
				rows = append(rows, row{s, s.reach() * math.Pow(d.acceptance.chance(s, anyGuess, hopefulChance), float64(depth))})
			}
		}
		_, rate := b.best(rows, b.spent+float64(depth)*stepCost)
		speedup = max(speedup, rate)
	}
	return speedup
}

// follow scores the stream's last guesses against what it really drew, and keeps the KV of the right ones.
func (d *modelDrafter) follow(s *Stream) {
	c := &s.context
	if len(c.guesses) == 0 || len(s.Tokens) == c.guessedAt {
		return
	}
	right := 0
	for i, token := range s.Tokens[c.guessedAt:min(len(s.Tokens), c.guessedAt+len(c.guesses))] {
		hit := token == c.guesses[i].token
		d.acceptance.score(s, c.guesses[i].class, hit)
		d.acceptance.score(s, anyGuess, hit)
		if !hit {
			break
		}
		right++
	}
	// The last guess was never computed, and a recurrent state is kept only for known tokens.
	if len(c.states) == 0 {
		c.computed = min(c.guessedAt+min(right, len(c.guesses)-1), len(s.Tokens)-1)
	}
	c.guesses = c.guesses[:0]
}

// lag counts the known tokens that the draft model has yet to compute.
func (s *Stream) lag() int { return len(s.Tokens) - s.context.computed }

// catchUpOn computes earlier tokens of streams that lag. It takes about as long as one
// step at the most, so a long prompt is spread over many steps and stalls nobody.
func (d *modelDrafter) catchUpOn(b *batch, streams []*Stream) error {
	budget := leastCatchUp
	if d.catchUp.weight > 0 {
		budget = int(min(max(b.plain.value/max(d.catchUp.value, math.SmallestNonzeroFloat32), leastCatchUp), ModelBatchTokens))
	}
	var work model.Batch
	tokens := 0
	for _, s := range streams {
		if count := min(s.lag()-1, budget-tokens); s.lag() > maxLag && count > 0 {
			work.Sequences = append(work.Sequences, s.context.takeKnown(s.Tokens, count))
			tokens += count
		}
	}
	if tokens == 0 {
		return nil
	}
	began := time.Now()
	_, err := d.run(&work)
	d.catchUp.add(time.Since(began).Seconds() / float64(tokens))
	return err
}

// step makes one more guess for each stream, and returns those that can have another.
// The draw is the request's own, so under sampling both models use the same random number.
func (d *modelDrafter) step(streams []*Stream) (active []*Stream, err error) {
	var work model.Batch
	for _, s := range streams {
		var sequence model.Sequence
		if len(s.Drafts) == 0 {
			sequence, s.context.guessedAt = s.context.takeKnown(s.Tokens, s.lag()), len(s.Tokens)
		} else {
			sequence = s.context.takeDraft(s.Drafts)
		}
		draw, _ := s.Draw(s.Drafts)
		sequence.LogitRows, draw.Sampling.Logprobs, draw.Sampling.TopLogprobs = 1, true, 0
		work.Sequences, work.Draws = append(work.Sequences, sequence), append(work.Draws, draw)
	}
	drawn, err := d.run(&work)
	if err != nil {
		return nil, err
	}
	for i, s := range streams {
		if drawn[i].Err == nil && d.addGuess(s, drawn[i].Result) && len(s.Drafts) < s.Limit {
			active = append(active, s)
		}
	}
	return active, nil
}

// addGuess reports whether the guess has become a draft.
func (d *modelDrafter) addGuess(s *Stream, drawn sampler.Result) bool {
	confidence := math.Exp(float64(drawn.Logprob))
	class := sort.Search(len(confidences), func(i int) bool { return confidences[i] > confidence }) - 1
	s.context.guesses = append(s.context.guesses, guess{drawn.Token, class})
	_, verifiable := s.Draw(append(s.Drafts, drawn.Token))
	return verifiable && s.add(drawn.Token, d.acceptance.chance(s, class, 0.35+0.6*confidences[class]))
}

func (d *modelDrafter) run(work *model.Batch) ([]sampler.Drawn, error) {
	pending, err := d.Runner.Launch(d.KV, work)
	if err != nil {
		return nil, err
	}
	return pending.Wait()
}
