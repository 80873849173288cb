package frontend

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/api/membudget"
	"github.com/baton-serving/baton/internal/request"
)

func withMemory(bytes int) func(*server) { return func(s *server) { s.Memory = membudget.New(bytes) } }

func TestAReplyOverTheLimitIsRefusedBeforeAnyWork(t *testing.T) {
	f := newFront(t, says("ok"))
	f.model.Limits.MaxModelLen, f.model.Limits.PoolTokens = 2048, 2048
	echoed := `"messages":[{"role":"assistant","content":"` + strings.Repeat("x", 1<<20) + `"}],"echo":true,"truncate_prompt_tokens":8`
	for _, c := range []struct{ path, fields string }{
		{chatPath, hello + `,"logprobs":true,"top_logprobs":20,"max_tokens":500`},
		{chatPath, hello + `,"logprobs":true,"top_logprobs":20`},
		{chatPath, echoed},
		{completionsPath, `"prompt_logprobs":20,"prompt":` + repeated("1", 2000)},
	} {
		f.post(c.path, `{"n":128,`+c.fields+`}`).refused(400, "stream", "not streamed is 64")
	}
	equal(t, "requests that reached the generator", len(f.gen.streams), 0)
	equal(t, "the status of a stream", f.post(chatPath, `{"n":128,"stream":true,"logprobs":true,"top_logprobs":20,`+hello+`}`).status, 200)
}

func TestOnlyAReplyThatReallyPassesTheLimitFails(t *testing.T) {
	const fields = `{"logprobs":true,"top_logprobs":10,` + hello + `}`
	for gen, fits := range map[*script]bool{says("ok"): true, {output: bytesOf("on")}: false} {
		f := newFront(t, gen, withMemory(membudget.Least))
		f.model.Limits.MaxModelLen, f.model.Limits.PoolTokens = 1<<17, 1<<17
		if got := f.post(chatPath, fields); fits {
			got.expect("choices.0.message.content", `"ok"`)
		} else {
			got.refused(400, "stream", "not streamed is 1")
		}
	}
}

func TestAllRequestsTogetherHaveABoundThatSparesSmallOnes(t *testing.T) {
	gen, began, finish := says("ok"), make(chan bool), make(chan bool)
	gen.edit = func(_ context.Context, req *request.Request, event *request.Event) error {
		if req.Name == "cmpl-first-0" && event.Position == 0 {
			began <- true
			<-finish
		}
		return nil
	}
	f := newFront(t, gen, withMemory(membudget.Least))
	large := `{"prompt":"x","user":"` + strings.Repeat("u", 2<<20) + `"}`
	first := make(chan answer)
	go func() { first <- f.post(completionsPath, `{"prompt":"x","n":64}`, exchange.IDHeader, "first") }()
	<-began
	for _, body := range []string{large, `{"prompt":"x","n":64}`} {
		refused := f.post(completionsPath, body)
		refused.refused(http.StatusTooManyRequests, "", "--max-request-memory")
		equal(t, "Retry-After", refused.header.Get("Retry-After"), "1")
	}
	f.post(completionsPath, `{"prompt":"x"}`).expect("choices.0.text", `"ok"`)
	close(finish)
	(<-first).expect("choices.0.text", `"ok"`)
	f.post(completionsPath, large).expect("choices.0.text", `"ok"`)
	f.post(completionsPath, `{"prompt":"x","n":128}`).refused(400, "", "three quarters of --max-request-memory")
}

func TestARunningRequestNoLongerCountsItsBody(t *testing.T) {
	gen, memory, claimed := says(""), membudget.New(membudget.Default), 0
	gen.edit = func(context.Context, *request.Request, *request.Event) error {
		claimed = memory.Used()
		return nil
	}
	f := newFront(t, gen, func(s *server) { s.Memory = memory })
	const tokens = 100_000
	f.model.Limits.MaxModelLen, f.model.Limits.PoolTokens = 2*tokens, 2*tokens
	text := strings.Repeat("ab", tokens)
	for path, prompt := range map[string]string{completionsPath: `"prompt":"` + text + `"`, chatPath: `"messages":[{"role":"user","content":"` + text + `"}]`} {
		equal(t, "status", f.post(path, `{"stream":true,`+prompt+`}`).status, 200)
		equal(t, "bytes claimed", claimed, 4*len(f.lastRequest().Prompt))
	}
}

func TestAPromptThatEndsInsideACharacterAddsNothingToAConstrainedOutput(t *testing.T) {
	f := newFront(t, says("true"))
	const prompt = `"prompt":[226]`
	f.post(completionsPath, `{`+prompt+`,"structured_outputs":{"json":{"type":"boolean"}}}`).expect("choices.0.text", `"true"`)
	f.post(completionsPath, `{`+prompt+`}`).expect("choices.0.text", `"\ufffdtrue"`)
}

func TestARefusalIsLoggedWithItsPathAndCauseAndNoTextOfTheClients(t *testing.T) {
	const secret = "zebra"
	for _, c := range []struct{ path, body, cause string }{
		{completionsPath, `{"prompt":"zebra","n":"zebra"}`, "n must be a number, not a string"},
		{completionsPath, `{"prompt":"zebra","max_tokens":99}`, "maximum context length is 100 tokens, but the prompt has 6"},
		{completionsPath, `{"model":"zebra"}`, "the model ... does not exist"},
		{completionsPath, `{"prompt":zebra}`, "not valid JSON"},
		{chatPath, `{"messages":[{"role":"villain","content":"zebra"}]}`, "could not be rendered by the model's chat template"},
		{chatPath, `{` + hello + `,"structured_outputs":{"json":{"type":"zebra"}}}`, "cannot be enforced"},
		{"/v2/completions", `{"prompt":"zebra"}`, "nothing is served"},
	} {
		f := newFront(t, says(""))
		f.post(c.path+"?"+secret, c.body)
		line := decode(t, f.log.String())
		if pick(line, "path") != c.path || !strings.Contains(fmt.Sprint(pick(line, "cause")), c.cause) || strings.Contains(f.log.String(), secret) {
			t.Errorf("%s logged %s", c.body, f.log.String())
		}
	}
}
