// Package specconfig reads vLLM's --speculative-config. No key is dropped in silence:
// each is used, or idle and reported as such, or an error.
package specconfig

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/baton-serving/baton/internal/jsonfile"
)

// Flag starts every error.
const Flag = "--speculative-config"

// The methods that Baton has. It serves vLLM's others by NGram.
const (
	NGram      = "ngram"
	DraftModel = "draft_model"
)

const (
	// DefaultTokens is for num_speculative_tokens, which is only an upper bound.
	DefaultTokens = 15
	// MaxTokens is the most that it may be.
	MaxTokens    = 64
	maxLookupMin = 32
)

// Config says how a worker speculates. The zero value says that it does not.
type Config struct {
	// Method is as it was given, or as the name of Model suggests.
	Method            string
	Tokens, LookupMin int
	// These describe the draft model, and are set only if Method is DraftModel.
	Model, Revision, Quantization, KVDType string
	MaxModelLen                            int
	// Idle lists the keys that were given and have no effect, each with the reason.
	Idle []string
}

// otherMethods leaves out the many that end in "_mtp". Those that need a model of
// their own come first, and are recognized in its name.
var otherMethods = []string{"eagle3", "eagle", "dflash", "dspark", "medusa", "mlp_speculator", "mtp", "suffix", "ngram_gpu", "custom_class"}

const (
	ownKernels = "Baton has its own kernels"
	ownHeads   = "it is for a method that Baton serves by n-grams"
	measured   = "the number of drafts follows measured acceptance and cost"
	ownDraw    = "a draft is accepted if it is the worker's own draw"
)

var idleKeys = map[string]string{
	"prompt_lookup_max":                     "the longest match is always used",
	"draft_tensor_parallel_size":            "a draft model is split as the served model is",
	"enforce_eager":                         "a draft model follows --enforce-eager",
	"code_revision":                         "no Python code is loaded",
	"draft_load_config":                     "a draft model follows --load-format",
	"use_heterogeneous_vocab":               "a draft model needs the served model's vocabulary",
	"draft_sample_method":                   "a draft model samples as the request does",
	"rejection_sample_method":               ownDraw,
	"synthetic_acceptance_rates":            ownDraw,
	"synthetic_acceptance_length":           ownDraw,
	"num_speculative_tokens_per_batch_size": measured,
	"disable_by_batch_size":                 measured,
	"enable_adaptive_verification":          measured,
	"suffix_decoding_max_spec_factor":       measured,
	"suffix_decoding_min_token_prob":        measured,
	"suffix_decoding_max_tree_depth":        ownHeads,
	"suffix_decoding_max_cached_requests":   ownHeads,
	"index_share_for_mtp_iteration":         ownHeads,
	"disable_eagle_block_drop":              ownHeads,
	"parallel_drafting":                     ownHeads,
	"dspark_draft_topk":                     ownHeads,
	"moe_backend":                           ownKernels,
	"attention_backend":                     ownKernels,
	"disable_padded_drafter_batch":          ownKernels,
	"use_local_argmax_reduction":            ownKernels,
}

var quotedNumber = regexp.MustCompile(`^"[1-9]\d*"$`)

// Parse reads the flag's JSON. Empty text and null turn speculation off.
func Parse(text string) (Config, error) {
	var keys map[string]json.RawMessage
	if err := jsonfile.Decode(Flag, []byte(cmp.Or(text, "null")), &keys); err != nil || keys == nil {
		return Config{}, err
	}
	cfg := Config{Tokens: DefaultTokens, LookupMin: 1}
	if err := cfg.read(keys); err != nil {
		return Config{}, fmt.Errorf("%s: %w", Flag, err)
	}
	return cfg, nil
}

func (c *Config) read(keys map[string]json.RawMessage) error {
	general := map[string]any{"method": &c.Method, "num_speculative_tokens": &c.Tokens, "prompt_lookup_min": &c.LookupMin}
	ofModel := map[string]any{
		"model": &c.Model, "revision": &c.Revision, "quantization": &c.Quantization, "kv_cache_dtype": &c.KVDType, "max_model_len": &c.MaxModelLen,
	}
	var modelKeys []string
	for _, written := range slices.Sorted(maps.Keys(keys)) {
		key, value := strings.ReplaceAll(written, "-", "_"), keys[written]
		target := cmp.Or(general[key], ofModel[key])
		switch {
		case target == nil && idleKeys[key] == "":
			return fmt.Errorf("unknown key %.60q", written)
		case string(value) == "null":
		case key == "rejection_sample_method" && string(value) == `"synthetic"`:
			return errors.New("rejection_sample_method synthetic cannot be honoured: " + ownDraw)
		case target == nil:
			c.Idle = append(c.Idle, key+": "+idleKeys[key])
		default:
			// vLLM takes a number in quotes, and its recipes have some.
			if _, isNumber := target.(*int); isNumber && quotedNumber.Match(value) {
				value = value[1 : len(value)-1]
			}
			if err := jsonfile.Decode(key, value, target); err != nil {
				return err
			}
			if ofModel[key] != nil {
				modelKeys = append(modelKeys, key)
			}
		}
	}
	c.Method = cmp.Or(strings.Trim(c.Method, "[]"), methodOf(c.Model))
	if err := c.validate(); err != nil || c.Method == DraftModel {
		return err
	}
	for _, key := range modelKeys {
		c.Idle = append(c.Idle, key+": only the method draft_model loads a model")
	}
	*c = Config{Method: c.Method, Tokens: c.Tokens, LookupMin: c.LookupMin, Idle: c.Idle}
	return nil
}

// methodOf goes by the name alone, so that nothing is downloaded which cannot be used.
func methodOf(model string) string {
	name := strings.ToLower(model)
	switch {
	case name == "":
		return ""
	case strings.Trim(name, "[]") == NGram:
		return NGram
	case strings.Contains(name, "gemma") && strings.HasSuffix(name, "-assistant"):
		return "mtp"
	}
	if i := slices.IndexFunc(otherMethods, func(method string) bool { return strings.Contains(name, method) }); i >= 0 {
		return otherMethods[i]
	}
	return DraftModel
}

func (c *Config) validate() error {
	switch {
	case c.Method == "":
		return errors.New(`it needs a method or a model, as in {"method": "ngram"}`)
	case c.Method != NGram && c.Method != DraftModel && !c.Substituted():
		return fmt.Errorf("unknown method %.60q: use ngram or draft_model", c.Method)
	case c.Method == DraftModel && c.Model == "":
		return errors.New("the method draft_model needs a model")
	case c.Tokens < 1 || c.Tokens > MaxTokens:
		return fmt.Errorf("num_speculative_tokens must be from 1 to %d, got %d", MaxTokens, c.Tokens)
	case c.LookupMin < 1 || c.LookupMin > maxLookupMin:
		return fmt.Errorf("prompt_lookup_min must be from 1 to %d, got %d", maxLookupMin, c.LookupMin)
	case c.MaxModelLen < 0:
		return fmt.Errorf("max_model_len must be positive, got %d", c.MaxModelLen)
	}
	return nil
}

// Substituted reports whether Method is one of vLLM's that n-grams stand in for.
func (c *Config) Substituted() bool {
	return slices.Contains(otherMethods, c.Method) || strings.HasSuffix(c.Method, "_mtp")
}
