package model_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/model"
)

func TestUnsupportedConfigsAreRefusedByName(t *testing.T) {
	compressed := func(weights string) string {
		return `{"quantization_config": {"quant_method": "compressed-tensors", "format": "pack-quantized",
			"config_groups": {"group_0": {"targets": ["Linear"], "weights": {"type": "int", ` + weights + `}}}}}`
	}
	for _, c := range []struct{ name, edits, want string }{
		{"llama-tied", `{"architectures": ["MambaForCausalLM"]}`, `architecture "MambaForCausalLM" is not supported`},
		{"llama-tied", `{"architectures": ["LlamaForSequenceClassification"]}`, "LlamaForSequenceClassification"},
		{"llama-tied", `{"architectures": null, "model_type": "t5"}`, `model_type "t5" is not supported`},
		{"llama-tied", `{"quantization_config": {"quant_method": "awq"}}`, `quant_method "awq" is not supported`},
		{"llama-tied", `{"compression_config": {"quant_method": "compressed-tensors", "sparsity_config": {"format": "sparse-bitmask"}}}`, "sparse-bitmask"},
		{"qwen3", `{"is_causal": false}`, "is_causal"},
		{"llama-tied", `{"logit_scale": 0.5}`, "logit_scale"},
		{"llama-tied", `{"per_layer_config": {"1": {"rms_norm_eps": 1}}}`, "per_layer_config"},
		{"llama-tied", `{"configuration_files": ["config.4.0.0.json"]}`, "configuration_files"},
		{"llama-tied", `{"transformers_weights": "other.safetensors"}`, "transformers_weights"},
		{"llama-tied", `{"bias": true}`, "bias is not supported"},
		{"llama-tied", `{"qkv_bias": true}`, "qkv_bias"},
		{"qwen2", `{"qk_norm": true}`, "qk_norm"},
		{"qwen3_5", `{"quantization_config": {"quant_algo": "MIXED_PRECISION"}}`, "lists no quantized_layers"},
		{"qwen3_5", `{"quantization_config": {"quant_algo": "MIXED_PRECISION", "quantized_layers": {"lm_head": {"quant_algo": "MXFP8"}}}}`, `"lm_head": quant_algo "MXFP8"`},
		{"qwen3_5", `{"attn_output_gate": false}`, "attn_output_gate"},
		{"qwen3_5", `{"output_gate_type": "sigmoid"}`, "output_gate_type"},
		{"qwen3_5", `{"hidden_act": "relu"}`, "hidden_act"},
		{"qwen3_5", `{"layer_scale": true}`, "layer_scale"},
		{"qwen3_5", `{"qkv_bias": true}`, "qkv_bias"},
		{"qwen3_5", `{"layer_types": ["linear_attention", "sliding_attention", "full_attention"]}`, `layer type "sliding_attention"`},
		{"qwen3_5", `{"linear_num_value_heads": 6}`, "linear_num_value_heads (6) must be a multiple"},
		{"qwen3_5", `{"linear_num_key_heads": 0}`, "linear_num_key_heads must be between"},
		{"qwen3_5", `{"linear_key_head_dim": 512}`, "the limits are heads of 256"},
		{"qwen3-next", `{"full_attention_interval": 0}`, "full_attention_interval"},
		{"qwen3-next", `{"full_attention_interval": 4}`, "at least one layer of full_attention"},
		{"qwen3-next", `{"dual_chunk_attention_config": {"chunk_size": 64}}`, "dual_chunk_attention_config"},
		{"qwen3-next", `{"architectures": ["Qwen3_5MoeForCausalLM"]}`, "norm_topk_prob"},
		{"llama-tied", `{"rope_scaling": {"type": "dynamic", "factor": 2}}`, `rope scaling "dynamic" is not supported`},
		{"llama-tied", `{"rope_parameters": {"rope_type": "longrope"}}`, `rope scaling "longrope" is not supported`},
		{"qwen3", `{"rope_parameters": {"full_attention": {"rope_theta": 1e6}}}`, "for each type of layer"},
		{"gemma3", `{"rope_parameters": {"rope_theta": 5e5}}`, "must be given under full_attention"},
		{"qwen2", `{"rope_scaling": {"type": "yarn"}}`, "needs a positive factor"},
		{"qwen2", `{"rope_scaling": {"type": "yarn", "factor": 2, "beta_fast": -1}}`, "0 < beta_slow"},
		{"qwen2", `{"rope_scaling": {"type": "yarn", "factor": 1e30}}`, "factor times original_max_position_embeddings"},
		{"qwen2", `{"layer_types": ["linear_attention"]}`, `layer type "linear_attention" is not supported`},
		{"qwen3-moe", `{"num_experts_per_tok": 6}`, "cannot choose 6 of 5 experts"},
		{"qwen3-moe", `{"num_experts": 5000}`, "the limits are 32 and 1024"},
		{"qwen3-moe", `{"moe_intermediate_size": 0}`, "an expert's intermediate size"},
		{"qwen3-moe", `{"decoder_sparse_step": 0}`, "decoder_sparse_step"},
		{"qwen3-moe", `{"shared_expert_intermediate_size": 8}`, "shared_expert_intermediate_size"},
		{"glm4-moe", `{"n_group": 2}`, "9 experts cannot form 2 groups"},
		{"glm4-moe", `{"scoring_func": "softmax"}`, "scoring_func is not supported unless it is sigmoid"},
		{"glm4-moe", `{"partial_rotary_factor": 0.25}`, "partial_rotary_factor"},
		{"deepseek-v3", `{"index_topk": 2048}`, "index_topk is not supported: it needs sparse attention"},
		{"deepseek-v3", `{"architectures": ["DeepseekV32ForCausalLM"]}`, `"DeepseekV32ForCausalLM" is not supported: it needs sparse attention`},
		{"deepseek-v3", `{"architectures": ["NemotronHForCausalLM"]}`, "it needs Mamba2"},
		{"deepseek-v3", `{"scoring_func": "softmax"}`, "scoring_func"},
		{"deepseek-v3", `{"topk_method": "greedy"}`, "topk_method"},
		{"deepseek-v3", `{"moe_layer_freq": 2}`, "moe_layer_freq"},
		{"deepseek-v3", `{"rope_scaling": {"type": "yarn", "factor": 4, "apply_yarn_scaling": false}}`, "apply_yarn_scaling"},
		{"deepseek-v3", `{"sliding_window": 8}`, "sliding_window"},
		{"deepseek-v3", `{"head_dim": 16}`, "head_dim is not supported unless it is 8"},
		{"deepseek-v3", `{"q_lora_rank": 0}`, "q_lora_rank must be between"},
		{"deepseek-v3", `{"qk_rope_head_dim": 7}`, "qk_rope_head_dim (7) must be a multiple"},
		{"deepseek-v3", `{"kv_lora_rank": 5000}`, "must each be at most 4096"},
		{"deepseek-v3", `{"num_attention_heads": 2048}`, "up to 1024 heads"},
		{"deepseek-v3", `{"rope_scaling": {"type": "yarn", "factor": 4, "mscale_all_dim": 1}}`, "both mscale and mscale_all_dim"},
		{"minimax-m2", `{"qk_norm_type": "per_head"}`, "qk_norm_type"},
		{"minimax-m2", `{"attn_type_list": [1, 0]}`, "attn_type_list"},
		{"gpt-oss", `{"swiglu_alpha": 1}`, "swiglu_alpha"},
		{"gpt-oss", `{"layer_types": ["full_attention"]}`, "layer_types has 1 entries for 2 layers"},
		{"granite", `{"num_hidden_layers": 2000}`, "up to 1024 layers"},
		{"granite", `{"head_dim": 8192}`, "head_dim must be at most"},
		{"granite", `{"logits_scaling": 0}`, "logits_scaling"},
		{"smollm3", `{"no_rope_layers": [1]}`, "no_rope_layers has 1 entries"},
		{"phi3", `{"partial_rotary_factor": 1}`, "4 positive numbers in short_factor"},
		{"mistral", `{"llama_4_scaling": {"beta": 0.1}}`, "llama_4_scaling"},
		{"gemma3", `{"use_bidirectional_attention": true}`, "use_bidirectional_attention"},
		{"gemma4", `{"hidden_size_per_layer_input": 256}`, "hidden_size_per_layer_input"},
		{"gemma4", `{"num_kv_shared_layers": 1}`, "num_kv_shared_layers"},
		{"gemma4", `{"per_layer_config": {"1": {"head_dim": 16}}}`, "per_layer_config"},
		{"gemma4", `{"per_layer_config": {"2": {"intermediate_size": 16}}}`, "per_layer_config"},
		{"qwen3-vl", `{"text_config": null}`, "text_config is missing"},
		{"mistral3-wrapped", `{"text_config": {"model_type": "mistral4"}}`, `"mistral4"`},
		{"llama-tied", `{"quantization_config": {"quant_method": "fp8", "fmt": "e5m2"}}`, `fmt "e5m2"`},
		{"llama-tied", `{"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 8]}}`, "weight_block_size"},
		{"llama-tied", `{"quantization_config": {"quant_method": "modelopt", "quant_algo": "W4A8_AWQ"}}`, `quant_algo "W4A8_AWQ"`},
		{"llama-tied", `{"quantization_config": {"quant_method": "mxfp4", "ignore": ["re:("]}}`, "layer pattern"},
		{"llama-tied", compressed(`"num_bits": 8, "strategy": "channel"`), "int8 by channel"},
		{"llama-tied", compressed(`"num_bits": 4, "strategy": "channel", "symmetric": false`), "not symmetric"},
		{"llama-tied", compressed(`"num_bits": 4, "strategy": "group", "group_size": 32, "actorder": "group"`), "actorder group"},
		{"llama-tied", `{"quantization_config": {"quant_method": "compressed-tensors", "transform_config": {"a": 1}}}`, "transform_config"},
		{"mistral", `{"sliding_window": 0}`, "sliding_window must be between"},
		{"llama-tied", `{"rope_scaling": {"rope_type": "linear"}}`, "needs a positive factor"},
		{"llama-tied", `{"rope_scaling": {"rope_type": "llama3", "factor": 8}}`, "low_freq_factor"},
		{"llama-tied", `{"rope_scaling": {"factor": 8}}`, "names no rope_type"},
		{"llama-tied", `{"rope_theta": -1}`, "rope_theta must be positive"},
		{"llama-tied", `{"partial_rotary_factor": 0.5}`, "partial_rotary_factor"},
		{"llama-tied", `{"hidden_act": "gelu"}`, `hidden_act "gelu" is not supported`},
		{"llama-tied", `{"hidden_size": null}`, "hidden_size must be between 1 and"},
		{"llama-tied", `{"hidden_size": "72"}`, "hidden_size cannot be a JSON string"},
		{"llama-tied", `{"num_attention_heads": 0}`, "num_attention_heads must be between"},
		{"llama-tied", `{"num_key_value_heads": 2}`, "must be a multiple of num_key_value_heads"},
		{"llama-tied", `{"head_dim": 7}`, "head_dim (7)"},
		{"llama-tied", `{"rms_norm_eps": -1}`, "epsilon"},
		{"gpt2", `{"n_head": 3}`, "n_embd (34) must be a multiple of n_head (3)"},
		{"gpt2", `{"scale_attn_weights": false}`, "scale_attn_weights"},
		{"gpt2", `{"scale_attn_by_inverse_layer_idx": true}`, "scale_attn_by_inverse_layer_idx"},
		{"gpt2", `{"add_cross_attention": true}`, "add_cross_attention"},
		{"opt-prenorm", `{"layer_norm_elementwise_affine": false}`, "layer_norm_elementwise_affine"},
		{"opt-prenorm", `{"vocab_size": 99999999999}`, "vocab_size must be between"},
	} {
		dir := editedCopy(t, c.name, c.edits)
		_, err := model.ReadConfig(dir)
		wantError(t, err, c.want)
		wantError(t, err, filepath.Join(dir, "config.json")+": ")
	}
}

