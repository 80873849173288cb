package engine

import (
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/text/grammar"
)

func expectShed(t *testing.T, job *Job, words string) {
	t.Helper()
	if err := job.Err(); err == nil || request.AsError(err).Kind != request.KindOverloaded || !strings.Contains(err.Error(), words) {
		t.Errorf("the job ended with %v, want an overload with %q", err, words)
	}
}

func TestTheLargestGrammarsGiveWayWhenAllTogetherTakeTooMuch(t *testing.T) {
	e, stop := startEngine(t, &lazyDevice{}, func(cfg *Config) { cfg.Vocabulary = letters })
	e.post(func() { e.grammarLimit = 64 << 10 })
	large, small := submitGuided(t, e, grammar.Literal(strings.Repeat("a", 1000))), submitGuided(t, e, grammar.Literal("cab"))
	expectShed(t, large, "grammars")
	expectTokens(t, small, 12, 10, 11, 7)
	if err := stop(); err != nil {
		t.Error(err)
	}
}

func TestTokensThatNobodyReadsAreBounded(t *testing.T) {
	e, stop := startEngine(t, &lazyDevice{}, func(*Config) {})
	e.post(func() { e.unreadLimit = 1 })
	submit := func(tokens int) *Job {
		job, err := e.Submit(&request.Request{Name: "r", Prompt: []int32{1}, MaxTokens: tokens, Sampling: request.DefaultSampling()})
		if err != nil {
			t.Fatal(err)
		}
		return job
	}
	behind, usual := submit(usualUnreadTokens+2), submit(usualUnreadTokens+1)
	expectShed(t, behind, "slow readers")
	if err := usual.Err(); err != nil {
		t.Error(err)
	}
	for _, err := usual.Next(t.Context()); err == nil; {
		_, err = usual.Next(t.Context())
	}
	if behind.Cancel(request.FinishAbort); e.unreadBytes.Load() != 0 {
		t.Errorf("%d bytes are counted after every reader has read or left", e.unreadBytes.Load())
	}
	if err := stop(); err != nil {
		t.Error(err)
	}
}
