package frontend

import (
	"slices"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/api/modeltext"
	"github.com/baton-serving/baton/internal/request"
)

func TestEOSIsTheTokenizersAndTheFirstConfigs(t *testing.T) {
	files := testFiles()
	equal(t, "tokenizer", mustLoad(t, files).EOS, []int32{tokenEOS})
	files[configFile], files[generationFile] = []byte(`{"eos_token_id":0}`), []byte(`{"eos_token_id":null}`)
	equal(t, configFile, mustLoad(t, files).EOS, []int32{0, tokenEOS})
	files[configFile] = []byte(`{"text_config":{"eos_token_id":3}}`)
	equal(t, "text_config", mustLoad(t, files).EOS, []int32{3, tokenEOS})
	files[generationFile] = []byte("\xef\xbb\xbf" + `{"eos_token_id": [5, 6]}`)
	equal(t, generationFile, mustLoad(t, files).EOS, []int32{5, 6, tokenEOS})
	files[configFile] = []byte(`{"vocab_size":257}`)
	equal(t, "with a token that the model lacks", mustLoad(t, files).EOS, []int32{5, 6})
	for name := range files {
		if !slices.Contains(modeltext.FileNames(), name) {
			t.Errorf("FileNames lacks %s", name)
		}
	}
}

func TestSamplingDefaults(t *testing.T) {
	f := newFront(t, says(""))
	f.model.Text = mustLoad(t, map[string][]byte{generationFile: []byte(`{"temperature":0.6,"top_k":20,"top_p":null,"repetition_penalty":1.1}`)})
	f.post(completionsPath, `{"prompt":[1],"seed":0,"top_k":0}`)
	equal(t, "sampling", f.lastRequest().Sampling, request.Sampling{Temperature: 0.6, TopP: 1, RepetitionPenalty: 1.1})

	for _, bad := range []string{`{`, `{"top_p":2}`, `{"top_k":"5"}`, `{"max_new_tokens":0}`, `{"presence_penalty":3}`, `{"eos_token_id":"</s>"}`} {
		if _, err := modeltext.Load(map[string][]byte{generationFile: []byte(bad)}); err == nil || !strings.HasPrefix(err.Error(), generationFile) {
			t.Errorf("%s gave %v", bad, err)
		}
	}
}

func TestModelWithoutTokenizer(t *testing.T) {
	f := newFront(t, says("ok"))
	f.model.Text = mustLoad(t, map[string][]byte{configFile: []byte(`{"eos_token_id":257}`)})
	equal(t, "fingerprint", f.model.Text.Fingerprint(), [32]byte{})
	a := f.post(completionsPath, `{"prompt":[1],"logprobs":0}`)
	a.expect("choices.0.text", `""`)
	a.expect("choices.0.logprobs.tokens", `["token_id:111","token_id:107","token_id:257"]`)
	f.post(completionsPath, `{"prompt":"x"}`).refused(400, "prompt", "no tokenizer")
	f.post(completionsPath, `{"prompt":[1],"stop":"x"}`).refused(400, "stop", "no tokenizer")
	f.post("/tokenize", `{"prompt":"x"}`).refused(400, "prompt", "no tokenizer")
	f.post("/detokenize", `{"tokens":[1]}`).refused(400, "tokens", "no tokenizer")
	f.post(chatPath, `{`+hello+`}`).refused(400, "messages", "no chat template")
}

func TestBrokenTemplateStopsOnlyChat(t *testing.T) {
	f := newFront(t, says("ok"))
	equal(t, "a good template's warnings", warningsOf(f.model.Text), "")
	files := testFiles()
	files["tokenizer_config.json"] = []byte(`{"eos_token":"</s>","chat_template":"{% for %}"}`)
	f.model.Text = mustLoad(t, files)
	if got := warningsOf(f.model.Text); !strings.Contains(got, "chat requests will be refused") {
		t.Errorf("warnings: %q", got)
	}
	f.post(completionsPath, `{"prompt":"x"}`).expect("choices.0.text", `"ok"`)
	f.post(chatPath, `{`+hello+`}`).refused(400, "messages", "chat_template: line 1")
}

func warningsOf(text *modeltext.Text) string { return strings.Join(text.Warnings(), "\n") }

func TestGenerationConfigGivesLengthPenaltiesAndSkipping(t *testing.T) {
	f, files := newFront(t, &script{output: []int32{'a', tokenBOS}}), testFiles()
	files[generationFile] = []byte(`{"max_new_tokens":3,"frequency_penalty":0.5,"presence_penalty":-1,"skip_special_tokens":false,
		"num_beams":4,"typical_p":1,"stop_strings":null}`)
	f.model.Text = mustLoad(t, files)
	penalties := func() []float64 {
		return []float64{f.lastRequest().Sampling.FrequencyPenalty, f.lastRequest().Sampling.PresencePenalty}
	}
	f.post(chatPath, `{`+hello+`}`).expect("choices.0.message.content", `"a<s>a"`)
	equal(t, "penalties", penalties(), []float64{0.5, -1})
	f.post(chatPath, `{`+hello+`,"max_tokens":5,"skip_special_tokens":true,"frequency_penalty":0,"presence_penalty":0}`).
		expect("choices.0.message.content", `"aaa"`)
	equal(t, "the request's penalties", penalties(), []float64{0, 0})
	f.post(completionsPath, `{"prompt":"x"}`).expect("usage.completion_tokens", "16")
	if got := warningsOf(f.model.Text); !strings.Contains(got, "without them: [num_beams]") {
		t.Errorf("warnings: %q", got)
	}
}

func TestToolTemplateInItsOwnFile(t *testing.T) {
	const file = "additional_chat_templates/tool_use.jinja"
	f, files := newFront(t, says("")), testFiles()
	files[file] = []byte(hermesTemplate)
	f.model.Text = mustLoad(t, files)
	f.post(chatPath, `{`+hello+`,`+weatherTool+`}`)
	equal(t, "the prompt with tools", f.lastRequest().Prompt, bytesOf("weather;:hi;"))

	files[file] = []byte(`{% include "other" %}`)
	f.model.Text = mustLoad(t, files)
	f.post(chatPath, `{`+hello+`,`+weatherTool+`}`).refused(400, "tools", file+": line 1")
	f.post(chatPath, `{`+hello+`}`)
	equal(t, "the prompt without", f.lastRequest().Prompt, bytesOf("user:hi;>"))
}
