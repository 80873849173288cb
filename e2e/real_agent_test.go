//go:build realmodel

package e2e

import (
	"strings"
	"testing"
	"time"
)

// The two workers take 13 GB together.
func TestAgentWithRealWeightsThinksCallsAToolAndUsesItsResult(t *testing.T) {
	s := downloaded(t, "HuggingFaceTB/SmolLM3-3B").withFlags("--threads", "0", "--kv-cache-memory-bytes", "256m")
	s.slowLimit = 10 * time.Minute
	c := startCluster(t, s, s, "--fallback=false")
	// Without a system message, the template adds a long one.
	question := turn{system: "Be brief.", question: "What is the temperature in Oslo now?", tool: oneCity, budget: 256, greedy: true}
	for _, d := range dialects {
		imported := c.decode.promptTokens("transfer")
		first, err := d.ask(c.proxy, question, true)
		t.Logf("%s: %+v", d.name, first)
		if err != nil || first.Reasoning == "" || first.Tool != toolName || !strings.Contains(first.Arguments, "Oslo") {
			t.Fatalf("%s: want reasoning and one call for Oslo; error %v", d.name, err)
		}
		second, err := d.ask(c.proxy, question.edited(func(t *turn) { t.earlier, t.result = &first, `{"city": "Oslo", "celsius": 17}` }), true)
		t.Logf("%s: %+v", d.name, second)
		if err != nil || second.Tool != "" || !strings.Contains(second.Content, "17") {
			t.Errorf("%s: want an answer with 17 degrees; error %v", d.name, err)
		}
		if c.decode.promptTokens("transfer") == imported {
			t.Errorf("%s: no KV moved", d.name)
		}
	}
}
