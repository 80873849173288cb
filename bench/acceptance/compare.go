package main

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

// meanShare is the part of the tolerance that the mean difference may reach.
// Rounding is seldom at its worst, while slightly wrong KV is wrong throughout.
const meanShare = 0.25

// agreement is how the cluster's answers compare with the reference's.
type agreement struct {
	Compared int `json:"tokens_compared"`
	// NearTies are the places where rounding made the two choose differently.
	NearTies int     `json:"near_ties"`
	MaxGap   float64 `json:"max_logprob_difference"`
	MeanGap  float64 `json:"mean_logprob_difference"`
}

func (a *agreement) record(gap float64) {
	a.Compared++
	a.MaxGap = max(a.MaxGap, gap)
	a.MeanGap += (gap - a.MeanGap) / float64(a.Compared)
}

// completer gives the reference's greedy answer to a prompt.
type completer func(prompt []int, count int) ([]token, error)

// compare checks the cluster's answer, got, against the reference's, want, and
// returns the first thing that rounding does not explain.
//
// After a near tie the two answers have different contexts and say nothing of
// each other. So the reference is asked to go on from the cluster's tokens, and
// every position is compared in a like context.
func (a *agreement) compare(prompt []int, got, want []token, tolerance float64, reference completer) (err error) {
	known := slices.Clone(prompt)
	for position, ours := range got {
		if len(want) == 0 {
			if want, err = reference(known, len(got)-position); err != nil {
				return err
			}
		}
		if len(want) == 0 {
			// A reference that stops at the end of a sequence need not show that token.
			if position < 2 {
				return fmt.Errorf("the reference stopped after %d tokens, before any that decode computed", position)
			}
			return nil
		}
		theirs := want[0]
		if err := a.compareToken(ours, theirs, tolerance); err != nil {
			return fmt.Errorf("token %d: %w", position, err)
		}
		want = want[1:]
		if !same(ours, theirs) {
			want = nil
		}
		known = append(known, *ours.id)
	}
	return nil
}

func (a *agreement) compareToken(ours, theirs token, tolerance float64) error {
	if same(ours, theirs) {
		gap := math.Abs(ours.logprob - theirs.logprob)
		a.record(gap)
		if gap > tolerance {
			return fmt.Errorf("%q has logprob %.7g, and %.7g at the reference", ours.label, ours.logprob, theirs.logprob)
		}
		if tolerance == 0 && !maps.Equal(ours.top, theirs.top) {
			return fmt.Errorf("the top logprobs are %v, and %v at the reference", ours.top, theirs.top)
		}
		return nil
	}
	// It is a near tie if both sides rate both tokens alike.
	gap := max(theirs.distanceTo(ours), ours.distanceTo(theirs))
	if tolerance == 0 || gap > tolerance {
		return fmt.Errorf("the cluster chose %q (logprob %.3f) and the reference %q (%.3f)", ours.label, ours.logprob, theirs.label, theirs.logprob)
	}
	a.record(gap)
	a.NearTies++
	return nil
}

func same(ours, theirs token) bool {
	if theirs.id != nil {
		return *ours.id == *theirs.id
	}
	return ours.label == theirs.label
}

// distanceTo is how differently t's server rates the token that another chose.
// It is infinite if that token is not among the top ones.
func (t token) distanceTo(chosen token) float64 {
	if logprob, listed := t.top[chosen.label]; listed {
		return math.Abs(logprob - chosen.logprob)
	}
	// Servers differ in how they spell the space that starts a word.
	const spaces = " ▁Ġ"
	distance := math.Inf(1)
	for label, logprob := range t.top {
		if strings.TrimLeft(label, spaces) == strings.TrimLeft(chosen.label, spaces) {
			distance = min(distance, math.Abs(logprob-chosen.logprob))
		}
	}
	return distance
}

// checkMean is called once every answer has been compared.
func (a agreement) checkMean(tolerance float64) error {
	if limit := meanShare * tolerance; a.MeanGap > limit {
		return fmt.Errorf("logprobs differ by %.3g on average, and the limit is %.3g", a.MeanGap, limit)
	}
	return nil
}
