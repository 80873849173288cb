package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
)

var (
	citySchema = body{
		"type": "object", "required": []string{"city", "big"}, "additionalProperties": false,
		"properties": body{"city": body{"enum": []string{"Paris", "Köln", "東京"}}, "big": body{"type": "boolean"}},
	}
	cityTools = []body{
		{"type": "function", "function": body{"name": "visit", "parameters": citySchema}},
		{"type": "function", "function": body{"name": "rest"}},
	}
	cityQuestion = []body{{"role": "user", "content": "Name the capital of France."}}
)

func schemaFormat(schema body) body {
	return body{"response_format": body{"type": "json_schema", "json_schema": body{"name": "answer", "schema": schema}}}
}

// requestMaker draws valid requests over every field that the API supports.
type requestMaker struct {
	*rand.Rand
	request body
}

// sometimes adds one of the alternatives to one request in every so many.
func (m *requestMaker) sometimes(every int, alternatives ...body) {
	if m.IntN(every) == 0 {
		maps.Copy(m.request, alternatives[m.IntN(len(alternatives))])
	}
}

func randomRequest(seed uint64) body {
	m := requestMaker{rand.New(rand.NewPCG(seed, 7)), body{"seed": seed, "request_id": fmt.Sprint("random-", seed)}}
	length := 1 + m.IntN(70)
	m.sometimes(1, body{"max_tokens": length}, body{"max_completion_tokens": length})
	m.sometimes(2, body{"temperature": 0}, body{"temperature": 0.7}, body{"temperature": 2})
	m.sometimes(3, body{"top_k": 1 + m.IntN(50)}, body{"top_p": 0.9}, body{"top_k": 40, "top_p": 0.5})
	m.sometimes(4, body{"min_p": m.Float64()})
	m.sometimes(4, penalised)
	m.sometimes(4, body{"logit_bias": body{fmt.Sprint(3 + m.IntN(1000)): 12, "2": m.IntN(40) - 20}})
	m.sometimes(4, body{"min_tokens": m.IntN(length + 1)})
	m.sometimes(4, body{"stop": []string{" the", "e."}}, body{"stop_token_ids": tokens(seed, 100)})
	m.sometimes(5, body{"include_stop_str_in_output": true}, body{"skip_special_tokens": false})
	m.sometimes(3, body{"ignore_eos": true})
	m.sometimes(3, body{"n": 2 + m.IntN(2)})
	m.sometimes(2, body{"priority": m.IntN(5) - 2})
	m.sometimes(4, body{"return_token_ids": true})
	m.sometimes(4, body{"echo": true})
	m.sometimes(6, body{"truncate_prompt_tokens": 1 + m.IntN(30)}, body{"cache_salt": "salt"})
	m.sometimes(1, body{}, body{"prompt_logprobs": m.IntN(4)}, streamed,
		body{"stream": true, "stream_options": body{"include_usage": true, "continuous_usage_stats": true}})
	m.sometimes(3, schemaFormat(citySchema), body{"response_format": body{"type": "json_object"}},
		body{"structured_outputs": body{"json": citySchema}}, body{"structured_outputs": body{"choice": []string{"yes", "né", "no way"}}})
	if m.IntN(2) == 0 {
		m.addPrompt()
	} else {
		m.addConversation()
	}
	return m.request
}

func (m *requestMaker) addPrompt() {
	ids := func() []int { return tokens(m.Uint64N(4), 1+m.IntN(150)) } // few seeds, so that prefixes are shared
	m.sometimes(1, body{"prompt": ids()}, body{"prompt": [][]int{ids(), ids()}}, body{"prompt": []string{"The capital of", "Grüße, 世界"}})
	m.sometimes(2, body{"logprobs": m.IntN(4)})
	m.sometimes(10, body{"echo": true, "logprobs": 1, "min_tokens": nil, "max_completion_tokens": m.IntN(2)})
}

func (m *requestMaker) addConversation() {
	call := body{"id": "c", "type": "function", "function": body{"name": "rest", "arguments": "{}"}}
	m.sometimes(1, body{"messages": cityQuestion},
		body{"messages": []body{{"role": "user", "content": []body{{"type": "text", "text": "Tell me"}, {"type": "text", "text": "a story."}}}}},
		body{"messages": append(slices.Clone(cityQuestion),
			body{"role": "assistant", "tool_calls": []body{call}}, body{"role": "tool", "tool_call_id": "c", "content": "Paris"})})
	m.sometimes(2, body{"logprobs": true, "top_logprobs": m.IntN(4)})
	m.sometimes(4, body{"chat_template_kwargs": body{"preamble": "Be brief."}})
	choices := []any{nil, "none", "required", body{"type": "function", "function": body{"name": "visit"}}}
	m.sometimes(2, body{"tools": cityTools, "tool_choice": choices[m.IntN(len(choices))], "parallel_tool_calls": m.IntN(2) == 0})
}

// withToolTemplate is the tiny model with a template that reads tools and a variable of its own.
func withToolTemplate(t *testing.T) setup {
	const opening = `"chat_template": "`
	more := `{{ preamble }}{% if tools %}<tool_call>{{ tools | map(attribute='function.name') | join(' ') }}{% endif %}`
	return setup{model: editedModel(t, "tokenizer_config.json", strings.NewReplacer(opening, opening+more).Replace)}
}

// sameResponse is differsFrom, and also compares what a chat has outside its choices.
func sameResponse(got, want reply) error {
	for _, name := range []string{"id", "prompt_logprobs", "prompt_token_ids"} {
		if got.failure() == nil && !reflect.DeepEqual(got.field(name), want.field(name)) {
			return fmt.Errorf("%s differs from the reference", name)
		}
	}
	return got.differsFrom(want)
}

