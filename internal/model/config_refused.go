package model

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
)

const needsSparseAttention = "it needs sparse attention, in which an indexer chooses the tokens that each token sees"

// refusedArchitectures says why Baton does not serve the relatives of families that it does.
var refusedArchitectures = map[string]string{
	"DeciLMForCausalLM":              "it needs layers that each have their own sizes, and may lack attention or an MLP",
	"DeepseekV32ForCausalLM":         needsSparseAttention,
	"DeepseekV4ForCausalLM":          "it needs sparse attention over compressed KV, and several residual streams",
	"GlmMoeDsaForCausalLM":           needsSparseAttention,
	"KimiK3ForConditionalGeneration": "it needs Kimi Delta Attention, attention over the residuals of earlier layers, and experts in a latent space",
	"KimiLinearForCausalLM":          "it needs Kimi Delta Attention",
	"NemotronHForCausalLM":           "it needs Mamba2 layers",
}

// A refusedKey of config.json changes the model in transformers or in vLLM, in a
// way that Baton does not implement. Only null and the neutral values pass.
type refusedKey struct {
	name    string
	neutral []any
	advice  string
}

var noEntries = map[string]any{}

// only refuses every value of a key but one.
func only(name string, value any) refusedKey {
	return refusedKey{name, []any{value}, fmt.Sprintf(" unless it is %v", value)}
}

// refuseCommonKeys checks the keys that any family might be given.
func (f configFile) refuseCommonKeys(modelType string) error {
	keys := []refusedKey{
		{"is_causal", []any{true}, ""},
		{"logit_scale", []any{1.0}, ""},
		{"llama_4_scaling", nil, ""},
		{"configuration_files", []any{[]any{}}, "; save the right one as config.json"},
		{"transformers_weights", []any{"model.safetensors", "model.safetensors.index.json"}, "; name the weights model.safetensors"},
	}
	if modelType != "gemma4_text" {
		keys = append(keys, refusedKey{"per_layer_config", []any{noEntries}, ""})
	}
	return f.refuse(keys...)
}

func (f configFile) refuse(keys ...refusedKey) error {
	var values map[string]json.RawMessage
	if err := f.decode(&values); err != nil {
		return err
	}
	for _, key := range keys {
		raw, ok := values[key.name]
		if !ok {
			continue
		}
		var value any
		err := json.Unmarshal(raw, &value)
		if err != nil || value != nil && !slices.ContainsFunc(key.neutral, func(neutral any) bool { return reflect.DeepEqual(value, neutral) }) {
			return configError("%s is not supported%s", key.name, key.advice)
		}
	}
	return nil
}
