package frontend

import (
	"math"
	"net/http"
	"testing"

	"github.com/baton-serving/baton/internal/request"
)

func TestCompletion(t *testing.T) {
	f := newFront(t, says("é!"))
	const fields = `"model":"alias","prompt":"abc","logprobs":1,"return_token_ids":true`
	const usage = `{"prompt_tokens":3,"completion_tokens":4,"total_tokens":7,"prompt_tokens_details":{"cached_tokens":1}}`

	a := f.post(completionsPath, `{`+fields+`}`)
	a.expect("object", `"text_completion"`)
	a.expect("model", `"tiny"`)
	a.expect("usage", usage)
	a.expect("choices", `[{"index":0,"text":"é!","finish_reason":"stop","stop_reason":null,
		"prompt_token_ids":[258,256,99],"token_ids":[195,169,33,257],
		"logprobs":{"tokens":["bytes:\\xc3","bytes:\\xa9","!","</s>"],"token_logprobs":[-2,-2,-2,-2],"text_offset":[0,0,1,2],
			"top_logprobs":[{"bytes:\\xc3":-2,"x":-1},{"bytes:\\xa9":-2,"x":-1},{"!":-2,"x":-1},{"</s>":-2,"x":-1}]}}]`)

	a = f.post(completionsPath, `{`+fields+`,"stream":true,"stream_options":{"include_usage":true}}`)
	a.expect("*.choices.0.text", `["","é","!","",null]`)
	a.expect("*.choices.0.finish_reason", `[null,null,null,"stop",null]`)
	a.expect("*.choices.0.prompt_token_ids", `[[258,256,99],null,null,null,null]`)
	a.expect("*.choices.0.logprobs.text_offset", `[[0],[0],[1],[2],null]`)
	a.expect("*.usage", `[null,null,null,null,`+usage+`]`)
	a.expect("4.choices", `[]`)
}

func TestChat(t *testing.T) {
	f := newFront(t, says("ok"))
	a := f.post(chatPath, `{`+hello+`,"max_tokens":9,"max_completion_tokens":1,"logprobs":true,"top_logprobs":1,"return_token_ids":true}`)
	a.expect("object", `"chat.completion"`)
	a.expect("prompt_token_ids", `[117,115,101,114,58,104,105,59,62]`)
	a.expect("choices", `[{"index":0,"message":{"role":"assistant","content":"o"},"finish_reason":"length","stop_reason":null,"token_ids":[111],
		"logprobs":{"content":[{"token":"o","logprob":-2,"bytes":[111],"top_logprobs":[{"token":"x","logprob":-1,"bytes":[120]}]}]}}]`)

	a = f.post(chatPath, `{`+hello+`,"stream":true,"stream_options":{"include_usage":true,"continuous_usage_stats":true}}`)
	a.expect("0.object", `"chat.completion.chunk"`)
	a.expect("*.choices.0.delta", `[{"role":"assistant","content":"o"},{"content":"k"},{"content":""},null]`)
	a.expect("*.choices.0.finish_reason", `[null,null,"stop",null]`)
	a.expect("*.usage.completion_tokens", `[1,2,3,3]`)
	equal(t, "default max_tokens", f.lastRequest().MaxTokens, 100-len("user:hi;>"))

	f.post(chatPath, `{"messages":[{"role":"user","content":[{"type":"text","text":"1"},{"type":"text","text":"2"}]},
		{"role":"assistant","content":null,"tool_calls":[]}],"add_generation_prompt":false,"chat_template_kwargs":{"mood":"!"}}`)
	equal(t, "prompt", f.lastRequest().Prompt, bytesOf("user:1\n2;assistant:;!"))
}

func TestEndings(t *testing.T) {
	f := newFront(t, says("one"))
	for fields, want := range map[string]struct{ text, finish, stop, tokens string }{
		`"max_tokens":2`:         {`"on"`, `"length"`, `null`, `2`},
		`"stop_token_ids":[110]`: {`"o"`, `"stop"`, `110`, `2`},
		`"stop_token_ids":[110],"include_stop_str_in_output":true`:     {`"on"`, `"stop"`, `110`, `2`},
		`"stop":"ne","max_tokens":3`:                                   {`"o"`, `"stop"`, `"ne"`, `3`},
		`"stop":["never"]`:                                             {`"one"`, `"stop"`, `null`, `4`},
		`"ignore_eos":true`:                                            {`"oneoneoneone"`, `"length"`, `null`, `16`},
		`"ignore_eos":true,"max_tokens":5,"skip_special_tokens":false`: {`"one</s>o"`, `"length"`, `null`, `5`},
	} {
		a := f.post(completionsPath, `{"prompt":[1],`+fields+`}`)
		a.expect("choices.0.text", want.text)
		a.expect("choices.0.finish_reason", want.finish)
		a.expect("choices.0.stop_reason", want.stop)
		a.expect("usage.completion_tokens", want.tokens)
		reasons := f.closings()
		equal(t, "Close for "+fields, `"`+string(reasons[len(reasons)-1])+`"`, want.finish)
	}
}

func TestSettingsReachTheGenerator(t *testing.T) {
	f := newFront(t, says(""))
	f.post(completionsPath, `{"prompt":"c","add_special_tokens":false,"max_tokens":5.0,"temperature":0.5,"top_k":-1,"top_p":0.9,
		"seed":9223372036854775807,"repetition_penalty":1.1,"frequency_penalty":-1,"presence_penalty":2,"logprobs":0,"cache_salt":"s"}`)
	req := f.lastRequest()
	equal(t, "sampling", req.Sampling, request.Sampling{
		Temperature: 0.5, TopP: 0.9, Seed: math.MaxInt64, RepetitionPenalty: 1.1, FrequencyPenalty: -1, PresencePenalty: 2, Logprobs: true,
	})
	equal(t, "the rest", []any{req.Prompt, req.MaxTokens, req.CacheSalt, req.Arrived.IsZero()}, []any{bytesOf("c"), 5, "s", false})

	f.model.Limits.PoolTokens = 4
	f.post(completionsPath, `{"prompt":["c","c"]}`)
	equal(t, "default max_tokens with little room", f.lastRequest().MaxTokens, 2)
	if f.gen.streams[1].req.Sampling.Seed == f.gen.streams[2].req.Sampling.Seed {
		t.Error("two unseeded prompts share a seed")
	}
	f.post(completionsPath, `{"prompt":["c","c"],"seed":-1}`)
	if f.gen.streams[3].req.Sampling.Seed == f.gen.streams[4].req.Sampling.Seed {
		t.Error("-1 was taken for a seed")
	}
}

func TestModelsAndTokenizing(t *testing.T) {
	f := newFront(t, says(""))
	a := f.do(http.MethodGet, "/v1/models", nil)
	a.expect("data.*.id", `["tiny","alias"]`)
	a.expect("data.0.root", `"org/tiny"`)
	a.expect("data.0.max_model_len", `100`)

	f.post("/tokenize", `{"prompt":"abc","return_token_strs":true}`).
		expect("", `{"count":3,"max_model_len":100,"tokens":[258,256,99],"token_strs":["<s>","ab","c"]}`)
	f.post("/tokenize", `{"prompt":"","add_special_tokens":false}`).expect("tokens", `[]`)
	f.post("/tokenize", `{`+hello+`}`).expect("count", `9`)
	f.post("/detokenize", `{"tokens":[258,256,99]}`).expect("", `{"prompt":"<s>abc"}`)
	f.post("/tokenize", `{}`).refused(400, "prompt", "required")
	f.post("/detokenize", `{"tokens":[260]}`).refused(400, "tokens", "0 to 259")
}
