//go:build realmodel

package e2e

import (
	"encoding/json"
	"testing"
)

func TestRealScoresToolsAndJSON(t *testing.T) {
	s := downloaded(t, smolLM)
	chat := body{"messages": cityQuestion, "temperature": 0, "max_tokens": 60, "request_id": "real"}
	reference := record(s.worker(t), []body{
		{"prompt": "The capital of France is Paris", "prompt_logprobs": 1, "max_tokens": 1, "temperature": 0},
		chat.with(schemaFormat(citySchema)),
		chat.with(body{"tools": cityTools[:1], "tool_choice": "required", "parallel_tool_calls": false}),
	})
	c := startCluster(t, s, s)
	if err := reference.replay(c.proxy, true); err != nil || c.decode.promptTokens("transfer") == 0 {
		t.Errorf("decode imported %v tokens: %v", c.decode.promptTokens("transfer"), err)
	}

	scores := reference.replies[0].firstChoice()["prompt_logprobs"].([]any)
	for _, last := range scores[len(scores)-1].(map[string]any) {
		if entry := last.(map[string]any); entry["decoded_token"] != " Paris" || entry["rank"] != 1.0 {
			t.Errorf("the prompt's last token has the entry %v", entry)
		}
	}
	call := reference.replies[2].firstChoice()["message"].(map[string]any)["tool_calls"].([]any)[0].(map[string]any)["function"].(map[string]any)
	for _, text := range []string{reference.replies[1].collect("message", "content"), call["arguments"].(string)} {
		var answer struct{ City string }
		if err := json.Unmarshal([]byte(text), &answer); err != nil || answer.City != "Paris" {
			t.Errorf("the answer is %q (%v)", text, err)
		}
	}
}
