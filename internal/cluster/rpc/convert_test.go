package rpc

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/text/grammar"
)

func TestRequestsAndEventsSurviveTheWire(t *testing.T) {
	sent := &request.Request{
		Holders: []request.Holder{{Address: "127.0.0.1:1", Tokens: 16}},
		ID:      request.NewExternalID(), Name: "cmpl-a-1", Choice: 1, Prompt: []int32{1, 2}, Output: []int32{3},
		MaxTokens: 9, MinTokens: 4, StopTokens: []int32{5}, Grammar: grammar.JSONObject(), PromptLogprobs: new(0), Priority: -3,
		CacheSalt: "salt", Traceparent: "00-trace", Arrived: time.Now(),
		Sampling: request.Sampling{
			Temperature: 0.1, TopK: 2, TopP: 0.3, MinP: 0.4, Seed: -5, LogitBias: []request.TokenBias{{Token: 6, Bias: -7}},
			RepetitionPenalty: 8, FrequencyPenalty: 0.9, PresencePenalty: 1, Logprobs: true, TopLogprobs: 11,
		},
	}
	got, err := RequestOf(StartOf(sent), sent.Arrived)
	if diff := cmp.Diff(sent, got, cmp.Transformer("text", request.ExternalID.String)); err != nil || diff != "" {
		t.Errorf("%v; request (-sent +got):\n%s", err, diff)
	}

	top := []request.TokenLogprob{{Token: 1, Logprob: -2}}
	event := request.Event{
		Position: 1, Token: 2, Logprob: -3, Top: top, Finish: request.FinishStop, CachedTokens: 4,
		Sources: &request.PromptSources{Computed: 1, Cache: 2, Host: 3, Disk: 4, Peer: 5, Transfer: 6},
		Prompt:  []request.PromptLogprob{{Logprob: -5, Rank: 6, Top: top}},
	}
	if diff := cmp.Diff(event, EventOf(TokenOf(event))); diff != "" {
		t.Errorf("event (-sent +got):\n%s", diff)
	}
}
