package main

import (
	"fmt"
	"time"

	"github.com/baton-serving/baton/internal/load/measure"
)

// latency has medians over the answers to prompts of one length.
type latency struct {
	FirstToken float64 `json:"first_token_seconds"`
	// SecondToken is the wait after the first, in which a hand-off ends.
	SecondToken float64 `json:"second_token_seconds"`
	InterToken  float64 `json:"inter_token_seconds"`
}

func latencyOf(answers [][]token) latency {
	var first, second, between []time.Duration
	for _, answer := range answers {
		last := len(answer) - 1
		if last >= 0 {
			first = append(first, answer[0].at)
		}
		if last >= 1 {
			second = append(second, answer[1].at-answer[0].at)
		}
		// A mean within each answer, since tokens may arrive in bunches.
		if last >= 2 {
			between = append(between, (answer[last].at-answer[1].at)/time.Duration(last-1))
		}
	}
	return latency{measure.Median(first).Seconds(), measure.Median(second).Seconds(), measure.Median(between).Seconds()}
}

// checkSlowdown lets anything pass if limit is 0.
func (l latency) checkSlowdown(reference latency, limit float64) error {
	switch {
	case limit > 0 && l.FirstToken > limit*reference.FirstToken:
		return fmt.Errorf("the first token takes %.3g s, over %g times the reference's %.3g s", l.FirstToken, limit, reference.FirstToken)
	case limit > 0 && l.InterToken > limit*reference.InterToken:
		return fmt.Errorf("tokens are %.3g s apart, over %g times the reference's %.3g s", l.InterToken, limit, reference.InterToken)
	}
	return nil
}
