package specconfig

import (
	"reflect"
	"strings"
	"testing"
)

func TestConfigsAreReadAsInVLLM(t *testing.T) {
	for text, want := range map[string]struct {
		Config
		idle string
	}{
		``:                                   {},
		`null`:                               {},
		`{"method": "ngram", "model": null}`: {Config: Config{Method: NGram, Tokens: DefaultTokens, LookupMin: 1}},
		`{"model": "[ngram]", "num-speculative-tokens": 5, "prompt_lookup_min": 2, "prompt_lookup_max": 4}`: {
			Config{Method: NGram, Tokens: 5, LookupMin: 2}, "prompt_lookup_max model",
		},
		`{"model": "org/small", "quantization": "int8", "revision": "v2", "max_model_len": "512", "kv_cache_dtype": "fp8"}`: {
			Config: Config{Method: DraftModel, Tokens: DefaultTokens, LookupMin: 1, Model: "org/small", Quantization: "int8", Revision: "v2", MaxModelLen: 512, KVDType: "fp8"},
		},
		`{"method": "draft_model", "model": "org/eagle-eyed"}`:      {Config: Config{Method: DraftModel, Tokens: DefaultTokens, LookupMin: 1, Model: "org/eagle-eyed"}},
		`{"method": "qwen3_next_mtp", "num_speculative_tokens": 2}`: {Config: Config{Method: "qwen3_next_mtp", Tokens: 2, LookupMin: 1}},
		`{"model": "org/Big-EAGLE3", "num_speculative_tokens": 3, "draft_tensor_parallel_size": 1}`: {
			Config{Method: "eagle3", Tokens: 3, LookupMin: 1}, "draft_tensor_parallel_size model",
		},
		`{"model": "google/gemma-4-31B-it-assistant", "num_speculative_tokens": 4}`: {Config{Method: "mtp", Tokens: 4, LookupMin: 1}, "model"},
	} {
		got, err := Parse(text)
		var idle []string
		for _, line := range got.Idle {
			key, _, _ := strings.Cut(line, ":")
			idle = append(idle, key)
		}
		got.Idle = nil
		if err != nil || !reflect.DeepEqual(got, want.Config) || strings.Join(idle, " ") != want.idle {
			t.Errorf("%s: got %+v with the idle keys %v, %v", text, got, idle, err)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		`{"method": "ngram", "num_speculative_token": 3}`: `unknown key "num_speculative_token"`,
		`{"method": "ngrams"}`:                            `unknown method "ngrams"`,
		`{}`:                                              "needs a method or a model",
		`{"method": "draft_model"}`:                       "needs a model",
		`{"method": "ngram", "num_speculative_tokens": 0}`:          "num_speculative_tokens must be from 1 to 64, got 0",
		`{"method": "ngram", "num_speculative_tokens": "x"}`:        "num_speculative_tokens: unexpected JSON string",
		`{"method": "ngram", "prompt_lookup_min": 33}`:              "prompt_lookup_min must be from 1 to 32",
		`{"model": "m", "max_model_len": -1}`:                       "max_model_len must be positive",
		`{"method": "mtp", "rejection_sample_method": "synthetic"}`: "cannot be honoured",
		`{method: ngram}`: "not valid JSON",
		`[]`:              "unexpected JSON array",
	} {
		if _, err := Parse(text); err == nil || !strings.HasPrefix(err.Error(), Flag+": ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`{"model": "org/small", "num_speculative_tokens": 3, "prompt_lookup_min": 2, "moe_backend": null}`)
	f.Fuzz(func(t *testing.T, text string) {
		cfg, err := Parse(text)
		switch {
		case err != nil && strings.Contains(err.Error(), "\n"):
			t.Errorf("the error has several lines: %q", err)
		case cfg.Method != "" && (cfg.Tokens < 1 || cfg.Tokens > MaxTokens || cfg.LookupMin < 1 || (cfg.Model != "") != (cfg.Method == DraftModel)):
			t.Errorf("accepted %+v", cfg)
		}
	})
}
