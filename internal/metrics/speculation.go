package metrics

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
)

// Speculation holds vLLM's series for speculative decoding.
type Speculation struct {
	drafts, drafted, accepted prometheus.Counter
	byPosition                []prometheus.Counter
}

// NewSpeculation registers the series, for drafts of up to so many tokens.
func NewSpeculation(registry prometheus.Registerer, modelName string, maxTokens int) *Speculation {
	vllm := withVLLMLabels(registry, modelName)
	s := &Speculation{
		drafts:   counter(vllm, "vllm:spec_decode_num_drafts_total", "Times that a stream went into a step with draft tokens. A stream with none is not counted."),
		drafted:  counter(vllm, "vllm:spec_decode_num_draft_tokens_total", "Draft tokens that were verified."),
		accepted: counter(vllm, "vllm:spec_decode_num_accepted_tokens_total", "Draft tokens that were accepted. Each is a token that took no step of its own."),
	}
	positions := counterBy(vllm, "vllm:spec_decode_num_accepted_tokens_per_pos_total", "Accepted tokens by their place among a step's drafts, from 0.", "position")
	for position := range maxTokens {
		s.byPosition = append(s.byPosition, positions.WithLabelValues(strconv.Itoa(position)))
	}
	return s
}

// Verified counts the drafts of one stream in one step.
func (s *Speculation) Verified(drafted, accepted int) {
	s.drafts.Inc()
	s.drafted.Add(float64(drafted))
	s.accepted.Add(float64(accepted))
	for _, position := range s.byPosition[:accepted] {
		position.Inc()
	}
}