func TestConfigDefaults(t *testing.T) {
	dir := t.TempDir()
	const withByteOrderMark = "\xef\xbb\xbf" + `{"model_type": "gpt2", "n_embd": 768, "n_head": 12, "n_layer": 6, "n_inner": null, "limit": [0.0, Infinity]}`
	check(t, os.WriteFile(filepath.Join(dir, "config.json"), []byte(withByteOrderMark), 0o600))
	c, err := model.ReadConfig(dir)
	check(t, err)
	if c.Architecture != "GPT2LMHeadModel" || c.VocabSize != 50257 || c.MaxPositions != 1024 || c.MLPSize != 3072 || !c.TiedHead {
		t.Errorf("got %+v, want the defaults of GPT-2", c)
	}
}

func TestLongestSequenceAndWindows(t *testing.T) {
	const slides = `"use_sliding_window": true, "sliding_window": 50`
	for _, c := range []struct {
		name, edits string
		positions   int
		windows     []int
	}{
		{"mistral", `{}`, 160, []int{11, 11}},
		{"llama-tied", `{"sliding_window": 50, "layer_types": ["sliding_attention", "full_attention", "sliding_attention"]}`, 160, []int{50, 0, 50}},
		{"llama-tied", `{"sliding_window": 50, "is_causal": true, "bias": false, "quantization_config": null}`, 160, nil},
		{"mistral", `{"sliding_window": null}`, 160, nil},
		{"mistral", `{"sliding_window": 160}`, 160, nil},
		{"qwen2", `{}`, 160, nil}, // it has a window, and does not use it
		{"qwen2", `{` + slides + `, "max_window_layers": 2}`, 160, nil},
		{"qwen2", `{` + slides + `, "max_window_layers": 1}`, 160, []int{0, 50}},
		{"qwen3", `{` + slides + `, "layer_types": ["sliding_attention", "full_attention"]}`, 160, []int{50, 0}},
		{"gemma4", `{"num_hidden_layers": 2, "per_layer_config": null}`, 160, []int{9, 0}},
		{"llama-linear-rope", `{}`, 640, nil},
		{"gemma3", `{"sliding_window": null, "rope_parameters": null, "rope_scaling": {"rope_type": "linear", "factor": 8}}`, 160, nil},
		{"qwen2", `{"rope_scaling": {"type": "yarn", "factor": 4}}`, 640, nil},
		{"qwen2", `{"rope_scaling": {"type": "yarn", "factor": 2, "original_max_position_embeddings": 100}}`, 200, nil},
	} {
		config, err := model.ReadConfig(editedCopy(t, c.name, c.edits))
		check(t, err)
		if config.MaxPositions != c.positions || !slices.Equal(config.Windows, c.windows) {
			t.Errorf("%+v: got %d positions and the windows %v", c, config.MaxPositions, config.Windows)
		}
	}
}