func TestRandomRequestsGetTheSameResponseSplitOrNot(t *testing.T) {
	t.Parallel()
	const clients, each = 12, 10
	model := withToolTemplate(t)
	var requests []body
	for seed := range uint64(clients * each) {
		requests = append(requests, randomRequest(seed))
	}
	reference := record(model.worker(t), requests)
	for _, seen := range []string{"finish_reason:tool_calls", "finish_reason:length", "decoded_token", `"city"`} {
		if !slices.ContainsFunc(reference.replies, func(r reply) bool { return strings.Contains(fmt.Sprint(r.chunks), seen) }) {
			t.Errorf("no reply has %s, so the requests cover too little", seen)
		}
	}

	prefill, decode := batchedDifferently(model.withFlags("--num-gpu-blocks-override", "20"))
	c := startCluster(t, prefill, decode)
	var all sync.WaitGroup
	for client := range clients {
		all.Go(func() {
			for seed := client * each; seed < (client+1)*each; seed++ {
				if err := sameResponse(c.proxy.post(requests[seed]), reference.replies[seed]); err != nil {
					t.Errorf("request %v: %v", requests[seed], err)
				}
			}
		})
	}
	all.Wait()
	awaitClean(c.prefill, c.decode)
	if computed, imported := c.decode.promptTokens("computed"), c.decode.promptTokens("transfer"); computed > 0 || imported == 0 {
		t.Errorf("decode computed %v prompt tokens and imported %v", computed, imported)
	}
	c.proxy.awaitMetric(0, "baton_proxy_fallbacks_total")
	t.Log("preemptions:", c.decode.metric("vllm:num_preemptions_total"))
}

// collect joins the strings at a path in each chunk of the first choice.
func (r reply) collect(path ...string) (text string) {
	for _, choice := range r.answer().Choices[0] {
		part, _ := reply{chunks: []body{choice.(map[string]any)}}.field(path...).(string)
		text += part
	}
	return text
}

func TestAJSONStreamOutlivesItsDecodeWorker(t *testing.T) {
	t.Parallel()
	const cities = 8
	request := body{"prompt": tokens(1, 100), "max_tokens": 1900, "temperature": 1.5, "seed": 1}.with(streamed).
		with(schemaFormat(body{"type": "array", "items": citySchema, "minItems": cities, "maxItems": cities}))
	want, c := setup{}.worker(t).mustPost(request), startCluster(t, setup{}, holdable)
	c.decode.hold()
	running := c.proxy.openHeld(request)
	c.decode.kill()
	got := running.finish()
	var decoded []struct{ City string }
	if err := errors.Join(got.differsFrom(want), json.Unmarshal([]byte(got.collect("text")), &decoded)); err != nil || len(decoded) != cities {
		t.Errorf("%d cities in %q: %v", len(decoded), got.collect("text"), err)
	}
	c.proxy.awaitMetric(1, "baton_proxy_retries_total")
}

func TestPromptLogprobsAreThoseOfGenerating(t *testing.T) {
	t.Parallel()
	worker, prompt := setup{}.worker(t), tokens(1, 60)
	generated := worker.mustPost(completion(1, len(prompt), 100).with(sampled).with(body{"return_token_ids": true}))
	for _, id := range generated.firstChoice()["token_ids"].([]any) {
		prompt = append(prompt, int(id.(float64)))
	}
	scoring := body{"prompt": prompt, "echo": true, "logprobs": 1, "max_tokens": 0}
	want := worker.mustPost(scoring)
	if got := want.logprobs("token_logprobs")[60:]; !reflect.DeepEqual(got, generated.logprobs("token_logprobs")) {
		t.Errorf("scored %v, but generated %v", got, generated.logprobs("token_logprobs"))
	}

	// Another router discards prefill's reply, so decode must compute the prompt's logprobs itself.
	prefill, decode := setup{}.worker(t, "--role", "prefill"), setup{}.worker(t, "--role", "decode")
	handoff := prefill.mustPost(scoring.with(body{"kv_transfer_params": body{"do_remote_decode": true}})).handoff()
	expectAnswer(decode, want, scoring.with(handoff))
	decode.awaitLog("WARN", "computes the prompt again")
	awaitClean(prefill, decode)
}

// The plain request is sampled on the device, among rows that the host samples.
func TestGPUDrawsOnTheHostDoNotDependOnTheBatch(t *testing.T) {
	t.Parallel()
	first, second := gpus(t)
	prefill, decode := first.withFlags("--batch-invariant"), second.withFlags("--batch-invariant")
	hot := completion(1, 5, 4).with(sampled)
	reference := record(prefill.worker(t), []body{
		hot,
		hot.with(penalised).with(body{"min_p": 0.2, "logit_bias": body{"9": 5}}),
		hot.with(body{"ignore_eos": false, "min_tokens": 2, "logit_bias": body{"2": 100}}),
		hot.with(body{"structured_outputs": body{"choice": []string{"ok"}}}),
		completion(2, 9, 3).with(body{"echo": true}),
	})
	if count, text := reference.replies[2].field("usage", "completion_tokens"), reference.replies[3].collect("text"); count != 3.0 || text != "ok" {
		t.Errorf("min_tokens 2 ended after %v tokens, and the only choice came out as %q", count, text)
	}
	echo := reference.requests[4].with(body{"max_tokens": 0})
	c := startCluster(t, prefill, decode)
	if err := errors.Join(reference.replay(c.proxy, true), agreesWithinRounding(c.proxy.post(echo), setup{}.worker(t).mustPost(echo))); err != nil {
		t.Error(err)
	}
	c.decode.awaitMetric(0, "baton_prompt_tokens_total", `source="computed"`)
}
