package frontend

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/api/generate"
	"github.com/baton-serving/baton/internal/api/membudget"
	"github.com/baton-serving/baton/internal/api/route"
	"github.com/baton-serving/baton/internal/request"
)

func repeated(item string, times int) string {
	return "[" + strings.Repeat(item+",", times-1) + item + "]"
}

// badFields follow a good request's fields, and so replace those of the same name.
var badFields = []struct{ path, fields, param, phrase string }{
	{completionsPath, `"prompt":null`, "prompt", "required"},
	{completionsPath, `"prompt":7`, "prompt", "not a number"},
	{completionsPath, `"prompt":[]`, "prompt", "at least one token"},
	{completionsPath, `"prompt":[[1],[]]`, "prompt", "at least one token"},
	{completionsPath, `"prompt":["x",null]`, "prompt", "not null"},
	{completionsPath, `"prompt":[1,null]`, "prompt", "index 1"},
	{completionsPath, `"prompt":[1,"2"]`, "prompt", "index 1"},
	{completionsPath, `"prompt":[4294967297]`, "prompt", "0 to 259"},
	{completionsPath, `"prompt":[[1],[260]]`, "prompt", "0 to 259"},
	{completionsPath, `"prompt":[-1]`, "prompt", "0 to 259"},
	{completionsPath, `"prompt":` + repeated("1", 100), "input_tokens", "maximum context length"},
	{completionsPath, `"prompt":` + repeated("1", 101), "input_tokens", "101 tokens"},
	{completionsPath, `"prompt":"` + strings.Repeat("x", 5000) + `"`, "input_tokens", "5000 bytes"},
	{completionsPath, `"prompt":` + repeated(`"x"`, maxPrompts+1), "prompt", "limit of 2048"},
	{completionsPath, `"n":128,"prompt":` + repeated(`"x"`, 33), "n", "4096"},
	{completionsPath, `"n":128,"prompt":` + repeated(`"x"`, 32) + `,"structured_outputs":{"json":{"title":"` + strings.Repeat("x", 40_000) + `"}}`, "n", "MiB"},
	{completionsPath, `"max_tokens":99`, "input_tokens", "maximum context length"},
	{completionsPath, `"max_tokens":0`, "max_tokens", "from 1"},
	{completionsPath, `"max_tokens":1.5`, "max_tokens", "whole number"},
	{completionsPath, `"max_tokens":"5"`, "max_tokens", "not a string"},
	{completionsPath, `"model":5`, "model", "must be a string"},
	{completionsPath, `"n":129`, "n", "1 to 128"},
	{completionsPath, `"seed":9223372036854775808`, "seed", "whole number"},
	{completionsPath, `"temperature":-1`, "temperature", "0 or more"},
	{completionsPath, `"temperature":1e999`, "temperature", "too large"},
	{completionsPath, `"top_k":-2`, "top_k", "from -1"},
	{completionsPath, `"top_p":0`, "top_p", "above 0"},
	{completionsPath, `"logprobs":21`, "logprobs", "0 to 20"},
	{completionsPath, `"logprobs":true`, "logprobs", "not a boolean"},
	{completionsPath, `"stop":[1]`, "stop", "must be a string"},
	{completionsPath, `"stop":[""]`, "stop", "1 to 1024"},
	{completionsPath, `"stop":` + repeated(`"x"`, maxStopStrings+1), "stop", "limit of 128"},
	{completionsPath, `"stop_token_ids":[999]`, "stop_token_ids", "0 to 259"},
	{completionsPath, `"cache_salt":""`, "cache_salt", "1 to 1024"},
	{completionsPath, `"stream_options":{"include_usage":1}`, "stream_options.include_usage", "a boolean"},
	{completionsPath, `"stream":false,"stream_options":{"include_usage":true}`, "stream_options", "needs stream"},
	{completionsPath, `"suffix":"x"`, "suffix", "not supported"},
	{completionsPath, `"prompt_logprobs":1`, "prompt_logprobs", "stream"},
	{completionsPath, `"prompt_logprobs":21`, "prompt_logprobs", "0 to 20"},
	{completionsPath, `"logit_bias":{` + strings.Repeat(`"1":1,`, maxMembers) + `"1":1}`, "logit_bias", "limit of 65536"},
	{completionsPath, strings.Repeat(`"a":1,`, maxMembers) + `"a":1`, "", "limit of 65536"},
	{completionsPath, `"logit_bias":{"260":5}`, "logit_bias", "0 to 259"},
	{completionsPath, `"logit_bias":{"one":5}`, "logit_bias", "not a token id"},
	{completionsPath, `"logit_bias":{"1":"5"}`, "logit_bias.1", "a number"},
	{completionsPath, `"min_p":1.5`, "min_p", "0 to 1"},
	{completionsPath, `"min_tokens":17`, "min_tokens", "at most max_tokens"},
	{completionsPath, `"priority":0.5`, "priority", "whole number"},
	{completionsPath, `"truncate_prompt_tokens":0`, "truncate_prompt_tokens", "1 or more"},
	{completionsPath, `"truncation_side":"top"`, "truncation_side", "left"},
	{chatPath, `"echo":true,"max_tokens":0`, "max_tokens", "from 1"},
	{completionsPath, `"best_of":2`, "best_of", "not supported"},
	{completionsPath, `"x":` + strings.Repeat("[", 64) + strings.Repeat("]", 64), "", "64 levels"},
	{completionsPath, "\"user\":\"\xff\"", "", "UTF-8"},
	{completionsPath, `"n":`, "", "not valid JSON"},
	{chatPath, `"messages":[]`, "messages", "at least one"},
	{chatPath, `"messages":"hi"`, "messages", "an array"},
	{chatPath, `"messages":[null]`, "messages[0]", "an object"},
	{chatPath, `"messages":[{"content":"x"}]`, "messages[0].role", "required"},
	{chatPath, `"messages":[{"role":"user"}]`, "messages[0].content", "required"},
	{chatPath, `"messages":[{"role":"user","content":[{"type":"image_url"}]}]`, "messages[0].content[0].type", "image_url"},
	{chatPath, `"messages":[{"role":"assistant","tool_calls":[{}]}]`, "messages[0].tool_calls[0].function", "required"},
	{chatPath, `"max_completion_tokens":-1`, "max_completion_tokens", "from 1"},
	{chatPath, `"top_logprobs":2`, "top_logprobs", "needs logprobs"},
	{chatPath, `"chat_template_kwargs":[]`, "chat_template_kwargs", "an object"},
	{completionsPath, weatherTool, "tools", "not supported"},
	{chatPath, `"tools":[{"type":"function"}]`, "tools[0].function", "required"},
	{chatPath, `"tools":[{"type":"web_search"}]`, "tools[0].type", "web_search"},
	{chatPath, `"tools":` + repeated(`{"function":{"name":"f"}}`, 2), "tools[1].function.name", "repeats"},
	{chatPath, `"tools":[{"function":{"name":"f","parameters":{"type":"thing"}}}],"tool_choice":"required"`, "tools", "cannot be enforced"},
	{chatPath, weatherTool, "tool_choice", "chat template"},
	{chatPath, weatherTool + `,"tool_choice":"any"`, "tool_choice", "must be"},
	{chatPath, weatherTool + `,"tool_choice":{"function":{"name":"g"}}`, "tool_choice", "not among tools"},
	{chatPath, `"tool_choice":"required"`, "tool_choice", "needs tools"},
	{chatPath, `"response_format":{"type":"structural_tag"}`, "response_format.type", "not supported"},
	{chatPath, `"response_format":{"type":"json_schema"}`, "response_format.json_schema", "required"},
	{chatPath, `"response_format":{"type":"json_schema","json_schema":{"schema":{"$ref":"#/no"}}}`, "response_format", "cannot be enforced"},
	{chatPath, `"structured_outputs":{"json":"{"}`, "structured_outputs", "cannot be enforced"},
	{chatPath, `"structured_outputs":{"regex":"("}`, "structured_outputs", "cannot be enforced"},
	{chatPath, `"structured_outputs":{"grammar":"a"}`, "structured_outputs.grammar", "not supported"},
	{chatPath, `"reasoning_effort":"some"`, "reasoning_effort", "must be one of"},
	{chatPath, `"thinking_token_budget":-2`, "thinking_token_budget", "from -1"},
	{completionsPath, `"thinking_token_budget":5`, "thinking_token_budget", "not supported"},
	{chatPath, `"continue_final_message":true,"add_generation_prompt":true`, "continue_final_message", "combined"},
	{chatPath, weatherTool + `,"tool_choice":{"type":"allowed_tools","allowed_tools":{"tools":[]}}`, "tool_choice.allowed_tools.tools", "at least one"},
	{chatPath, `"structured_outputs":{"choice":[]}`, "structured_outputs.choice", "at least one"},
	{chatPath, `"structured_outputs":{"choice":["a"],"json_object":true}`, "structured_outputs", "only one"},
	{chatPath, `"structured_outputs":{"choice":["a"]},"response_format":{"type":"json_object"}`, "structured_outputs", "combined"},
}