func TestScalingAddedToANewerConfigKeepsItsTheta(t *testing.T) {
	for _, scaling := range []string{`{}`, `{"rope_type": "yarn", "factor": 4}`} {
		config, err := model.ReadConfig(editedCopy(t, "qwen3", `{"rope_scaling": `+scaling+`}`))
		check(t, err)
		if config.Rope.Theta != 1e6 {
			t.Errorf("with rope_scaling %s, theta is %g", scaling, config.Rope.Theta)
		}
	}
}

func TestGemma4TurnsAQuarterOfAFullHeadOnlyByDefault(t *testing.T) {
	fingerprint := func(edits string) [32]byte {
		return load(t, editedCopy(t, "gemma4", edits), openCPU(t, 1), model.Options{}).Fingerprint()
	}
	const full = `{"rope_parameters": {"full_attention": {"rope_type": "proportional", "rope_theta": 1e6`
	if fingerprint(`{}`) != fingerprint(full+`, "partial_rotary_factor": 0.25}}}`) || fingerprint(full+`}}}`) != fingerprint(full+`, "partial_rotary_factor": 1}}}`) {
		t.Error("a default differs from its value")
	}
}

func FuzzDescribe(f *testing.F) {
	for _, name := range tinyModels {
		config, err := os.ReadFile(filepath.Join(tiny(name), "config.json"))
		check(f, err)
		var compact bytes.Buffer
		check(f, json.Compact(&compact, config))
		f.Add(compact.Bytes())
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, config []byte) {
		check(t, os.WriteFile(filepath.Join(dir, "config.json"), config, 0o600))
		d, err := model.Describe(dir, model.Options{})
		if err != nil && strings.Contains(err.Error(), "\n") || err == nil && (d.WeightBytes() < 1 || d.KVBytes(1) < 1) {
			t.Errorf("got %+v and the error %q", d, err)
		}
	})
}
