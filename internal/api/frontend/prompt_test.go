package frontend

import (
	"net/http"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/request"
)

func TestEchoScoresThePromptOnceForAllChoices(t *testing.T) {
	f := newFront(t, says("o"))
	const fields = `"prompt":"abc","echo":true,"logprobs":1,"max_tokens":1`
	const logprobs = `{"tokens":["<s>","ab","c","o"],"token_logprobs":[null,-3,-3,-2],"text_offset":[0,0,2,3],
		"top_logprobs":[null,{"ab":-3,"x":-1},{"c":-3,"x":-1},{"o":-2,"x":-1}]}`
	a := f.post(completionsPath, `{`+fields+`,"n":2}`)
	a.expect("choices.*.text", `["abco","abco"]`)
	a.expect("choices.*.logprobs", repeated(logprobs, 2))
	equal(t, "the second choice's PromptLogprobs", f.lastRequest().PromptLogprobs, nil)

	a = f.post(completionsPath, `{`+fields+`,"stream":true,"max_tokens":2}`)
	a.expect("*.choices.0.text", `["abco",""]`)
	a.expect("0.choices.0.logprobs", logprobs)
	a.expect("1.choices.0.logprobs.text_offset", `[4]`)
}

func TestEchoAlone(t *testing.T) {
	f := newFront(t, says("o"))
	a := f.post(completionsPath, `{"prompt":[[258,256],[99]],"echo":true,"logprobs":0,"max_tokens":0,"stop":"o"}`)
	a.expect("choices.*.text", `["<s>ab","c"]`)
	a.expect("choices.*.logprobs.token_logprobs", `[[null,-3],[null]]`)
	a.expect("choices.*.finish_reason", `["length","length"]`)

	f.post(completionsPath, `{"prompt":[195],"echo":true}`).expect("choices.0.text", `"\ufffdo"`)
	f.post(chatPath, `{`+hello+`,"echo":true}`).expect("choices.0.message.content", `"o"`)
	f.post(chatPath, `{`+hello+`,"echo":true,"add_generation_prompt":false}`).expect("choices.0.message.content", `"hio"`)
}

func TestPromptLogprobs(t *testing.T) {
	f := newFront(t, says("o"))
	f.post(completionsPath, `{"prompt":"c","prompt_logprobs":1}`).expect("choices.0.prompt_logprobs",
		`[null,{"99":{"logprob":-3,"rank":7,"decoded_token":"c"},"120":{"logprob":-1,"rank":1,"decoded_token":"x"}}]`)
	f.post(chatPath, `{`+hello+`,"prompt_logprobs":0}`).expect("prompt_logprobs.8", `{"62":{"logprob":-3,"rank":7,"decoded_token":">"}}`)
}

func TestTruncation(t *testing.T) {
	f := newFront(t, says(""))
	long := strings.Repeat("x", 5000) + "yz"
	for fields, want := range map[string]string{
		`"prompt":"` + long + `","truncate_prompt_tokens":3`:                      "<s>yz",
		`"prompt":"abc def","truncate_prompt_tokens":3,"truncation_side":"right"`: "<s>abc",
		`"prompt":"wxyz","truncate_prompt_tokens":3,"add_special_tokens":false`:   "xyz",
		`"prompt":"` + long + `","truncate_prompt_tokens":-1,"max_tokens":98`:     "<s>z",
		`"prompt":` + repeated("120", 200) + `,"truncate_prompt_tokens":1`:        "x",
		`"prompt":[120,121],"truncate_prompt_tokens":1,"truncation_side":"right"`: "x",
		`"prompt":[120,121],"truncate_prompt_tokens":9`:                           "xy",
	} {
		f.post(completionsPath, `{"echo":true,`+fields+`}`).expect("choices.0.text", `"`+strings.TrimPrefix(want, "<s>")+`"`)
		equal(t, "prompt", f.lastRequest().Prompt, f.model.Text.Tokenizer.Encode(want, false))
	}
}

func TestALongPromptThatNoCutCanSaveIsNotTokenized(t *testing.T) {
	f := newFront(t, says(""))
	// The second prompt, which no setting lets through, is reached only if the first was tokenized.
	prompts := `"prompt":["` + strings.Repeat("x", 5000) + `","` + strings.Repeat("x", 4<<20+1) + `"]`
	for fields, phrase := range map[string]string{
		`"truncate_prompt_tokens":8,"max_tokens":93`:   "the prompt has 8 and max_tokens asks for 93 more",
		`"truncate_prompt_tokens":-1,"max_tokens":100`: "the prompt has 5000 bytes",
		`"truncate_prompt_tokens":101`:                 "the prompt has 5000 bytes",
	} {
		f.post(completionsPath, `{`+prompts+`,`+fields+`}`).refused(400, "input_tokens", phrase)
	}
}

func TestMinTokensPassesOverEarlyStopStrings(t *testing.T) {
	f := newFront(t, says("a.b.c"))
	f.post(completionsPath, `{"prompt":"x","stop":[".",".bx"],"min_tokens":2}`).expect("choices.0.text", `"a.b"`)
	f.post(completionsPath, `{"prompt":"x","stop":".b","min_tokens":2}`).expect("choices.0.text", `"a"`)
}

func TestBiasAndPriorityReachTheGenerator(t *testing.T) {
	f := newFront(t, says(""))
	const body = `{"prompt":"x","logit_bias":{"7":-500,"8":1.5},"min_p":0.1,"min_tokens":3,"priority":-2}`
	f.post(completionsPath, body)
	req := f.lastRequest()
	equal(t, "bias", req.Sampling.LogitBias, []request.TokenBias{{Token: 7, Bias: -100}, {Token: 8, Bias: 1.5}})
	equal(t, "the rest", []any{req.Sampling.MinP, req.MinTokens, req.Priority}, []any{0.1, 3, int32(-2)})
	f.post(completionsPath, body, "X-Vllm-Priority", "9")
	equal(t, "priority by header", f.lastRequest().Priority, 9)
}

func TestTokenizerInfo(t *testing.T) {
	newFront(t, says("")).do(http.MethodGet, "/tokenizer_info", nil).expect("eos_token", `"</s>"`)
}