const goodFields = `"prompt":"x",` + hello + `,"stream":true`

func TestBadInputNamesItsField(t *testing.T) {
	f := newFront(t, says(""))
	for _, c := range badFields {
		f.post(c.path, `{`+goodFields+`,`+c.fields+`}`).refused(400, c.param, c.phrase)
	}
	for _, body := range []string{``, `null`, `[]`, `{} {}`} {
		f.post(completionsPath, body).refused(400, "", "JSON")
	}
	equal(t, "requests that reached the generator", len(f.gen.streams), 0)
}

func TestHarmlessInputPasses(t *testing.T) {
	f := newFront(t, says("ok"))
	f.post(completionsPath, "\xef\xbb\xbf {\r\n"+`"prompt" : [ [ 1 , 2 ] , "\"`+strings.Repeat("[", 70)+`" ],
		"model":null,"n":null,"stop":null,"seed":null,"logprobs":null,"max_tokens":null,"stream_options":null,
		"echo":false,"min_p":0.0,"min_tokens":0,"best_of":1,"suffix":"","logit_bias":{},"tools":[],"tool_choice":"none",
		"response_format":{"type":"text"},"prompt_logprobs":null,"user":"u","priority":3,"metadata":{"a":1}}`).
		expect("choices.*.text", `["ok","ok"]`)
}

