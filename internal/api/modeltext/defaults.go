package modeltext

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/baton-serving/baton/internal/api/fields"
	"github.com/baton-serving/baton/internal/jsonfile"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/text/tokenizer"
	"github.com/baton-serving/baton/internal/text/tokenizer/tokenconfig"
)

const (
	configFile     = "config.json"
	generationFile = "generation_config.json"
)

// Defaults are a model's values for the fields that a request leaves out.
type Defaults struct {
	Sampling    request.Sampling
	MaxTokens   int
	SkipSpecial bool
	// MostTokens cuts the length that any request asks for.
	MostTokens int
}

// loadDefaults reads the keys of generation_config.json that vLLM reads.
func loadDefaults(files map[string][]byte) (d Defaults, err error) {
	s := request.DefaultSampling()
	config := struct {
		Temperature       float64 `json:"temperature"`
		TopK              int     `json:"top_k"`
		TopP              float64 `json:"top_p"`
		MinP              float64 `json:"min_p"`
		RepetitionPenalty float64 `json:"repetition_penalty"`
		FrequencyPenalty  float64 `json:"frequency_penalty"`
		PresencePenalty   float64 `json:"presence_penalty"`
		MaxTokens         int     `json:"max_new_tokens"`
		SkipSpecial       bool    `json:"skip_special_tokens"`
	}{s.Temperature, s.TopK, s.TopP, s.MinP, s.RepetitionPenalty, s.FrequencyPenalty, s.PresencePenalty, math.MaxInt, true}
	if err := jsonfile.DecodeIfPresent(files, generationFile, &config); err != nil {
		return d, err
	}
	s.Temperature, s.TopK, s.TopP, s.MinP = config.Temperature, max(0, config.TopK), config.TopP, config.MinP
	s.RepetitionPenalty, s.FrequencyPenalty, s.PresencePenalty = config.RepetitionPenalty, config.FrequencyPenalty, config.PresencePenalty
	if err := s.Validate(); err != nil {
		// Not wrapped: a *request.Error would pass for a client's mistake.
		return d, fmt.Errorf("%s: %s", generationFile, err.Error())
	}
	if config.MaxTokens < 1 {
		return d, fmt.Errorf("%s: max_new_tokens must be at least 1, got %d", generationFile, config.MaxTokens)
	}
	return Defaults{Sampling: s, MaxTokens: config.MaxTokens, SkipSpecial: config.SkipSpecial}, nil
}

// transformersOnlyKeys of generation_config.json change what transformers' generate
// writes. Models that have them are served by vLLM without them, and so are they here.
var transformersOnlyKeys = []fields.Unsupported{
	fields.Only("bad_words_ids", fields.EmptyArray),
	fields.Only("begin_suppress_tokens", fields.EmptyArray),
	fields.Only("do_sample", true),
	fields.Only("epsilon_cutoff", 0.0),
	fields.Only("eta_cutoff", 0.0),
	fields.Only("exponential_decay_length_penalty"),
	fields.Only("forced_bos_token_id"),
	fields.Only("forced_eos_token_id"),
	fields.Only("guidance_scale", 1.0),
	fields.Only("min_length", 0.0),
	fields.Only("min_new_tokens", 0.0),
	fields.Only("no_repeat_ngram_size", 0.0),
	fields.Only("num_beams", 1.0),
	fields.Only("penalty_alpha", 0.0),
	fields.Only("sequence_bias", fields.EmptyArray, fields.EmptyObject),
	fields.Only("stop_strings", fields.EmptyArray),
	fields.Only("suppress_tokens", fields.EmptyArray),
	fields.Only("token_healing", false),
	fields.Only("top_h"),
	fields.Only("typical_p", 1.0),
	fields.Only("watermarking_config"),
}

func unappliedKeys(files map[string][]byte) (names []string, err error) {
	var values map[string]json.RawMessage
	err = jsonfile.DecodeIfPresent(files, generationFile, &values)
	for _, key := range transformersOnlyKeys {
		if key.Matters(values[key.Name]) {
			names = append(names, key.Name)
		}
	}
	return names, err
}

// loadEOS returns the end-of-sequence ids as vLLM finds them: the tokenizer's,
// and those of the first config that has any.
func loadEOS(files map[string][]byte, tok *tokenizer.Tokenizer) (ids []int32, err error) {
	for _, name := range []string{generationFile, configFile} {
		if ids, err = configuredEOS(files, name); err != nil || len(ids) > 0 {
			break
		}
	}
	if err != nil || tok == nil {
		return ids, err
	}
	// A tokenizer's class may add a token that the model does not have.
	config := struct {
		VocabSize int `json:"vocab_size"`
	}{math.MaxInt}
	err = jsonfile.DecodeIfPresent(files, configFile, &config)
	if id, ok := tok.EOS(); ok && int(id) < config.VocabSize && !slices.Contains(ids, id) {
		ids = append(ids, id)
	}
	return ids, err
}

func configuredEOS(files map[string][]byte, name string) (ids []int32, err error) {
	var config struct {
		EOS json.RawMessage `json:"eos_token_id"`
		// Text is the text model of a multimodal one.
		Text struct {
			EOS json.RawMessage `json:"eos_token_id"`
		} `json:"text_config"`
	}
	err = jsonfile.DecodeIfPresent(files, name, &config)
	if fields.KindOf(config.EOS) == fields.Null {
		config.EOS = config.Text.EOS
	}
	if err != nil || fields.KindOf(config.EOS) == fields.Null {
		return nil, err
	}
	if fields.KindOf(config.EOS) == fields.Number {
		config.EOS = fmt.Appendf(nil, "[%s]", config.EOS)
	}
	if json.Unmarshal(config.EOS, &ids) != nil {
		return nil, fmt.Errorf("%s: eos_token_id must be a token id or an array of them", name)
	}
	return ids, nil
}

func loadTokenizerInfo(files map[string][]byte) (map[string]string, error) {
	config, err := tokenconfig.Parse(files)
	if err != nil {
		return nil, err
	}
	info := map[string]string{"tokenizer_class": cmp.Or(config.Class, "PreTrainedTokenizer")}
	for role, token := range config.Named {
		info[role] = token.Content
	}
	return info, nil
}