// Any body gives either a client's error, or a reply from requests that a worker can serve.
func FuzzGenerate(f *testing.F) {
	f.Add(`{` + goodFields + `,"n":2,"stop":["a"],"kv_transfer_params":{"do_remote_decode":true}}`)
	for _, c := range badFields {
		if len(c.fields) < 200 {
			f.Add(`{` + goodFields + `,` + c.fields + `}`)
		}
	}
	text := mustLoad(f, testFiles())
	f.Fuzz(func(t *testing.T, data string) {
		gen, mux := says("ok"), http.NewServeMux()
		gen.refuse = func(req *request.Request) error {
			equal(t, "Check", testLimits.Check(req), nil)
			return nil
		}
		models := []*generate.Model{{Names: []string{"tiny"}, Limits: testLimits, Text: text, Generator: gen}}
		Register(mux, Config{
			Models: func() []*generate.Model { return models }, AcceptTransferParams: true,
			Memory: membudget.New(membudget.Default), Log: slog.New(slog.DiscardHandler),
		})
		for _, r := range route.All {
			w := httptest.NewRecorder()
			mux.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), r.Method, r.Path, strings.NewReader(data)))
			if !slices.Contains([]int{http.StatusOK, http.StatusBadRequest, http.StatusNotFound}, w.Code) {
				t.Fatalf("%s gave %d: %s", r.Path, w.Code, w.Body)
			}
		}
	})
}
